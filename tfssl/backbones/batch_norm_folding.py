"""Folds BatchNorm into the convolution or dense layer that precedes it."""

import collections
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from tfssl.backbones import graph_utils
from tfssl.backbones.graph_utils import LayerCall


def fold_batch_norm(model: keras.Model) -> keras.Model:
    """Returns a model with the same outputs in inference mode. It shares the unchanged layers with `model`."""
    if not any(isinstance(layer, keras.layers.BatchNormalization) for layer in graph_utils.iter_leaf_layers(model)):
        return model
    replacements: dict[str, keras.layers.Layer] = {}
    for linear_layer, batch_norm in _iter_foldable_pairs(model):
        replacements[linear_layer.name] = _clone_with_affine(linear_layer, *compute_scale_and_shift(batch_norm))
        replacements[batch_norm.name] = keras.layers.Identity(name=batch_norm.name)

    def replace_layer(layer: keras.Operation) -> keras.Operation:
        if isinstance(layer, keras.Function):  # A nested functional model.
            return fold_batch_norm(layer)
        return replacements.get(layer.name, layer)

    def call_layer(layer: keras.Operation, *args: Any, **kwargs: Any) -> Any:
        if layer in replacements.values():
            return layer(args[0])  # A replacement does not accept BatchNorm's `training` and `mask`.
        return layer(*args, **kwargs)

    return graph_utils.clone_uncompiled(model, clone_function=replace_layer, call_function=call_layer)


def compute_scale_and_shift(batch_norm: keras.layers.BatchNormalization) -> tuple[np.ndarray, np.ndarray]:
    """Returns the scale and the shift, each of shape `[channels]`, that the layer applies in inference mode."""
    gamma = batch_norm.gamma.numpy() if batch_norm.scale else 1
    beta = batch_norm.beta.numpy() if batch_norm.center else 0
    scale = gamma / np.sqrt(batch_norm.moving_variance.numpy() + batch_norm.epsilon)
    return scale, beta - scale * batch_norm.moving_mean.numpy()


def _iter_foldable_pairs(model: keras.Model) -> Iterator[tuple[keras.layers.Layer, keras.layers.BatchNormalization]]:
    """Yields each linear layer whose only consumer is a BatchNorm, with that BatchNorm.

    Max pooling may lie between the two, because it commutes with a positive scale.
    """
    clone, calls = graph_utils.trace_layer_calls(model)
    producers = {id(call.output): call for call in calls}
    consumer_counts = collections.Counter(id(tensor) for call in calls for tensor in call.inputs)
    consumer_counts.update(id(tensor) for tensor in clone.outputs)
    call_counts = collections.Counter(call.layer for call in calls)

    def find_exclusive_producer(call: LayerCall) -> LayerCall | None:
        producer = producers.get(id(call.input))
        if producer and consumer_counts[id(call.input)] == 1 and call_counts[producer.layer] == 1:
            return producer
        return None

    for call in calls:
        if not _is_channel_batch_norm(call) or call_counts[call.layer] != 1:
            continue
        producer = find_exclusive_producer(call)
        if producer and type(producer.layer) is keras.layers.MaxPooling2D:
            scale, _ = compute_scale_and_shift(call.layer)
            producer = find_exclusive_producer(producer) if (scale > 0).all() else None
        if producer and _is_linear(producer.layer):
            yield producer.layer, call.layer


def _is_channel_batch_norm(call: LayerCall) -> bool:
    return type(call.layer) is keras.layers.BatchNormalization and call.layer.axis in (-1, len(call.input.shape) - 1)


def _is_linear(layer: keras.Operation) -> bool:
    return type(layer) in (keras.layers.Conv2D, keras.layers.Dense) and layer.get_config()["activation"] == "linear"


def _clone_with_affine(layer: keras.layers.Layer, scale: np.ndarray, shift: np.ndarray) -> keras.layers.Layer:
    """Returns a new layer that computes `scale * layer(x) + shift`."""
    clone = type(layer).from_config(layer.get_config() | {"use_bias": True, "kernel_initializer": "zeros"})
    clone.build(layer.input.shape)
    bias = layer.bias.numpy() if layer.use_bias else 0
    clone.set_weights([scale * layer.kernel.numpy(), shift + scale * bias])
    return clone
