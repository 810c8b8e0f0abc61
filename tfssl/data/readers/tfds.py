"""Reads a data set of TensorFlow Datasets (TFDS), by name or from a prepared directory."""

import io
import json
import logging
import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from tfssl.data.examples import UNLABELED
from tfssl.data.readers import arrays
from tfssl.data.source import Items, Source, TableOptions, format_names, get_split_name
from tfssl.errors import UserError

PREFIX = "tfds:"
_INFO_FILE_NAME = "dataset_info.json"
_MAX_IN_MEMORY_BYTES = 300_000_000  # A split of fixed-size images up to this size is decoded into an array.
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class EncodedImages:
    """The undecoded images of one split. Each iteration reads them from disk again, in the same order."""

    builder: Any
    split: str
    feature_name: str

    def __len__(self) -> int:
        return self.builder.info.splits[self.split].num_examples

    def __iter__(self) -> Iterator[io.BytesIO]:
        for record in iter_records(self.builder, self.split, undecoded_feature=self.feature_name):
            yield io.BytesIO(record[self.feature_name])


def find_prepared_directory(path: Path) -> Path | None:
    """Returns the newest prepared version, if `path` is the directory of a version, a config or a data set.

    Raises:
        UserError: If the data set has several prepared configs.
    """
    if (path / _INFO_FILE_NAME).is_file():
        return path
    versions = _list_versions(path, "*")
    if not versions:
        versions = [version for version in _list_versions(path, "*/*") if _read_name(version) == path.resolve().name]
    configs = sorted({version.parent.name for version in versions})
    if len(configs) > 1:
        raise UserError(
            f"{path} has several TFDS configs: {format_names(configs)}. Use one, such as {path / configs[0]}."
        )
    return max(versions, key=lambda version: tuple(map(int, version.name.split("."))), default=None)


def get_builder(source: str) -> Any:
    """Returns the builder of a prepared directory, or of `tfds:NAME`, which is downloaded if it is not prepared."""
    tfds = _import_tfds()
    try:
        if not source.startswith(PREFIX):
            return tfds.builder_from_directory(find_prepared_directory(Path(source)))
        builder = tfds.builder(source.removeprefix(PREFIX), try_gcs=False, data_dir=os.environ.get("TFDS_DATA_DIR"))
        if not builder.is_prepared():
            builder.download_and_prepare()
    except Exception as error:  # TFDS propagates whatever a data set's own code or its download raises.
        reason = str(error).strip().partition("\n")[0]
        raise UserError(
            f"TFDS could not provide {source.removeprefix(PREFIX)!r}: {reason}\n"
            "Check the name in the TFDS catalogue, or pass the directory of a prepared data set."
        ) from error
    return builder


def iter_records(builder: Any, split: str, undecoded_feature: str | None = None) -> Iterator[dict[str, Any]]:
    """Yields the records of a split as NumPy values. The image `undecoded_feature` stays the bytes of its file."""
    tfds = _import_tfds()
    decoders = {undecoded_feature: tfds.decode.SkipDecoding()} if undecoded_feature else None
    if builder.info.file_format == tfds.core.FileFormat.ARRAY_RECORD:
        return iter(builder.as_data_source(split=split, decoders=decoders))
    return builder.as_dataset(split=split, decoders=decoders).as_numpy_iterator()


def read_tfds(source: str, options: TableOptions, preferred_splits: Sequence[str] | None = None) -> Source:
    """Reads a TFDS data set.

    Args:
        source: A prepared directory, `tfds:NAME`, or `tfds:NAME@SPLIT` for one split of any name.
        options: The version of the rules.
        preferred_splits: If given, only the split that `Source.select_split` would return for them is read.

    Returns:
        The source. Images that are large or differ in size are `EncodedImages`.

    Raises:
        UserError: If the data set cannot be loaded, or has no image or text feature, or no such split.
    """
    name, _, requested_split = source.partition("@") if source.startswith(PREFIX) else (source, "", "")
    builder = get_builder(name)
    features = builder.info.features
    input_name, label_name = (builder.info.supervised_keys or ("text" if "text" in features else "image", "label"))[:2]
    feature_types = _import_tfds().features
    if not isinstance(input_name, str) or not isinstance(
        features[input_name] if input_name in features else None, feature_types.Image | feature_types.Text
    ):
        raise UserError(f"TFDS data set {builder.name!r} has no image or text, only {format_names(features.keys())}.")
    split_names = _map_splits(builder, requested_split, options)
    if preferred_splits is not None:
        role = next(role for role in (*preferred_splits, "train", *split_names) if role in split_names)
        split_names = {role: split_names[role]}
    splits = {role: _read_split(builder, split, input_name, label_name, options) for role, split in split_names.items()}
    class_names = getattr(features[label_name], "names", None) if label_name in features else None
    return arrays.make_source(splits, options, class_names)


def _import_tfds() -> Any:
    """Imports TFDS, and stops it from contacting Google Cloud Storage for a local data set."""
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    tfds.core.visibility.set_availables([tfds.core.visibility.DatasetType.TFDS_PUBLIC])
    return tfds


def _list_versions(path: Path, pattern: str) -> list[Path]:
    directories = (file.parent for file in path.glob(f"{pattern}/{_INFO_FILE_NAME}"))
    return [directory for directory in directories if re.fullmatch(r"\d+\.\d+\.\d+", directory.name)]


def _read_name(version_directory: Path) -> str | None:
    try:
        return json.loads((version_directory / _INFO_FILE_NAME).read_bytes()).get("name")
    except ValueError, OSError:
        return None


def _map_splits(builder: Any, requested_split: str, options: TableOptions) -> dict[str, str]:
    """Returns the name of the TFDS split for each role."""
    available = list(builder.info.splits)
    if requested_split in available:
        return {"train": requested_split}
    split_names = {role: split for split in available if (role := get_split_name(split, options))}
    if requested_split or not split_names:
        raise UserError(
            f"TFDS data set {builder.name!r} has no split {requested_split or 'train'!r}, only "
            f"{format_names(available)}. Select one as {PREFIX}NAME@SPLIT."
        )
    ignored = [split for split in available if split not in split_names.values()]
    if ignored:
        _logger.warning(
            "Ignored the splits %s of %s. Select one as %sNAME@SPLIT.", format_names(ignored), builder.name, PREFIX
        )
    return split_names


def _read_split(builder: Any, split: str, input_name: str, label_name: str, options: TableOptions) -> tuple[Items, Any]:
    feature = builder.info.features[input_name]
    is_image = isinstance(feature, _import_tfds().features.Image)
    example_count = builder.info.splits[split].num_examples
    is_large = None in feature.shape or example_count * math.prod(feature.shape) > _MAX_IN_MEMORY_BYTES
    is_streamed = is_image and is_large and options.reader_version > 1
    items = []
    labels = []
    for record in iter_records(builder, split, undecoded_feature=input_name if is_streamed else None):
        labels.append(record.get(label_name, UNLABELED))
        if not is_streamed:
            items.append(record[input_name])
    if is_streamed:
        return cast(Items, EncodedImages(builder, split, input_name)), labels
    return arrays.convert_sequence(items), labels
