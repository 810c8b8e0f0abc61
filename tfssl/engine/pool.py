"""Loads and embeds every example of one source, for `embed`, `suggest` and `label`."""

import dataclasses
import itertools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tfssl import files
from tfssl.backbones.pretrained_models import is_pretrained_name
from tfssl.config.sources import resolve_backbone_path
from tfssl.data import UNLABELED, Examples, decoding, image_decoding, lazy_images, split_loading
from tfssl.data.decoding import DecodedExamples
from tfssl.data.examples import Shape
from tfssl.data.image_preprocessing import ImagePreprocessing
from tfssl.data.readers import dispatch
from tfssl.data.source import RawExamples, TableOptions
from tfssl.data.split_loading import RawSplits
from tfssl.embeddings import Encoder
from tfssl.engine import default_encoder, image_descriptors
from tfssl.errors import UserError
from tfssl.storage.run import load_keras_model, open_run
from tfssl.training import devices

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class EmbeddedPool:
    """The readable examples of a source with their embeddings.

    Attributes:
        examples: The inputs, labels, ids and groups.
        paths: The image files, or `None` for texts and arrays.
        embeddings: An array of shape `[example_count, feature_count]`.
        preprocessing: How the images were decoded.
        encoder_name: The pretrained encoder's pinned name, or `None` for any other model.
        probabilities: The predictions of a classifier run, of shape `[example_count, class_count]`, or `None`.
        class_names: The classes of `probabilities`.
    """

    examples: DecodedExamples
    paths: list[Path] | None
    embeddings: np.ndarray
    preprocessing: ImagePreprocessing
    encoder_name: str | None = None
    probabilities: np.ndarray | None = None
    class_names: list[str] = dataclasses.field(default_factory=list)


def load_embedded_pool(
    data: Any,
    backbone: files.PathLike | None = None,
    image_size: int | None = None,
    table: TableOptions | None = None,
    *,
    all_splits: bool = False,
    progress: bool = True,
) -> EmbeddedPool:
    """Embeds a source. An unreadable example is named in a warning and left out.

    Args:
        data: Any source that `load_data` accepts.
        backbone: A pretrained model's name, a run, a SavedModel or a `.keras` file. The default is the encoder that
            `train` would choose or, without the `hub` extra, features that need no download.
        image_size: The side of the images, if the model does not fix it.
        table: How tables are read.
        all_splits: Whether to include the validation and test splits.
        progress: Whether to show progress bars.
    """
    parts = _read_parts(data, table, all_splits)
    name = resolve_backbone_path(backbone) or ""
    if name.endswith(".keras"):
        encoder = Encoder.from_backbone(load_keras_model(Path(name)))
        shape: Any = encoder.input_shape
        pool = _decode_parts(parts, image_size if None in shape else shape)
        return dataclasses.replace(pool, embeddings=encoder.embed(pool.examples.inputs, progress))
    if name and not is_pretrained_name(name) and Path(name).is_dir():
        return _embed_with_run(parts, name)

    info = decoding.inspect_examples(parts[0])
    if info.kind == "images" and not name and default_encoder.has_large_images(info, image_size):
        if default_encoder.has_hub():
            name = default_encoder.find_image_encoder() or ""
        else:
            default_encoder.log_hub_hint()
    if info.kind == "images" and name and not is_pretrained_name(name):
        raise UserError(f"{name} is neither a run nor a pretrained model, such as hf://facebook/dinov2-small.")
    if info.kind == "images" and name and not image_size:
        example_count = sum(len(part.ids) for part in parts)
        image_size = default_encoder.choose_image_size(name, [example_count], None, devices.has_gpu())
    pool = _decode_parts(parts, image_size)
    embed, encoder_name = _select_embedding_function(name, pool.examples, progress)
    return dataclasses.replace(pool, embeddings=embed(pool.examples.inputs), encoder_name=encoder_name)


def _read_parts(data: Any, table: TableOptions | None, all_splits: bool) -> list[RawExamples]:
    source = dispatch.read_source(data, table=table, strict=False)
    names = source.splits if all_splits else split_loading.TRAINING_SPLITS
    parts = [source.splits[name] for name in names if name in source.splits] or [source.select_split()]
    if not any(len(part.ids) for part in parts):
        raise UserError("`data` has no examples.")
    return [part for part in parts if len(part.ids)]


def _decode_parts(
    parts: list[RawExamples], size: int | Shape | None, preprocessing: ImagePreprocessing | None = None
) -> EmbeddedPool:
    """Returns the pool without its embeddings."""
    raw = RawSplits({"train": parts[:1], "unlabeled": parts[1:]} if parts[1:] else {"train": parts}, [], {})
    preprocessing = preprocessing or split_loading.choose_preprocessing(raw, None)
    decoded = split_loading.decode_splits(raw, size, image_descriptors.IMAGE_SIZE, preprocessing, deduplicate=False)
    examples = DecodedExamples.concatenate(list(decoded.values())).check_decode_failures()
    paths = None
    if examples.inputs.ndim > 1 and all(image_decoding.are_paths(part.items) for part in parts):
        all_paths: Any = itertools.chain.from_iterable(part.items for part in parts)
        paths = list(itertools.compress(all_paths, examples.usable))
    examples = examples.take(examples.usable)
    examples = examples._replace(inputs=lazy_images.materialize_if_small(examples.inputs))
    return EmbeddedPool(examples, paths, np.zeros((len(examples.ids), 0), np.float32), preprocessing)


def _embed_with_run(parts: list[RawExamples], path: str) -> EmbeddedPool:
    predictor = open_run(path).predictor
    pool = _decode_parts(parts, predictor.input_shape, predictor.preprocessing)
    outputs = predictor(pool.examples.inputs)
    return dataclasses.replace(
        pool,
        embeddings=outputs["embedding"],
        probabilities=outputs.get("probabilities"),
        class_names=predictor.class_names,
    )


def _select_embedding_function(
    name: str, examples: DecodedExamples, progress: bool
) -> tuple[Callable[[Any], np.ndarray], str | None]:
    if name:
        encoder = default_encoder.create_encoder(name, examples.inputs)
    elif examples.inputs.ndim == 1:
        labels = examples.encode_labels(examples.class_names)
        labeled = Examples(examples.inputs, labels).take(labels != UNLABELED)
        encoder = default_encoder.choose_text_encoder(examples.inputs, labeled, None, None, progress)
    else:
        _log.info("Without a pretrained encoder, images are compared by their colours and gradients.")
        return image_descriptors.compute_descriptors, None
    return lambda inputs: encoder.embed(inputs, progress), encoder.name if is_pretrained_name(encoder.name) else None
