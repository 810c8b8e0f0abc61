"""Builds a backbone's convolutional trunk at another image size, and a feature pyramid on it."""

import math

import keras

from tfssl.backbones import adapter, encoder_levels, graph_utils, layers
from tfssl.data.examples import Shape
from tfssl.errors import UserError

LARGEST_STRIDE = 32


def build_trunk(backbone: keras.Model, shape: Shape) -> keras.Model:
    """Returns a copy of `backbone` up to its last feature map, for images of `shape`.

    Raises:
        UserError: If the backbone is not convolutional.
    """
    last_feature_map = list(adapter.feature_maps(backbone).values())[-1]
    trunk = keras.Model(backbone.inputs[0], last_feature_map, name=backbone.name)
    if not any(isinstance(layer, encoder_levels.CONVOLUTIONS) for layer in trunk.layers):
        raise UserError(f"`run` must have a convolutional backbone, but {backbone.name} is not one.")
    return graph_utils.clone_with_weights(trunk, shape)


def build_pyramid(trunk: keras.Model) -> keras.Model:
    """Returns a model that outputs the levels which keras-cv's heads read: P2 to P5, at strides of 4 to 32.

    A level is the deepest feature map of about its stride, or else a strided convolution of the previous level.
    """
    height, width = trunk.input_shape[1:3]
    x = trunk.inputs[0]
    feature_maps = [x, *adapter.feature_maps(trunk).values()]
    maps_by_level = {round(math.log2(height / feature_map.shape[1])): feature_map for feature_map in feature_maps}
    outputs = {}
    for level in range(min(maps_by_level), LARGEST_STRIDE.bit_length()):
        x = maps_by_level[level] if level in maps_by_level else _apply_strided_block(x, level)
        size = (height >> level, width >> level)
        if x.shape[1:3] != size:  # A convolution without padding has removed a border.
            x = keras.layers.Resizing(*size, name=f"resized_{level}")(x)
        x = layers.mark_feature_map(x, f"P{level}")
        outputs[f"P{level}"] = x
    model = keras.Model(trunk.inputs[0], outputs, name="pyramid")
    model.pyramid_level_inputs = {name: name for name in outputs}
    return model


def _apply_strided_block(x: layers.Tensor, level: int) -> layers.Tensor:
    """Applies a nested model, so that its automatic layer names cannot collide with those of a loaded backbone."""
    block_input = keras.Input(x.shape[1:])
    filter_count = min(max(x.shape[-1], 16), 256)
    block_output = layers.apply_norm_relu(layers.apply_conv(block_input, filter_count, stride=2))
    return keras.Model(block_input, block_output, name=f"strided_{level}")(x)
