"""Reads arrays, Python sequences, `.npz` files and `tf.data.Dataset`s."""

import numbers
import os
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tfssl.data import image_io, texts
from tfssl.data.examples import UNLABELED
from tfssl.data.readers import file_listing
from tfssl.data.readers import labels as label_rules
from tfssl.data.source import Items, RawExamples, Source, TableOptions, format_names
from tfssl.errors import UserError

_NPZ_SPLITS = ("train", "val", "test")
_NPZ_NAMES = ("class_names", *(f"{prefix}_{split}" for prefix in "xy" for split in _NPZ_SPLITS))


def convert_inputs(inputs: Any) -> np.ndarray:
    """Returns an object array of texts, or uint8 images of shape `[example_count, height, width, channels]`."""
    inputs = inputs if isinstance(inputs, list) else np.asarray(inputs)
    return np.array(inputs, object) if texts.are_texts(inputs) else image_io.convert_images(inputs)


def read_arrays(data: Any, options: TableOptions) -> Source:
    """Reads inputs, or a tuple of inputs and labels."""
    is_pair = isinstance(data, tuple) and len(data) == 2 and not isinstance(data[0], str | bytes | Path | Image.Image)
    inputs, labels = data if is_pair else (data, None)
    return make_source({"train": (_convert_items(inputs, options), labels)}, options)


def read_npz(path: Path, options: TableOptions) -> Source:
    """Reads `x_train`, `y_train`, the same arrays of the val and test splits, and `class_names`."""
    try:
        with np.load(path, allow_pickle=False) as file:
            stored_names = list(file)
            arrays = {name: file[name] for name in stored_names if name in _NPZ_NAMES}
        inputs = {split: arrays[f"x_{split}"] for split in _NPZ_SPLITS if f"x_{split}" in arrays}
        splits = {split: (_convert_items(x, options), arrays.get(f"y_{split}")) for split, x in inputs.items()}
    except UserError:
        raise
    except MemoryError as error:
        raise UserError(
            f"{path} does not fit in memory ({error}). Save the images as files in a directory, which tfssl reads "
            "batch by batch, or use a subset."
        ) from None
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{path} is not an .npz of plain arrays ({error}). Write it with numpy.savez.") from error
    if not splits:
        raise UserError(f"{path} must contain x_train and y_train, but has {format_names(stored_names) or 'nothing'}.")
    return make_source(splits, options, arrays.get("class_names"))


def read_dataset(dataset: Any, options: TableOptions) -> Source:
    """Reads a finite `tf.data.Dataset`, batched or not, of inputs, `(input, label)` or dictionaries."""
    import tensorflow as tf

    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise UserError("This tf.data.Dataset never ends. Pass it without repeat().")
    items: list[Any] = []
    labels: list[Any] = []
    for element in dataset.as_numpy_iterator():
        inputs, label = _unpack_element(element)
        is_batch = np.ndim(inputs) in (1, 4) or (np.ndim(inputs) == 3 and inputs.shape[-1] > 4)
        if is_batch:
            items.extend(inputs)
            labels.extend([label] * len(inputs) if np.ndim(label) == 0 else label)
        else:
            items.append(inputs)
            labels.append(label)
    if not items:
        raise UserError("This tf.data.Dataset is empty.")
    return make_source({"train": (_convert_items(items, options), labels)}, options)


def convert_sequence(items: Sequence[Any]) -> Items:
    """Converts a sequence of texts, or of images whose sizes may differ."""
    if texts.are_texts(items):
        if not all(map(_is_scalar, items)):
            raise UserError("Each input must be one text or one image, but these mix texts with sequences or images.")
        return np.array(items, object)
    try:
        images = [_convert_pillow_image(item) if isinstance(item, Image.Image) else np.asarray(item) for item in items]
    except ValueError as error:
        raise UserError(f"Each image must be an array of shape [height, width, channels]: {error}") from None
    if len({image.shape for image in images}) <= 1:
        return image_io.convert_images(images)
    return [image_io.convert_images(image[None])[0] for image in images]


def make_source(splits: Mapping[str, tuple[Items, Any]], options: TableOptions, class_names: Any = None) -> Source:
    """Returns the source for each split's items and labels, which are class names or indices into `class_names`."""
    names = None if class_names is None else np.asarray(class_names).astype(str).ravel().tolist()
    if names and len(set(names)) < len(names):
        raise UserError(f"class_names repeats a name: {format_names(names)}. Give each class a distinct name.")
    examples = {
        split: RawExamples(items, _convert_labels(labels, len(items), names, options), _make_ids(items))
        for split, (items, labels) in splits.items()
    }
    return Source(examples, names) if names else Source.from_splits(examples)


def _unpack_element(element: Any) -> tuple[Any, Any]:
    if isinstance(element, Mapping):
        if ("image" in element) == ("text" in element):
            raise UserError(
                f"A dataset element must have either the key 'image' or 'text', but has {format_names(element)}."
            )
        return element.get("image", element.get("text")), element.get("label", UNLABELED)
    if isinstance(element, tuple):
        return element[0], element[1] if len(element) > 1 else UNLABELED
    return element, UNLABELED


def _convert_items(inputs: Any, options: TableOptions) -> Items:
    """Converts images, texts or file paths. Strings are paths if all of them have an image suffix."""
    if hasattr(inputs, "__array__"):
        inputs = np.asarray(inputs)
        if inputs.dtype.kind not in "OUST":
            return image_io.convert_images(inputs)
        inputs = inputs[:, 0].tolist() if inputs.shape[1:] == (1,) else inputs.tolist()
    if not isinstance(inputs, list | tuple):
        raise UserError(
            f"Data must be a path, an array, a list, a tuple (x, y), a DataFrame or a tf.data.Dataset, but is of type "
            f"{type(inputs).__name__}."
        )
    if not inputs:
        raise UserError("The data has no examples.")
    if all(isinstance(item, os.PathLike) for item in inputs) or (
        options.reader_version > 1 and _are_image_paths(inputs)
    ):
        return [Path(os.fsdecode(item)).expanduser() for item in inputs]
    return convert_sequence(inputs)


def _are_image_paths(items: Sequence[Any]) -> bool:
    suffixes = file_listing.get_image_suffixes()
    is_path = [
        isinstance(item, str | bytes | os.PathLike) and os.path.splitext(os.fsdecode(item))[1].lower() in suffixes
        for item in items
    ]
    if len(items) / 2 < sum(is_path) < len(items):
        raise UserError(
            f"Most inputs are image paths, but {str(items[is_path.index(False)])[:80]!r} is not. Pass only texts, or "
            "pass the paths as pathlib.Path objects."
        )
    return all(is_path)


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | bytes | Path | numbers.Number) or texts.is_missing(value)


def _convert_pillow_image(image: Image.Image) -> np.ndarray:
    image = image_io.normalize_image(image.copy())
    return np.asarray(image.convert("L" if Image.getmodebase(image.mode) == "L" else "RGB"))


def _make_ids(items: Items) -> Sequence[str | int]:
    if isinstance(items, list) and isinstance(items[0], Path):
        return [str(path) for path in items]
    return range(len(items))


def _convert_labels(
    labels: Any, example_count: int, class_names: list[str] | None, options: TableOptions
) -> list[str | None]:
    if labels is None:
        return [None] * example_count
    values = _flatten_labels(labels, example_count)
    if all(isinstance(value, numbers.Real | np.bool_) or texts.is_missing(value) for value in values):
        return _convert_class_indices(values, class_names)
    is_marker_enabled = options.reader_version > 1
    names = [
        ""
        if is_marker_enabled and isinstance(value, numbers.Real) and value == UNLABELED
        else texts.convert_text(value)
        for value in values
    ]
    if class_names:  # A declared class is never a marker.
        markers = label_rules.find_markers(set(map(str.strip, names)), options) - set(class_names)
        options = options.model_copy(update={"no_label": tuple(markers)})
    return label_rules.remove_markers([name.strip() for name in names], options, "Labels")


def _flatten_labels(labels: Any, example_count: int) -> list[Any]:
    if np.ma.isMaskedArray(labels):
        labels = labels.tolist()
    # The object dtype keeps the number -1 distinct from a class name.
    array = np.asarray(labels) if hasattr(labels, "__array__") else np.array(labels, object)
    values = array.ravel().tolist()
    if array.shape not in ((example_count,), (example_count, 1)) or any(isinstance(v, list | tuple) for v in values):
        raise UserError(
            f"There are {example_count} examples, but the labels have shape {list(array.shape)}. Give one class name "
            "or index for each example (not one-hot), and -1 for an unlabelled example."
        )
    return values


def _convert_class_indices(values: Iterable[Any], class_names: list[str] | None) -> list[str | None]:
    indices = [UNLABELED if texts.is_missing(value) else value for value in values]
    class_count = len(class_names) if class_names else np.inf
    names: dict[Any, str | None] = {UNLABELED: None}
    for index in set(indices) - {UNLABELED}:
        if not 0 <= index < class_count or index % 1:
            limit = f"from 0 to {class_count - 1}" if class_names else "from 0"
            raise UserError(f"Label {index} is not a class index. Use integers {limit}, and -1 for no label.")
        names[index] = class_names[int(index)] if class_names else str(int(index))
    return [names[index] for index in indices]
