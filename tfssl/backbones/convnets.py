"""Convolutional networks without residual connections."""

from collections.abc import Sequence

import keras

from tfssl.backbones import layers
from tfssl.backbones.layers import (
    DEFAULT_NORMALIZATION,
    Normalization,
    Tensor,
    apply_conv,
    apply_norm_relu,
    mark_feature_map,
)
from tfssl.errors import UserError

_ALEXNET_POOLED_LAYERS = (1, 2, 5)


def small_convnet(
    input_shape: Sequence[int], width: int = 32, depth: int = 4, normalization: Normalization = DEFAULT_NORMALIZATION
) -> keras.Model:
    """Builds a network that trains in a few minutes on a CPU.

    Images of 48 pixels or more get additional, narrower pooling blocks first, so that the cost grows slowly with
    the image size.

    Args:
        input_shape: `(height, width, channels)`.
        width: The filters of the first block. They double twice.
        depth: The number of blocks, each with one convolution. The first three blocks pool.
        normalization: The mean and the standard deviation of each channel, in 0..255.

    Returns:
        A model from pixels in 0..255 to features of shape `[batch_size, feature_count]`, with the feature maps
        `block1`, `block2` and so on.
    """
    images, x = layers.create_image_input(input_shape, normalization)
    stem_block_count = (min(input_shape[:2]) // 48).bit_length()
    for block in range(-stem_block_count, depth):
        x = apply_conv(x, max(16, int(width * 2 ** min(block, 2))))
        if block < 3 and min(x.shape[1:3]) >= 4:
            x = keras.layers.MaxPooling2D()(x)  # Pooling first leaves BatchNorm and ReLU a quarter of the values.
        x = mark_feature_map(apply_norm_relu(x), f"block{block + stem_block_count + 1}")
    return layers.build_pooled_model(images, x, "small_convnet")


def conv4(
    input_shape: Sequence[int], width: int = 64, normalization: Normalization = DEFAULT_NORMALIZATION
) -> keras.Model:
    """Builds the Conv-4 of few-shot learning: four pooled blocks, flattened.

    Args:
        input_shape: `(height, width, channels)`.
        width: The filters of each block.
        normalization: The mean and the standard deviation of each channel, in 0..255.

    Returns:
        A model from pixels in 0..255 to features of shape `[batch_size, feature_count]`. With the default `width`,
        there are 256 features at 32 pixels and 1,600 at 84. The feature maps are `block1` to `block4`.
    """
    images, x = layers.create_image_input(input_shape, normalization)
    for block in range(1, 5):
        x = layers.apply_batch_norm(apply_conv(x, width, use_bias=True))
        if min(x.shape[1:3]) >= 2:
            x = keras.layers.MaxPooling2D()(x)  # It commutes with ReLU, which then has a quarter of the values.
        x = mark_feature_map(keras.layers.ReLU()(x), f"block{block}")
    return keras.Model(images, keras.layers.Flatten()(x), name="conv4")


def nin(
    input_shape: Sequence[int], blocks: int = 4, width: int = 192, normalization: Normalization = DEFAULT_NORMALIZATION
) -> keras.Model:
    """Builds the Network-in-Network of the RotNet paper.

    Args:
        input_shape: `(height, width, channels)`.
        blocks: The number of blocks. The paper uses 3, 4 or 5.
        width: The filters of each convolution after the first block.
        normalization: The mean and the standard deviation of each channel, in 0..255.

    Returns:
        A model from pixels in 0..255 to features of shape `[batch_size, width]`, with the feature maps `block1`,
        `block2` and so on.

    Raises:
        UserError: If `blocks` is less than 3.
    """
    if blocks < 3:
        raise UserError(f"`blocks` of nin must be at least 3, but is {blocks}.")
    images, x = layers.create_image_input(input_shape, normalization)
    x = apply_nin_block(x, 5, [width, width * 5 // 6, width // 2])
    x = mark_feature_map(layers.apply_padded_pooling(x, keras.layers.MaxPooling2D), "block1")
    x = apply_nin_block(x, 5, [width] * 3)
    x = mark_feature_map(layers.apply_padded_pooling(x, keras.layers.AveragePooling2D), "block2")
    for block in range(3, blocks + 1):
        x = mark_feature_map(apply_nin_block(x, 3, [width] * 3), f"block{block}")
    return layers.build_pooled_model(images, x, f"nin{blocks}")


def apply_nin_block(x: Tensor, kernel_size: int, widths: Sequence[int], initializer: str = "uniform") -> Tensor:
    """Applies one convolution of `kernel_size` and two 1x1 convolutions, each with BatchNorm and ReLU."""
    for size, width in zip((kernel_size, 1, 1), widths, strict=True):
        x = apply_norm_relu(apply_conv(x, width, size, initializer=initializer))
    return x


def vgg16(
    input_shape: Sequence[int], width: int = 64, dense: int = 4096, normalization: Normalization = DEFAULT_NORMALIZATION
) -> keras.Model:
    """Builds VGG-16 without BatchNorm, which is designed for 224 pixels.

    Args:
        input_shape: `(height, width, channels)`.
        width: The filters of the first block.
        dense: The units of the dense layers `fc6` and `fc7`.
        normalization: The mean and the standard deviation of each channel, in 0..255.

    Returns:
        A model from pixels in 0..255 to features of shape `[batch_size, dense]`, with the feature maps `pool1` to
        `pool5`.

    Raises:
        UserError: If the images are smaller than 32 pixels.
    """
    _validate_image_size(input_shape, 32, "vgg16")
    images, x = layers.create_image_input(input_shape, normalization)
    for block, convolution_count in enumerate([2, 2, 3, 3, 3]):
        for _ in range(convolution_count):
            x = keras.layers.ReLU()(apply_conv(x, width * min(2**block, 8), use_bias=True))
        x = mark_feature_map(keras.layers.MaxPooling2D()(x), f"pool{block + 1}")
    return keras.Model(images, _apply_fc6_and_fc7(x, dense), name="vgg16")


def caffenet(
    input_shape: Sequence[int], dense: int = 4096, normalization: Normalization = DEFAULT_NORMALIZATION
) -> keras.Model:
    """Builds the AlexNet of the SWWAE paper, for 227 pixels: grouped convolutions, dropout and no BatchNorm.

    Args:
        input_shape: `(height, width, channels)`.
        dense: The units of the dense layers `fc6` and `fc7`.
        normalization: The mean and the standard deviation of each channel, in 0..255.

    Returns:
        A model from pixels in 0..255 to features of shape `[batch_size, dense]`, with the feature maps `pool1`,
        `pool2`, `conv3`, `conv4` and `pool5`.

    Raises:
        UserError: If the images are smaller than 67 pixels.
    """
    _validate_image_size(input_shape, 67, "caffenet")
    images, x = layers.create_image_input(input_shape, normalization)
    initializer = layers.create_initializer("he_fan_in")
    convolutions = [(96, 11, 4, 1), (256, 5, 1, 2), (384, 3, 1, 1), (384, 3, 1, 2), (256, 3, 1, 2)]
    for index, (filters, kernel_size, stride, groups) in enumerate(convolutions, 1):
        padding = "valid" if stride > 1 else "same"
        x = keras.layers.Conv2D(
            filters, kernel_size, stride, padding, groups=groups, activation="relu", kernel_initializer=initializer
        )(x)
        if index in _ALEXNET_POOLED_LAYERS:
            x = mark_feature_map(keras.layers.MaxPooling2D(3, 2)(x), f"pool{index}")
        else:
            x = mark_feature_map(x, f"conv{index}")
    return keras.Model(images, _apply_fc6_and_fc7(x, dense), name="caffenet")


def alexnet(input_shape: Sequence[int], normalization: Normalization = DEFAULT_NORMALIZATION) -> keras.Model:
    """Builds the AlexNet of the RotNet paper, for 224 pixels: BatchNorm, no groups and no dropout.

    Args:
        input_shape: `(height, width, channels)`.
        normalization: The mean and the standard deviation of each channel, in 0..255.

    Returns:
        A model from pixels in 0..255 to features of shape `[batch_size, 4096]`, with the feature maps `conv1` to
        `conv5`, `pool1`, `pool2` and `pool5`.

    Raises:
        UserError: If the images are smaller than 63 pixels.
    """
    _validate_image_size(input_shape, 63, "alexnet")
    images, x = layers.create_image_input(input_shape, normalization)
    convolutions = [(64, 11, 4), (192, 5, 1), (384, 3, 1), (256, 3, 1), (256, 3, 1)]
    for index, (filters, kernel_size, stride) in enumerate(convolutions, 1):
        x = apply_conv(x, filters, kernel_size, stride, "uniform", border=2, use_bias=True)
        x = mark_feature_map(apply_norm_relu(x), f"conv{index}")
        if index in _ALEXNET_POOLED_LAYERS:
            x = mark_feature_map(keras.layers.MaxPooling2D(3, 2)(x), f"pool{index}")
    x = keras.layers.Flatten()(x)
    for _ in range(2):
        x = layers.apply_dense_norm_relu(x, 4096, "uniform")
    return keras.Model(images, x, name="alexnet")


def _apply_fc6_and_fc7(x: Tensor, units: int) -> Tensor:
    x = keras.layers.Flatten()(x)
    for name in ("fc6", "fc7"):
        x = keras.layers.Dense(units, "relu", kernel_initializer=layers.create_initializer("he_fan_in"), name=name)(x)
        x = keras.layers.Dropout(0.5)(x)
    return x


def _validate_image_size(input_shape: Sequence[int], min_size: int, backbone_name: str) -> None:
    image_size = min(input_shape[:2])
    if image_size < min_size:
        raise UserError(
            f"{backbone_name} needs images of {min_size} pixels or more, but they have {image_size}. "
            "Set `image_size` to 224."
        )
