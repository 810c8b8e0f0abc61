"""Samples raw batches on the host. A batch depends only on the seed and the step, so a resumed run is exact."""

import functools
from collections.abc import Callable, Sequence
from typing import NotRequired, TypedDict

import numpy as np
import tensorflow as tf

from tfssl.augment import seeds
from tfssl.data import Data, Episodes
from tfssl.data.examples import Inputs
from tfssl.training import distribute

type StepIndex = int | tf.Tensor


class Sample(TypedDict):
    """The examples of one step, before augmentation.

    Attributes:
        labeled: The inputs and their class indices.
        unlabeled: A tuple that contains the inputs.
        episode: The result of `build_episode_layout`.
    """

    labeled: NotRequired[tuple[tf.Tensor, ...]]
    unlabeled: NotRequired[tuple[tf.Tensor, ...]]
    episode: NotRequired[dict[str, np.ndarray]]


def sample_batches(
    data: Data, labeled_size: int, unlabeled_size: int, seed: seeds.Seed, start: StepIndex
) -> tf.data.Dataset:
    """Samples batches without replacement within an epoch.

    Args:
        data: The examples. Unlabelled batches are sampled from the labelled and the unlabelled inputs.
        labeled_size: The global labelled batch size, or 0 to omit that stream.
        unlabeled_size: The global unlabelled batch size, or 0 to omit that stream.
        seed: The seed of the order.
        start: The step of the first batch.

    Returns:
        An infinite dataset of this worker's shard of each `Sample`.
    """
    streams = {}
    if labeled_size:
        streams["labeled"] = _sample_stream(data.labeled, labeled_size, seeds.derive_seed(seed, "labeled"), start)
    if unlabeled_size:
        pool = (data.training_inputs(),)
        streams["unlabeled"] = _sample_stream(pool, unlabeled_size, seeds.derive_seed(seed, "rest"), start)
    return disable_autotune(tf.data.Dataset.zip(streams))


def sample_episodes(
    data: Data, sizes: Episodes, episode_count: int, seed: seeds.Seed, start: StepIndex
) -> tf.data.Dataset:
    """Returns an infinite dataset of samples of `episode_count` consecutive episodes, from step `start` on."""
    indices_by_class = sizes.group_indices_by_class(data.labeled.labels)
    read_examples = _make_reader(data.labeled)
    layout = build_episode_layout(sizes, episode_count // distribute.get_worker_count())

    @tf.autograph.experimental.do_not_convert
    def sample_step(step: tf.Tensor) -> Sample:
        indices = sizes.sample_indices(indices_by_class, episode_count, seeds.derive_seed(seed, step))
        images, labels = read_examples(tf.reshape(indices, [-1]))
        return {"labeled": (images, labels), "unlabeled": (images,), "episode": layout}

    return disable_autotune(tf.data.Dataset.counter(start).map(sample_step))


def build_episode_layout(sizes: Episodes, episode_count: int) -> dict[str, np.ndarray]:
    """Returns the one-hot `classes` and the `is_support` flag of each example of consecutive episodes."""
    _, classes, positions = np.indices((episode_count, sizes.way, sizes.shot + sizes.query)).reshape(3, -1)
    return {
        "classes": np.eye(sizes.way, dtype=np.float32)[classes],
        "is_support": (positions < sizes.shot).astype(np.float32),
    }


def disable_autotune(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Disables autotuning, since deleting an iterator waits for the tuner's thread, which sleeps up to a minute."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def _sample_stream(arrays: Sequence[Inputs], batch_size: int, seed: tf.Tensor, start: StepIndex) -> tf.data.Dataset:
    """Batches the concatenation of one permutation of the examples for each epoch."""
    example_count = len(arrays[0])
    position = start * batch_size

    @tf.autograph.experimental.do_not_convert
    def shuffle_indices(epoch: tf.Tensor) -> tf.Tensor:
        return tf.random.experimental.stateless_shuffle(tf.range(example_count), seeds.derive_seed(seed, epoch))

    return (
        tf.data.Dataset.counter(position // example_count)
        .map(shuffle_indices)
        .unbatch()
        .skip(position % example_count)
        .batch(batch_size, drop_remainder=True)
        .map(_make_reader(arrays))
    )


def _make_reader(arrays: Sequence[Inputs]) -> Callable[[tf.Tensor], tuple[tf.Tensor, ...]]:
    """Returns a function from the indices of a global batch to this worker's shard of each array."""
    gather_functions = list(map(_make_gather_function, arrays))

    @tf.autograph.experimental.do_not_convert
    def read_examples(indices: tf.Tensor) -> tuple[tf.Tensor, ...]:
        worker_indices = tf.split(indices, distribute.get_worker_count())[distribute.get_worker_index()]
        return tuple(gather(worker_indices) for gather in gather_functions)

    return read_examples


def _make_gather_function(array: Inputs) -> Callable[[tf.Tensor], tf.Tensor]:
    if array.ndim == 1:
        with tf.init_scope(), tf.device("CPU"):
            return functools.partial(tf.gather, tf.convert_to_tensor(array))

    # Images stay in NumPy, because every rewrite of the tf.data graph would copy a tensor.
    def gather_images(indices: tf.Tensor) -> tf.Tensor:
        images = tf.numpy_function(lambda indices: np.asarray(array[indices]), [indices], tf.uint8, stateful=False)
        return tf.ensure_shape(images, [indices.shape[0], *array.shape[1:]])

    return gather_images
