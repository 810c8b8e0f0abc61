"""Coupled weight decay, which is a term of the loss. The `weight_decay` of a Keras optimizer is decoupled."""

from collections.abc import Sequence

import keras
import tensorflow as tf


def compute_l2_penalty(weights: Sequence[keras.Variable], weight_decay: float) -> tf.Tensor:
    """Returns `weight_decay / 2` times the sum of the squares of `weights`, as a float32 scalar."""
    if not weight_decay:
        return tf.zeros(())
    return weight_decay * tf.add_n([tf.nn.l2_loss(weight.value) for weight in weights])
