"""Batched inference over any number of examples."""

import functools
import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfssl.backbones import fused_batch_norm

_TEXT_BATCH_SIZE = 128
_PIXELS_PER_BATCH = 128 * 32 * 32
_MIN_BATCH_SIZE = 8


def choose_batch_size(inputs: np.ndarray) -> int:
    """Returns an inference batch size at which memory use does not grow with the image size."""
    resolution = tuple(inputs.shape)[1:3]
    if not resolution:
        return _TEXT_BATCH_SIZE
    return max(_MIN_BATCH_SIZE, _PIXELS_PER_BATCH // math.prod(resolution))


def apply_in_batches(function: Callable[[np.ndarray], Any], inputs: np.ndarray) -> Any:
    """Applies `function` to each batch of `inputs`, and concatenates its outputs, which may be nested."""
    batch_size = choose_batch_size(inputs)
    outputs = [function(np.asarray(inputs[start : start + batch_size])) for start in range(0, len(inputs), batch_size)]
    return tf.nest.map_structure(lambda *batches: np.concatenate(batches), *outputs)


def call_with_padded_batch(network: Callable[[tf.Tensor], Any], inputs: tf.Tensor) -> Any:
    """Calls `network` on a batch that is padded to at least two examples, and removes the padding from the outputs.

    oneDNN's convolution of a single image is a hundred times slower, and some kernels fail on an empty batch.
    """
    batch_size = tf.shape(inputs)[0]
    padding = [[0, tf.maximum(0, 2 - batch_size)]] + [[0, 0]] * (len(inputs.shape) - 1)
    outputs = network(tf.pad(inputs, padding, constant_values=tf.zeros((), inputs.dtype)))
    return tf.nest.map_structure(lambda output: output[:batch_size], outputs)


def make_predict_function(model: keras.Model) -> Callable[[np.ndarray], Any]:
    """Returns the equivalent of `model.predict` on one device, with float32 outputs."""
    network = functools.partial(fused_batch_norm.with_fused_batch_norm(model), training=False)

    @tf.function(reduce_retracing=True, autograph=False)
    def predict_batch(inputs: tf.Tensor) -> tf.Tensor:
        outputs = call_with_padded_batch(network, tf.cast(inputs, model.inputs[0].dtype))
        return tf.nest.map_structure(lambda output: tf.cast(output, tf.float32), outputs)

    return functools.partial(apply_in_batches, predict_batch)
