"""The data sources that a config names, and their loading."""

import os
from collections.abc import Mapping
from typing import Any

from tfssl import files
from tfssl.backbones.pretrained_models import IMAGE_SIZE, PREFIXES, is_pretrained_name
from tfssl.config.schema import RunSettings
from tfssl.data import Data, load_data, split_loading
from tfssl.data.examples import Shape
from tfssl.data.identities import TrainedExamples
from tfssl.data.image_io import DEFAULT_IMAGE_SIZE
from tfssl.data.source import TableOptions
from tfssl.data.split_loading import RawSplits
from tfssl.errors import UserError

SOURCE_KEYS = ("data", "unlabeled", "val", "test")
_SELECTION_KEYS = ("more_labels", "labels_per_class", "first_labels", "imbalance", "paraphrases", "fold")
LOADING_KEYS = (*_SELECTION_KEYS, *(key for key in TableOptions.model_fields if key != "reader_version"))
IN_MEMORY = "(in memory)"  # Stands in config.yaml for a source that was passed as a Python object.


def resolve_source_path(source: Any) -> Any:
    """Makes a path absolute, so that config.yaml is valid in any working directory. Other values are unchanged."""
    if not isinstance(source, str | os.PathLike):
        return source
    text = os.fspath(source)
    if text in ("demo", IN_MEMORY) or text.startswith("tfds:"):
        return text
    return os.path.abspath(files.expand_path(text))


def resolve_backbone_path(backbone: Any) -> Any:
    """Makes the path of a `.keras` file or of a run absolute. A backbone's name is unchanged."""
    if not isinstance(backbone, str | os.PathLike):
        return backbone
    text = os.fspath(backbone)
    is_path = os.sep in text or text.endswith(".keras") or os.path.isfile(os.path.join(text, "model.keras"))
    return os.path.abspath(files.expand_path(text)) if is_path and not text.startswith(PREFIXES) else text


def validate_loaded_data(settings: RunSettings, in_memory: Mapping[str, Any]) -> None:
    """Raises a `UserError` if `data` is a `Data`, and a setting that only `load_data` can apply is set."""
    if not isinstance(in_memory.get("data"), Data):
        return
    for key in (*SOURCE_KEYS[1:], *LOADING_KEYS, "image_size"):
        if getattr(settings, key) != RunSettings.model_fields[key].default:
            raise UserError(f"`{key}` has no effect on a `Data`, which is already loaded. Pass it to `load_data`.")


def read_sources(settings: RunSettings, in_memory: Mapping[str, Any]) -> RawSplits:
    """Reads the sources that `settings` name, without decoding an image."""
    sources = _collect_sources(settings, in_memory)
    return split_loading.read_splits(**sources, table=_get_table_options(settings), more_labels=settings.more_labels)


def load_sources(
    settings: RunSettings,
    in_memory: Mapping[str, Any] | None = None,
    shape: Shape | None = None,
    trained_examples: TrainedExamples | None = None,
) -> Data:
    """Loads and splits the data that `settings` describe.

    Args:
        settings: The sources and the options of `load_data`.
        in_memory: Sources that replace those of `settings`, by key. A `Data` as `data` is returned as it is.
        shape: The input shape that the model requires, which replaces `settings.image_size`.
        trained_examples: What the backbone was trained on, which is kept out of the validation and test sets.
    """
    sources = _collect_sources(settings, in_memory or {})
    if isinstance(sources["data"], Data):
        return sources["data"]
    return load_data(
        **sources,
        **{key: getattr(settings, key) for key in _SELECTION_KEYS},
        image_size=settings.image_size if shape is None else shape,
        photo_size=IMAGE_SIZE if is_pretrained_name(settings.backbone or "") else DEFAULT_IMAGE_SIZE,
        seed=settings.seed,
        holdout=settings.holdout,
        table=_get_table_options(settings),
        preprocessing=settings.preprocessing,
        split_version=settings.split_version,
        trained_on=trained_examples,
    )


def _collect_sources(settings: RunSettings, in_memory: Mapping[str, Any]) -> dict[str, Any]:
    sources = {key: getattr(settings, key) for key in SOURCE_KEYS} | dict(in_memory)
    for key, source in sources.items():
        if isinstance(source, str) and source == IN_MEMORY:
            raise UserError(f"This run's `{key}` was passed from memory and is not on disk. Pass it again.")
    return sources


def _get_table_options(settings: RunSettings) -> TableOptions:
    return TableOptions(**{key: getattr(settings, key) for key in TableOptions.model_fields})
