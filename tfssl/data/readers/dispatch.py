"""Selects the reader for a data source."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfssl.data import image_io, table_io, texts
from tfssl.data.readers import arrays, directory, file_listing, tfds
from tfssl.data.readers.column_selection import LabelPolicy
from tfssl.data.readers.table import convert_table
from tfssl.data.source import RawExamples, Source, TableOptions
from tfssl.data.tables import records
from tfssl.data.tables.base import read_text
from tfssl.errors import UserError

DEMO_PATH = Path(__file__).parent.parent / "demo" / "fashion_mnist.npz"
_UNSUPPORTED_WORKBOOK_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")


@dataclasses.dataclass(frozen=True)
class _Request:
    """What the caller needs from a source, which lets a reader skip the rest.

    Attributes:
        options: The user's options.
        label_policy: Whether labels must be found, are read if present, or are ignored.
        other_paths: The sources that the command reads in other roles.
        preferred_splits: The splits of which the caller uses the first that exists, or None for all splits.
        keep_all_rows: Whether a table is returned as one split in row order.
    """

    options: TableOptions
    label_policy: LabelPolicy
    other_paths: Sequence[Path] = ()
    preferred_splits: Sequence[str] | None = None
    keep_all_rows: bool = False


def read_source(
    data: Any, others: Sequence[Any] = (), *, table: TableOptions | None = None, strict: bool = True
) -> Source:
    """Reads a source with its labels and splits, without decoding images.

    Args:
        data: A path, "demo", "tfds:NAME", inputs, `(inputs, labels)`, a `pandas.DataFrame` or a `tf.data.Dataset`.
        others: The sources that the command reads in other roles. A directory among them is not a class of `data`,
            and is searched for the files that a table names.
        table: The column names, the encoding and the no-label markers.
        strict: Whether a table must have every column that `table` names, and a label column if one of its columns
            looks like labels. Pass False for a secondary source, or if labels are optional.

    Returns:
        The source.

    Raises:
        UserError: If the source does not exist, is malformed or is ambiguous.
    """
    other_paths = [path for path in map(get_source_path, others) if path]
    return _read(data, _Request(table or TableOptions(), "required" if strict else "optional", other_paths))


def read_unlabeled_source(data: Any, *, table: TableOptions | None = None) -> Source:
    """Reads a source whose labels will not be used. A directory is read as one split, whatever its layout is."""
    return _read(data, _Request(table or TableOptions(), "ignored", preferred_splits=["unlabeled"]))


def read_queries(data: Any, labeled: bool = False, *, table: TableOptions | None = None) -> RawExamples:
    """Reads the examples to predict or evaluate on.

    Args:
        data: Any source that `read_source` accepts.
        labeled: Whether the labels are needed. If False, all files of a directory and all rows of a table are read.
        table: The column names, the encoding and the no-label markers.

    Returns:
        The test split, or else the validation split (except of an `.npz` file), or else the training split.

    Raises:
        UserError: If the source cannot be read or has no examples.
    """
    path = get_source_path(data)
    preferred_splits = ["test"] if path and path.suffix.lower() == ".npz" else ["test", "val"]
    label_policy: LabelPolicy = "optional" if labeled else "ignored"
    request = _Request(table or TableOptions(), label_policy, (), preferred_splits, keep_all_rows=not labeled)
    examples = _read(data, request).select_split(*preferred_splits)
    if not len(examples.labels):
        raise UserError("The data has no examples.")
    return examples


def get_source_path(data: Any) -> Path | None:
    """Returns the path that `data` names, or None if the data is in memory."""
    if not isinstance(data, str | os.PathLike):
        return None
    return DEMO_PATH if data == "demo" else Path(data).expanduser()


def _read(data: Any, request: _Request) -> Source:
    path = get_source_path(data)
    if path is None:
        source = _read_object(data, request)
    elif isinstance(data, str) and data.startswith(tfds.PREFIX):
        source = tfds.read_tfds(data, request.options, request.preferred_splits)
    elif path.is_dir():
        source = _read_directory(path, request)
    else:
        source = _read_file(path, request)
    splits = {name: _read_text_files(examples, request.options.encoding) for name, examples in source.splits.items()}
    for examples in splits.values():
        is_text_array = isinstance(examples.items, np.ndarray) and examples.items.dtype == object
        if is_text_array and not any(texts.convert_text(text).strip() for text in examples.items):
            raise UserError("Every text is empty.")
    return dataclasses.replace(source, splits=splits)


def _read_object(data: Any, request: _Request) -> Source:
    # These attributes identify the classes without importing TensorFlow or pandas.
    if hasattr(data, "as_numpy_iterator"):
        return arrays.read_dataset(data, request.options)
    if hasattr(data, "columns") and hasattr(data, "iloc"):
        table = records.convert_frame(data, Path("DataFrame"))
        return convert_table(
            table, request.options, request.label_policy, request.other_paths, keep_all_rows=request.keep_all_rows
        )
    return arrays.read_arrays(data, request.options)


def _read_directory(path: Path, request: _Request) -> Source:
    if tfds.find_prepared_directory(path):
        return tfds.read_tfds(str(path), request.options, request.preferred_splits)
    if request.label_policy == "ignored":
        return Source({"train": directory.read_unlabeled_directory(path, request.options)}, [])
    return directory.read_directory(path, request.options, request.other_paths)


def _read_file(path: Path, request: _Request) -> Source:
    if not path.exists():
        raise UserError(f"{path} does not exist. Use a directory, a table, an .npz file, tfds:NAME or demo.")
    suffix = path.suffix.lower()
    if table_io.get_table_suffix(path):
        table = table_io.read_table(path, request.options)
        return convert_table(
            table, request.options, request.label_policy, request.other_paths, keep_all_rows=request.keep_all_rows
        )
    if suffix == ".npz":
        return arrays.read_npz(path, request.options)
    if suffix in _UNSUPPORTED_WORKBOOK_SUFFIXES:
        raise UserError(f"tfssl does not read {suffix} workbooks. Save {path} as .xlsx or CSV.")
    if suffix in file_listing.get_image_suffixes() or image_io.read_header(path):
        return Source({"train": RawExamples([path], [None], [path.name])}, [])
    raise UserError(
        f"{path} has no supported format. Use a directory, an image, or a .csv, .tsv, .xlsx, .parquet, .jsonl or "
        ".npz file. Extract an archive first."
    )


def _read_text_files(examples: RawExamples, encoding: str | None) -> RawExamples:
    """Reads `.txt` files now if they need `encoding`. UTF-8 files are read when they are decoded."""
    if encoding is None or not isinstance(examples.items, list) or not texts.are_texts(examples.items):
        return examples
    return dataclasses.replace(examples, items=np.array([read_text(path, encoding) for path in examples.items], object))
