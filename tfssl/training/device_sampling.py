"""Samples from device-resident arrays inside the compiled step. A batch depends only on the seed and the step."""

import math

import numpy as np
import tensorflow as tf

from tfssl.augment import seeds
from tfssl.data import Data, Episodes
from tfssl.training import sampling
from tfssl.training.batch import Microbatch

type Arrays = dict[str, tf.Tensor]

# It is a constant, so that the order of a run's examples does not depend on the device that it is resumed on.
MAX_RESIDENT_BYTES = 2 * 2**30
_SHUFFLE_ROUNDS = 16


def fits_on_device(data: Data, needs_unlabeled: bool) -> bool:
    """Returns whether the images that training reads are within `MAX_RESIDENT_BYTES`."""
    image_count = data.counts["labeled"]
    if needs_unlabeled:
        image_count += data.counts["unlabeled"]
    return image_count * math.prod(data.input_shape) <= MAX_RESIDENT_BYTES


def copy_to_device(data: Data, needs_unlabeled: bool, episodes: Episodes | None = None) -> Arrays:
    """Returns `images` (the labelled ones first), `labels` and, with `episodes`, `indices_by_class`."""
    # TensorFlow keeps int32 tensors in host memory, so the integers are int64.
    arrays = {
        "images": np.asarray(data.training_inputs() if needs_unlabeled else data.labeled.inputs),
        "labels": data.labeled.labels.astype(np.int64),
    }
    if episodes:
        arrays["indices_by_class"] = episodes.group_indices_by_class(data.labeled.labels).astype(np.int64)
    return {name: tf.identity(array) for name, array in arrays.items()}


def sample_batch(
    arrays: Arrays, microbatch: Microbatch, *, labeled_size: int, unlabeled_size: int, replica_count: int
) -> sampling.Sample:
    """Samples a microbatch, without replacement within an epoch.

    Args:
        arrays: The result of `copy_to_device`.
        microbatch: The step and the part of its batch.
        labeled_size: The global labelled batch size, or 0 to omit that stream.
        unlabeled_size: The global unlabelled batch size, or 0 to omit that stream.
        replica_count: The number of replicas on all workers.

    Returns:
        A slice of the global batch, which is the same for any number of replicas and microbatches.
    """
    order_seed = seeds.derive_seed(microbatch.run_seed, "order")

    def sample_indices(stream: str, batch_size: int, example_count: int) -> tf.Tensor:
        size = batch_size // (replica_count * microbatch.count)
        positions = microbatch.step * batch_size + _get_global_index(microbatch) * size + np.arange(size)
        return permute_positions(positions, example_count, seeds.derive_seed(order_seed, stream))

    sample: sampling.Sample = {}
    if labeled_size:
        indices = sample_indices("labeled", labeled_size, arrays["labels"].shape[0])
        sample["labeled"] = (tf.gather(arrays["images"], indices), tf.gather(arrays["labels"], indices))
    if unlabeled_size:
        indices = sample_indices("rest", unlabeled_size, arrays["images"].shape[0])
        sample["unlabeled"] = (tf.gather(arrays["images"], indices),)
    return sample


def sample_episode(arrays: Arrays, microbatch: Microbatch, *, sizes: Episodes, replica_count: int) -> sampling.Sample:
    """Samples the episode of a microbatch. It is the one that `sampling.sample_episodes` gives."""
    seed = seeds.derive_seed(seeds.derive_seed(microbatch.run_seed, "order"), microbatch.step)
    episodes = sizes.sample_indices(arrays["indices_by_class"], replica_count * microbatch.count, seed)
    indices = tf.reshape(tf.gather(episodes, _get_global_index(microbatch)), [-1])
    images = tf.gather(arrays["images"], indices)
    return {
        "labeled": (images, tf.gather(arrays["labels"], indices)),
        "unlabeled": (images,),
        "episode": sampling.build_episode_layout(sizes, 1),
    }


def permute_positions(positions: tf.Tensor, example_count: int, seed: seeds.Seed) -> tf.Tensor:
    """Looks up positions in an infinite sequence of random permutations, one for each epoch.

    This is the swap-or-not shuffle (Hoang, Morris and Rogaway, 2012). It is elementwise, so that a step neither sorts
    nor stores a permutation.

    Args:
        positions: Non-negative int64 positions of shape `[size]`.
        example_count: The length of an epoch, below 2**31.
        seed: The seed of the sequence.

    Returns:
        int64 example indices of shape `[size]`.
    """
    # The keys are hashes, because TensorFlow's random operations give other values under XLA.
    first_word, second_word = tf.unstack(tf.cast(tf.cast(seed, tf.int64) % 2**32, tf.uint32), 2)
    round_indices = np.arange(_SHUFFLE_ROUNDS, dtype=np.uint32)[:, None]
    round_keys = _hash_integers(_hash_integers(_hash_integers(first_word) + round_indices) + second_word)
    keys = _hash_integers(round_keys + _hash_integers(tf.cast(positions // example_count, tf.uint32)))
    count = np.uint32(example_count)
    pivots = tf.cast(tf.cast(keys, tf.int64) % example_count, tf.uint32)
    indices = tf.cast(positions % example_count, tf.uint32)
    for key, pivot in zip(tf.unstack(keys), tf.unstack(pivots), strict=True):
        swap_indices = tf.where(pivot >= indices, pivot - indices, pivot + count - indices)
        # Both indices of a pair compute the same bit, so each round is a permutation.
        should_swap = _hash_integers(key + tf.maximum(indices, swap_indices)) >= np.uint32(2**31)
        indices = tf.where(should_swap, swap_indices, indices)
    return tf.cast(indices, tf.int64)


def _hash_integers(values: tf.Tensor) -> tf.Tensor:
    """Applies the finalizer of MurmurHash3 to uint32 values, without its last shift of the low bits."""
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        values = tf.bitwise.bitwise_xor(values, tf.bitwise.right_shift(values, np.uint32(shift)))
        values *= np.uint32(multiplier)
    return values


def _get_global_index(microbatch: Microbatch) -> tf.Tensor:
    return tf.cast(microbatch.replica_index * microbatch.count + microbatch.index, tf.int64)
