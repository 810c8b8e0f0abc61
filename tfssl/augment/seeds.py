"""Stateless seeds: a pair of integers, from which every random value is derived."""

import zlib
from collections.abc import Sequence

import tensorflow as tf

type Seed = Sequence[int] | tf.Tensor


def derive_seed(seed: Seed, key: str | int | tf.Tensor) -> tf.Tensor:
    """Returns an independent seed for each key."""
    key_value = zlib.crc32(key.encode()) if isinstance(key, str) else key
    return _fold_in(tf.cast(seed, tf.int64), tf.cast(key_value, tf.int64))


@tf.function(autograph=False)  # It is traced once, since a step derives dozens of seeds.
def _fold_in(seed: tf.Tensor, key_value: tf.Tensor) -> tf.Tensor:
    return tf.random.fold_in(seed, key_value, alg="philox")


def sample_uniform(
    seed: Seed, key: str, shape: Sequence[int | tf.Tensor], low: float = 0, high: float = 1
) -> tf.Tensor:
    """Samples float32 values in [`low`, `high`) from the stream `key`."""
    return tf.random.stateless_uniform(shape, derive_seed(seed, key), low, high)


def sample_integers(seed: Seed, key: str, shape: Sequence[int | tf.Tensor], stop: int | tf.Tensor) -> tf.Tensor:
    """Samples integers in [0, `stop`) from the stream `key`. `stop` may differ from element to element."""
    return tf.random.stateless_uniform(shape, derive_seed(seed, key), 0, 2**31 - 1, tf.int32) % stop
