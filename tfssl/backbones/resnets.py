"""Residual networks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import keras

from tfssl.backbones import layers
from tfssl.backbones.layers import (
    DEFAULT_NORMALIZATION,
    Normalization,
    Tensor,
    apply_batch_norm,
    apply_conv,
    apply_norm_relu,
)
from tfssl.errors import UserError


def wide_resnet(
    input_shape: Sequence[int],
    depth: int = 28,
    width: int = 2,
    variant: Literal["uda", "original"] = "uda",
    normalization: Normalization = DEFAULT_NORMALIZATION,
) -> keras.Model:
    """Builds the Wide ResNet WRN-`depth`-`width`.

    Args:
        input_shape: `(height, width, channels)`.
        depth: The number of layers: 10, 16, 22, 28 and so on.
        width: The widening factor.
        variant: `uda` uses TensorFlow's asymmetric padding, and projects the shortcut from a block's input before
            the activation. `original` follows the Wide ResNet paper.
        normalization: The mean and the standard deviation of each channel, in 0..255.

    Returns:
        A model from pixels in 0..255 to features of shape `[batch_size, 64 * width]`, with the feature maps `block1`
        to `block3`.

    Raises:
        UserError: If `depth` or `width` is invalid.
    """
    if depth < 10 or (depth - 4) % 6 != 0:
        raise UserError(f"`depth` of a Wide ResNet must be 10, 16, 22, 28, ..., but is {depth}.")
    if width < 1:
        raise UserError(f"`width` of a Wide ResNet must be at least 1, but is {width}.")
    images, x = layers.create_image_input(input_shape, normalization)
    apply_block = partial(_apply_preactivation_block, initializer="he_fan_out", is_uda_variant=variant == "uda")
    widths = [16 * width, 32 * width, 64 * width]
    x = _apply_stages(apply_conv(x, 16), apply_block, widths, [(depth - 4) // 6] * 3, activate_output=True)
    return layers.build_pooled_model(images, x, f"wrn_{depth}_{width}")


def resnet18(input_shape: Sequence[int], normalization: Normalization = DEFAULT_NORMALIZATION) -> keras.Model:
    """Builds the pre-activation ResNet-18 for small images, with no activation after its last block.

    Args:
        input_shape: `(height, width, channels)`.
        normalization: The mean and the standard deviation of each channel, in 0..255.

    Returns:
        A model from pixels in 0..255 to features of shape `[batch_size, 512]`, with the feature maps `block1` to
        `block4`.
    """
    images, x = layers.create_image_input(input_shape, normalization)
    x = apply_norm_relu(apply_conv(x, 64, initializer="uniform"))
    x = _apply_stages(x, partial(_apply_preactivation_block, initializer="uniform"), [64, 128, 256, 512], [2] * 4)
    return layers.build_pooled_model(images, x, "resnet18")


def resnet32(input_shape: Sequence[int], normalization: Normalization = DEFAULT_NORMALIZATION) -> keras.Model:
    """Builds the CIFAR ResNet-32, whose shortcuts have no weights.

    Args:
        input_shape: `(height, width, channels)`.
        normalization: The mean and the standard deviation of each channel, in 0..255.

    Returns:
        A model from pixels in 0..255 to features of shape `[batch_size, 64]`, with the feature maps `block1` to
        `block3`.
    """
    images, x = layers.create_image_input(input_shape, normalization)
    x = apply_norm_relu(apply_conv(x, 16, initializer="he_fan_in"))
    x = _apply_stages(x, _apply_basic_block, [16, 32, 64], [5] * 3)
    return layers.build_pooled_model(images, x, "resnet32")


def resnet50(input_shape: Sequence[int], normalization: Normalization = DEFAULT_NORMALIZATION) -> keras.Model:
    """Builds the ImageNet ResNet-50, with the stride on the 3x3 convolutions.

    Args:
        input_shape: `(height, width, channels)`.
        normalization: The mean and the standard deviation of each channel, in 0..255.

    Returns:
        A model from pixels in 0..255 to features of shape `[batch_size, 2048]`, with the feature maps `block1` to
        `block4`.
    """
    images, x = layers.create_image_input(input_shape, normalization)
    x = apply_norm_relu(apply_conv(x, 64, 7, stride=2))
    x = layers.apply_padded_pooling(x, keras.layers.MaxPooling2D)
    x = _apply_stages(x, _apply_bottleneck_block, [64, 128, 256, 512], [3, 4, 6, 3])
    return layers.build_pooled_model(images, x, "resnet50")


def _apply_stages(
    x: Tensor,
    apply_block: Callable[[Tensor, int, int], Tensor],
    widths: Sequence[int],
    block_counts: Sequence[int],
    activate_output: bool = False,
) -> Tensor:
    """Applies one stage of blocks for each of `widths`. Each stage after the first halves the resolution."""
    for stage, (width, block_count) in enumerate(zip(widths, block_counts, strict=True), 1):
        for block in range(block_count):
            stride = 2 if stage > 1 and block == 0 else 1
            x = apply_block(x, width, stride)
        if activate_output and stage == len(widths):
            x = apply_norm_relu(x)
        x = layers.mark_feature_map(x, f"block{stage}")
    return x


def _apply_preactivation_block(
    x: Tensor, width: int, stride: int, initializer: str, is_uda_variant: bool = False
) -> Tensor:
    activated = apply_norm_relu(x)
    if is_uda_variant:
        residual = keras.layers.Conv2D(
            width, 3, stride, "same", use_bias=False, kernel_initializer=layers.create_initializer(initializer)
        )(activated)
    else:
        residual = apply_conv(activated, width, 3, stride, initializer)
    residual = apply_conv(apply_norm_relu(residual), width, initializer=initializer)
    shortcut = x
    if stride > 1 or x.shape[-1] != width:
        shortcut = apply_conv(x if is_uda_variant else activated, width, 1, stride, initializer)
    return keras.layers.Add()([shortcut, residual])


def _apply_basic_block(x: Tensor, width: int, stride: int) -> Tensor:
    residual = apply_norm_relu(apply_conv(x, width, 3, stride, "he_fan_in"))
    residual = apply_batch_norm(apply_conv(residual, width, initializer="he_fan_in"))
    shortcut = x
    if stride > 1:
        channel_padding = [[0, 0], [0, 0], [0, 0], [width // 4, width // 4]]
        shortcut = keras.ops.pad(keras.layers.MaxPooling2D(1, stride)(x), channel_padding)
    return keras.layers.ReLU()(keras.layers.Add()([shortcut, residual]))


def _apply_bottleneck_block(x: Tensor, width: int, stride: int) -> Tensor:
    residual = apply_norm_relu(apply_conv(x, width, 1))
    residual = apply_norm_relu(apply_conv(residual, width, 3, stride))
    residual = apply_batch_norm(apply_conv(residual, 4 * width, 1))
    shortcut = x
    if x.shape != residual.shape:
        shortcut = apply_batch_norm(apply_conv(x, 4 * width, 1, stride))
    return keras.layers.ReLU()(keras.layers.Add()([shortcut, residual]))
