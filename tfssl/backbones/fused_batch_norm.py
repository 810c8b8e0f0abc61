"""Runs a model's BatchNorm layers with TensorFlow's fused kernel, which Keras 3 does not use."""

import functools
from typing import Any

import keras
import tensorflow as tf

from tfssl.backbones import graph_utils


def with_fused_batch_norm(model: keras.Model) -> keras.Model:
    """Returns a graph over the same weights. `model` keeps its stock layers, so that it can be loaded without tfssl."""
    if not any(_can_fuse(layer) for layer in graph_utils.iter_leaf_layers(model)):
        return model
    return graph_utils.clone_uncompiled(model, clone_function=_fuse_layer)


def _can_fuse(layer: keras.layers.Layer) -> bool:
    if type(layer) is not keras.layers.BatchNormalization:
        return False
    if layer.synchronized or getattr(layer, "renorm", False):
        return False
    return layer.scale and layer.center and layer.axis in (-1, 3)


def _fuse_layer(layer: keras.layers.Layer) -> keras.layers.Layer:
    if _can_fuse(layer):
        return _FusedBatchNorm(layer)
    if isinstance(layer, keras.Function):  # A nested functional model.
        return with_fused_batch_norm(layer)
    return layer


class _FusedBatchNorm(keras.layers.Layer):
    """Computes what `batch_norm` computes, and updates its moving statistics."""

    def __init__(self, batch_norm: keras.layers.BatchNormalization) -> None:
        super().__init__(name=batch_norm.name, autocast=False)
        self.batch_norm = batch_norm
        self.built = True

    def compute_output_spec(self, x: keras.KerasTensor, **_: Any) -> keras.KerasTensor:
        return self.batch_norm.compute_output_spec(x)

    def call(self, x: tf.Tensor, training: bool | None = None, mask: tf.Tensor | None = None) -> tf.Tensor:
        layer = self.batch_norm
        if (training and not layer.trainable) or x.shape.rank != 4 or mask is not None:
            return layer(x, training=training, mask=mask)
        normalize = functools.partial(
            tf.compat.v1.nn.fused_batch_norm, x, layer.gamma.value, layer.beta.value, epsilon=layer.epsilon
        )
        if not training:
            return normalize(layer.moving_mean.value, layer.moving_variance.value, is_training=False)[0]
        outputs, mean, variance = normalize()
        sample_count = tf.cast(tf.size(x) // x.shape[-1], tf.float32)
        variance *= (sample_count - 1) / sample_count  # The kernel's estimate is unbiased, and Keras's is not.
        for moving_value, batch_value in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
            update = (1 - layer.momentum) * tf.stop_gradient(batch_value)
            moving_value.assign(layer.momentum * moving_value.value + update)
        return outputs
