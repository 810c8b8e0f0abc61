"""Validates and converts the arguments of `fit`, `evaluate` and `predict`."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfssl.data import Data, Examples, image_io, texts
from tfssl.data.image_preprocessing import ImagePreprocessing
from tfssl.data.lazy_images import LazyImageArray
from tfssl.data.readers import arrays
from tfssl.errors import UserError
from tfssl.training import sampling
from tfssl.training.device_batches import DeviceBatches

_LAZY_BATCH_SIZE = 32
_LABEL_ERROR = "Each label must be a class index in 0..{last}, or a one-hot vector of length {count}, but one is"
_LABEL_ERROR_PATTERN = re.compile(r"\[(Each label must be [^\]]*)\] \[([^\]]*)\]")


class OrderedBatches(keras.utils.PyDataset):
    """The batches of `examples` in their stored order."""

    def __init__(self, examples: Examples, batch_size: int) -> None:
        super().__init__()
        self._examples = examples
        self._batch_size = batch_size

    def __len__(self) -> int:
        return math.ceil(len(self._examples.labels) / self._batch_size)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        inputs, labels = self._examples.take(slice(index * self._batch_size, (index + 1) * self._batch_size))
        return np.asarray(inputs), labels


def convert_inputs(inputs: Any) -> Any:
    """Converts images or texts to what Keras takes. Grayscale images get a channel axis.

    Raises:
        UserError: If the pixels are scaled. Of a dataset, only the first batch is checked.
    """
    if isinstance(inputs, tf.data.Dataset):
        if tf.nest.flatten(inputs.element_spec)[0].dtype not in (tf.uint8, tf.string):
            for batch in inputs.take(1):
                image_io.validate_pixel_range(tf.nest.flatten(batch)[0])
        return inputs
    if isinstance(inputs, LazyImageArray):
        spec = tf.TensorSpec([None, *inputs.shape[1:]], tf.uint8)
        dataset = tf.data.Dataset.from_generator(inputs.iter_chunks, output_signature=spec).rebatch(_LAZY_BATCH_SIZE)
        batch_count = math.ceil(len(inputs) / _LAZY_BATCH_SIZE)
        return sampling.disable_autotune(dataset.apply(tf.data.experimental.assert_cardinality(batch_count)))
    if not hasattr(inputs, "__array__") and not isinstance(inputs, list):
        return inputs
    items = inputs if isinstance(inputs, list) else np.asarray(inputs)
    if texts.are_texts(items):
        return tf.constant([texts.convert_text(text) for text in items])
    images = np.asarray(items)
    image_io.validate_pixel_range(images)
    return images[..., None] if images.ndim == 3 else images


def convert_inputs_and_labels(x: Any, y: Any) -> tuple[Any, Any]:
    """Converts the `x` and `y` of `evaluate`. Images on disk become a dataset, which then contains the labels too."""
    if isinstance(x, Examples):
        x, y = x
    if isinstance(x, LazyImageArray):
        labels = tf.data.Dataset.from_tensor_slices(y).batch(_LAZY_BATCH_SIZE)
        return tf.data.Dataset.zip(convert_inputs(x), labels), None
    return convert_inputs(x), y


def convert_validation_data(validation_data: Any, class_count: int) -> dict[str, Any]:
    """Returns the arguments of `evaluate` for the `validation_data` of `fit`, so that bad inputs fail at once.

    Args:
        validation_data: A dataset, or a tuple `(x, y)` or `(x, y, sample_weight)`.
        class_count: The number of classes if the loss takes class indices, or 0 to leave `y` unchanged.
    """
    if not isinstance(validation_data, tuple | list):
        return {"x": convert_inputs(validation_data)}
    x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(tuple(validation_data))
    if class_count and y is not None:
        y = convert_labels(y, len(x), class_count)
    x, y = convert_inputs_and_labels(x, y)
    return {"x": x, "y": y, "sample_weight": sample_weight}


def split_arrays(x: Any, y: Any, validation_split: float) -> tuple[tuple[Any, Any], tuple[Any, Any]]:
    """Returns the training and the validation `(x, y)`. As in Keras, the last examples are used for validation."""
    if is_view_dataset(x) or is_batch_stream(x):
        raise UserError("`validation_split` needs arrays. Pass `validation_data` instead, such as data.val.")
    training_count = math.floor(len(x) * (1 - validation_split))
    if not 0 < training_count < len(x):
        raise UserError(f"`validation_split` is {validation_split}, which leaves one side of {len(x)} examples empty.")
    return (x[:training_count], y[:training_count]), (x[training_count:], y[training_count:])


def is_view_dataset(x: Any) -> bool:
    """Returns whether `x` came from `JointModel.batches` or `JointModel.episodes`."""
    spec = getattr(x, "element_spec", None)
    has_views = isinstance(spec, dict) and all(isinstance(view, dict) for view in spec.values())
    return has_views or isinstance(x, DeviceBatches)


def is_batch_stream(x: Any) -> bool:
    """Returns whether `x` yields batches, as opposed to being an array of inputs."""
    return isinstance(x, tf.data.Dataset | keras.utils.PyDataset | Iterator)


def convert_labels(y: Any, example_count: int, class_count: int) -> np.ndarray:
    """Returns int32 class indices of shape `[example_count]`, from class indices or one-hot vectors.

    Raises:
        UserError: If `y` has another shape, or a label that is not one of the classes.
    """
    labels = np.asarray(y)
    is_one_hot = labels.shape == (example_count, class_count) and np.isin(labels, (0, 1)).all()
    if is_one_hot and (labels.sum(-1) == 1).all():
        labels = labels.argmax(-1)
    if labels.size != example_count:
        raise UserError(
            f"`y` must have one class index or one-hot vector for each of {example_count} examples, but has the shape "
            f"{labels.shape}."
        )
    is_valid = np.isin(labels, range(class_count))
    if not is_valid.all():
        raise UserError(f"{_describe_label_error(class_count)} {labels[~is_valid].tolist()[0]!r}.")
    return labels.ravel().astype(np.int32)


def convert_to_data(x: Any, y: Any, class_names: Sequence[str], preprocessing: ImagePreprocessing) -> Data:
    """Returns the labelled data set of the arrays `x` and `y`."""
    if not isinstance(x, LazyImageArray | list) and not hasattr(x, "__array__"):
        raise UserError(
            f"`x` must be model.batches(data), an array, a tf.data.Dataset, a PyDataset or a generator, but is a "
            f"{type(x).__name__}."
        )
    inputs = x if isinstance(x, LazyImageArray) else arrays.convert_inputs(x)
    labeled = Examples(inputs, convert_labels(y, len(inputs), len(class_names)))
    return Data(labeled, inputs[:0], None, None, list(class_names), preprocessing=preprocessing)


def convert_to_dataset(batches: tf.data.Dataset | keras.utils.PyDataset | Iterator) -> tf.data.Dataset:
    """Returns a dataset of the same batches. That of a generator can be iterated only once."""
    if isinstance(batches, tf.data.Dataset):
        return convert_inputs(batches)
    if isinstance(batches, keras.utils.PyDataset):
        dataset = _create_generator_dataset(lambda: _iter_py_dataset(batches), batches[0])
        cardinality = batches.num_batches or tf.data.INFINITE_CARDINALITY
        return dataset.apply(tf.data.experimental.assert_cardinality(cardinality))
    first_batch = next(batches)
    all_batches = itertools.chain([first_batch], batches)
    return _create_generator_dataset(lambda: all_batches, first_batch)


def convert_labeled_batches(dataset: tf.data.Dataset, class_count: int, size_multiple: int) -> tf.data.Dataset:
    """Converts batches of `(inputs, labels)` to samples.

    Args:
        dataset: The user's batches.
        class_count: The number of classes. Iteration fails at a label that is not one of them.
        size_multiple: A batch is padded to a multiple of this by repeating its first examples.

    Returns:
        A dataset of `sampling.Sample`.
    """
    spec = dataset.element_spec
    if not isinstance(spec, tuple) or len(spec) != 2 or spec[1].shape.rank not in (1, 2):
        raise UserError(f"A dataset must yield batches of (inputs, labels), but its elements are {spec}.")

    @tf.autograph.experimental.do_not_convert
    def convert_batch(inputs: tf.Tensor, labels: tf.Tensor) -> sampling.Sample:
        size = tf.shape(inputs)[0]
        indices = tf.range((size + size_multiple - 1) // size_multiple * size_multiple) % size
        class_indices = _convert_label_batch(labels, class_count)
        return {"labeled": (tf.gather(_convert_input_batch(inputs), indices), tf.gather(class_indices, indices))}

    return dataset.map(convert_batch)


@contextlib.contextmanager
def translate_label_errors() -> Iterator[None]:
    """Raises `UserError` in place of the failed assertion of `convert_labeled_batches`."""
    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        match = _LABEL_ERROR_PATTERN.search(error.message)
        if not match:
            raise
        raise UserError(f"{match[1]} {match[2]}.") from None


def count_batches(batches: Any) -> int:
    """Returns the length of a finite dataset, by iterating over it if it does not declare one."""
    cardinality = int(batches.cardinality()) if isinstance(batches, tf.data.Dataset) else tf.data.INFINITE_CARDINALITY
    if cardinality == tf.data.INFINITE_CARDINALITY:
        raise UserError("These batches are infinite or can be read only once. Pass `steps_per_epoch` to fit.")
    batch_count = cardinality if cardinality >= 0 else sum(1 for _ in batches)
    if not batch_count:
        raise UserError("`x` contains no batch.")
    return batch_count


def _convert_input_batch(inputs: tf.Tensor) -> tf.Tensor:
    if inputs.dtype == tf.string:
        return inputs
    images = inputs[..., None] if inputs.shape.rank == 3 else inputs
    return tf.saturate_cast(tf.round(images) if images.dtype.is_floating else images, tf.uint8)


def _convert_label_batch(labels: tf.Tensor, class_count: int) -> tf.Tensor:
    if labels.dtype == tf.string:
        raise UserError(f"{_describe_label_error(class_count)} a string.")
    values = tf.cast(labels, tf.float32)
    if labels.shape.rank == 2 and labels.shape[-1] != 1:
        class_indices = tf.argmax(values, -1, tf.int32)
        is_one_hot = tf.reduce_all(values == tf.one_hot(class_indices, tf.shape(values)[1]), -1)
        is_valid = is_one_hot & (tf.shape(values)[1] == class_count)
    else:
        values = tf.reshape(values, [-1])
        class_indices = tf.cast(values, tf.int32)
        is_valid = (values == tf.cast(class_indices, tf.float32)) & (class_indices >= 0) & (class_indices < class_count)
    invalid_label = tf.reshape(tf.boolean_mask(labels, ~is_valid)[:1], [-1])
    assertion = tf.debugging.Assert(tf.reduce_all(is_valid), [_describe_label_error(class_count), invalid_label], 10)
    with tf.control_dependencies([assertion]):
        return tf.identity(class_indices)


def _describe_label_error(class_count: int) -> str:
    return _LABEL_ERROR.format(last=class_count - 1, count=class_count)


def _iter_py_dataset(py_dataset: keras.utils.PyDataset) -> Iterator[Any]:
    py_dataset.on_epoch_begin()
    indices: Iterable[int] = range(py_dataset.num_batches) if py_dataset.num_batches else itertools.count()
    for index in indices:
        yield py_dataset[index]
    py_dataset.on_epoch_end()


def _create_generator_dataset(create_iterator: Any, first_batch: Sequence[Any]) -> tf.data.Dataset:
    convert_inputs(first_batch[0])
    fields = map(tf.convert_to_tensor, first_batch)
    signature = tuple(tf.TensorSpec([None, *field.shape[1:]], field.dtype) for field in fields)
    return tf.data.Dataset.from_generator(lambda: map(tuple, create_iterator()), output_signature=signature)
