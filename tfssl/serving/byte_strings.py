"""Reads binary structures from string tensors. An offset outside the data never causes an error."""

import numpy as np
import tensorflow as tf


def decode_bytes(content: tf.Tensor) -> tf.Tensor:
    """Returns the bytes of a scalar string as a uint8 vector, followed by one zero."""
    return tf.io.decode_raw(content + b"\0", tf.uint8)


def read_integers(
    data: tf.Tensor, offsets: tf.Tensor | int, size: int, little_endian: tf.Tensor | bool = False
) -> tf.Tensor:
    """Returns the unsigned integers of `size` bytes at `offsets` in a result of `decode_bytes`, as int64."""
    positions = tf.cast(offsets, tf.int64)[..., None] + np.arange(size)
    digits = tf.cast(tf.gather(data, tf.minimum(positions, tf.size(data, tf.int64) - 1)), tf.int64)
    weights = 256 ** np.arange(size)
    weights = weights[::-1] if little_endian is False else tf.where(little_endian, weights, weights[::-1])
    return tf.reduce_sum(digits * weights, -1)


def remove_bytes(contents: tf.Tensor, count: tf.Tensor | int) -> tf.Tensor:
    """Returns each string without its first `count` bytes."""
    lengths = tf.strings.length(contents)
    return tf.strings.substr(contents, tf.minimum(count, lengths), lengths)


def has_prefix(contents: tf.Tensor, prefix: bytes) -> tf.Tensor:
    """Returns whether each string starts with `prefix`."""
    return tf.strings.substr(contents, 0, len(prefix)) == prefix
