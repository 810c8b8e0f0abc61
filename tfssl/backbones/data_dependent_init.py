"""Data-dependent Initializations of Convolutional Neural Networks (Krähenbühl et al., ICLR 2016, arXiv:1511.06856)."""

import keras
import numpy as np
import tensorflow as tf

from tfssl.backbones import graph_utils
from tfssl.errors import UserError

_LINEAR_LAYERS = (keras.layers.Conv2D, keras.layers.Dense)
_SCALE_EQUIVARIANT_LAYERS = (
    keras.layers.ReLU,
    keras.layers.MaxPooling2D,
    keras.layers.AveragePooling2D,
    keras.layers.GlobalAveragePooling2D,
    keras.layers.ZeroPadding2D,
    keras.layers.Flatten,
    keras.layers.Identity,
    keras.layers.Dropout,
)
_MAX_ITERATIONS = 10
_PROBE_UNITS = 100


def rescale_weights(model: keras.Model, images: np.ndarray) -> float:
    """Rescales each layer in place, so that all layers have the same relative change rate.

    Args:
        model: A sequential chain of convolutions, dense layers, ReLUs and pooling. Fold its BatchNorm layers first.
        images: The batch on which the rates are measured, of shape `[batch_size, height, width, channels]`.

    Returns:
        The positive factor by which the model's output has been multiplied.

    Raises:
        UserError: If a layer is not scale-equivariant.
    """
    linear_layers = _list_linear_layers(model)
    probe = keras.layers.Dense(_PROBE_UNITS, kernel_initializer=keras.initializers.HeNormal(seed=0))
    probed_model = keras.Model(model.inputs[0], probe(keras.layers.Flatten()(model.outputs[0])))
    linear_layers.append(probe)
    output_factor = 1.0
    for _ in range(_MAX_ITERATIONS):
        rates, output_std = compute_change_rates(probed_model, linear_layers, images)
        target_log_rate = np.mean(np.log(rates)) + np.log(output_std) / len(rates)
        if np.allclose(np.log(rates), target_log_rate, rtol=0.01, atol=0):
            break
        factors = np.sqrt(rates / np.exp(target_log_rate))
        for layer, factor, cumulative_factor in zip(linear_layers, factors, np.cumprod(factors), strict=True):
            kernel, *biases = layer.get_weights()
            layer.set_weights([factor * kernel, *(cumulative_factor * bias for bias in biases)])
        output_factor *= float(np.prod(factors[:-1]))
    return output_factor


def compute_change_rates(
    model: keras.Model, layers: list[keras.layers.Layer], images: np.ndarray
) -> tuple[np.ndarray, float]:
    """Backpropagates Gaussian noise from the model's output.

    Returns:
        For each of `layers`, the norm of its kernel's gradient divided by the norm of the kernel; and the standard
        deviation of the output.
    """
    kernels = [layer.kernel.value for layer in layers]
    with tf.GradientTape() as tape:
        tape.watch(kernels)
        outputs = model(images.astype(np.float32), training=False)
    gradients = tape.gradient(outputs, kernels, tf.random.stateless_normal(outputs.shape, [0, 0]))
    rates = [
        np.linalg.norm(gradient) / np.linalg.norm(kernel) for gradient, kernel in zip(gradients, kernels, strict=True)
    ]
    return np.array(rates), float(np.std(outputs))


def _list_linear_layers(model: keras.Model) -> list[keras.layers.Layer]:
    """Returns the convolutions and dense layers in order, and validates every layer from the first of them on."""
    layers = [call.layer for call in graph_utils.list_layer_calls(model)]
    first_index = next((index for index, layer in enumerate(layers) if isinstance(layer, _LINEAR_LAYERS)), 0)
    for layer in layers[first_index:]:
        if not _is_scale_equivariant(layer):
            raise UserError(
                f"`rescale` needs a plain chain of convolutions, ReLUs and pooling layers, but {model.name} has "
                f"{layer.name!r} ({type(layer).__name__}). Set `rescale` to false."
            )
    return [layer for layer in layers if isinstance(layer, _LINEAR_LAYERS)]


def _is_scale_equivariant(layer: keras.Operation) -> bool:
    if not isinstance(layer, _LINEAR_LAYERS + _SCALE_EQUIVARIANT_LAYERS) or getattr(layer, "max_value", None):
        return False
    return getattr(layer, "activation", keras.activations.linear) in (keras.activations.relu, keras.activations.linear)
