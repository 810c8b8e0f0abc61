"""A decoder that mirrors the layers of an encoder."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, Literal

import keras
import tensorflow as tf

from tfssl.backbones import encoder_levels, graph_utils, layers, pooling
from tfssl.backbones.encoder_levels import CONVOLUTIONS, Level
from tfssl.backbones.graph_utils import LayerCall
from tfssl.backbones.layers import Tensor
from tfssl.errors import UserError

Switches = Literal["known", "fixed"]
FAMILIES: dict[str, Switches] = {"sae": "fixed", "swwae": "known"}


class Decoder(keras.layers.Layer):
    """Has one block for each level of the encoder, which reconstructs the level below. The lowest level is the image.

    Args:
        encoder: The functional model to mirror.
        switches: `known` unpools to the position of each maximum, and `fixed` to the centre of each window.
        start: The name of the encoder layer to decode from. The default is the last pooling layer.
        init_std: If given, kernels are initialized from a normal distribution with this standard deviation.
        hidden: If positive, the encoder's first convolution is mirrored by two layers, with this many channels
            between them.

    Raises:
        UserError: If the encoder cannot be mirrored, or has no max pooling and `switches` is `known`.
    """

    def __init__(
        self,
        encoder: keras.Model,
        switches: Switches,
        start: str | None = None,
        init_std: float | None = None,
        hidden: int = 0,
    ) -> None:
        super().__init__(dtype="float32")
        levels = encoder_levels.list_levels(encoder, start)
        if switches == "known" and not any(_list_max_pooling_calls(level) for level in levels):
            raise UserError(
                f"SWWAE needs pooling switches, but {encoder.name} is not a plain chain of convolutions and max "
                "pooling layers. Use an sae_ method, or a backbone such as small_convnet or vgg16."
            )
        self.levels = [level.name for level in levels]
        self._block_input_names = [
            [level.name, *(call.source for call in _list_max_pooling_calls(level))] for level in levels[1:]
        ]
        self.blocks = [
            _build_block(lower_level, level, switches, init_std, hidden if lower_level is levels[0] else 0)
            for lower_level, level in itertools.pairwise(levels)
        ]
        convolutions = (layer for layer in graph_utils.iter_leaf_layers(encoder) if isinstance(layer, CONVOLUTIONS))
        dtype_policy = next(convolutions).dtype_policy
        for block in self.blocks:
            for layer in block.layers:
                layer.dtype_policy = dtype_policy
        self.built = True

    @property
    def required_layer_names(self) -> set[str]:
        """The names of the encoder layers whose outputs `reconstruct_levels` reads."""
        return {graph_utils.INPUT, *itertools.chain.from_iterable(self._block_input_names)}

    def reconstruct_levels(self, encoder_outputs: Mapping[str, Tensor], stacked: bool) -> dict[str, Tensor]:
        """Reconstructs every level but the top one.

        Args:
            encoder_outputs: The output of each layer in `required_layer_names`.
            stacked: Whether each block reads the reconstruction of the block above, instead of the encoder's output.

        Returns:
            The reconstructions by level name, from the image upwards.
        """
        x = encoder_outputs[self.levels[-1]]
        reconstructions = {}
        for index in reversed(range(len(self.blocks))):
            level_output, *pooling_inputs = (encoder_outputs[name] for name in self._block_input_names[index])
            x = self.blocks[index]([x if stacked else level_output, *pooling_inputs])
            reconstructions[self.levels[index]] = x
        return dict(reversed(reconstructions.items()))


class Unpool(keras.layers.Layer):
    """Inverts `pooling_layer`. It is called on the values to unpool and on the input of that layer."""

    def __init__(self, pooling_layer: keras.layers.MaxPooling2D, switches: Switches, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.windows = pooling.Windows(tuple(pooling_layer.pool_size), tuple(pooling_layer.strides))
        self.switches = switches

    def compute_output_shape(self, values_shape: Any, pooling_input_shape: Any) -> Any:
        return pooling_input_shape

    def call(self, values: tf.Tensor, pooling_input: tf.Tensor) -> tf.Tensor:
        height, width = pooling_input.shape[1:3]
        top, bottom = self._compute_padding(0, values.shape[1], height)
        left, right = self._compute_padding(1, values.shape[2], width)
        is_padded = bottom > 0 or right > 0
        if is_padded:
            padding = [[0, 0], [top, bottom], [left, right], [0, 0]]
            pooling_input = tf.pad(pooling_input, padding, constant_values=-math.inf)
        switches = None
        if self.switches == "known":
            _, switches = pooling.max_pool(tf.stop_gradient(pooling_input), self.windows)
        outputs = pooling.max_unpool(values, switches, pooling_input.shape[1:3], self.windows)
        return outputs[:, top : top + height, left : left + width] if is_padded else outputs

    def _compute_padding(self, axis: int, output_size: int, input_size: int) -> tuple[int, int]:
        """Returns what `padding="same"` added before and after the pooling layer's input along a spatial axis."""
        total = max(0, (output_size - 1) * self.windows.stride[axis] + self.windows.size[axis] - input_size)
        return total // 2, total - total // 2


def _list_max_pooling_calls(level: Level) -> list[LayerCall]:
    return [call for call in level.calls if isinstance(call.layer, keras.layers.MaxPooling2D)]


def _build_block(
    lower_level: Level, level: Level, switches: Switches, init_std: float | None, hidden: int
) -> keras.Model:
    """Builds the model from `level` and the inputs of its max pooling layers to `lower_level`."""
    inputs = [keras.Input(level.shape), *(keras.Input(call.input.shape[1:]) for call in _list_max_pooling_calls(level))]
    x, *pooling_inputs = inputs
    if not level.calls:
        return keras.Model(inputs, _apply_generic_upsampling(x, lower_level, init_std))
    linear_calls = [call for call in level.calls if isinstance(call.layer, (*CONVOLUTIONS, keras.layers.Dense))]
    for call in reversed(level.calls):
        is_output_layer = bool(linear_calls) and call is linear_calls[0]
        use_relu = lower_level.is_rectified or not is_output_layer
        if isinstance(call.layer, CONVOLUTIONS):
            x = _mirror_convolution(x, call, use_relu, init_std, hidden if is_output_layer else 0)
        elif isinstance(call.layer, keras.layers.Dense):
            x = keras.layers.Dense(call.input.shape[-1], **_get_layer_options(use_relu, init_std))(x)
        elif isinstance(call.layer, keras.layers.MaxPooling2D):
            x = Unpool(call.layer, switches)(x, pooling_inputs.pop())
        else:
            x = _restore_input_shape(x, call)
    return keras.Model(inputs, x)


def _get_layer_options(use_relu: bool, init_std: float | None) -> dict[str, Any]:
    """Returns the activation and the kernel initializer of a decoder layer, as keyword arguments."""
    # Creating an initializer consumes a global seed, so a run's initial weights depend on both being created.
    initializer = layers.create_initializer("he_fan_in" if use_relu else "uniform")
    if init_std:
        initializer = keras.initializers.RandomNormal(stddev=init_std)
    return {"activation": "relu" if use_relu else None, "kernel_initializer": initializer}


def _apply_generic_upsampling(x: Tensor, lower_level: Level, init_std: float | None) -> Tensor:
    """Decodes a level whose layers cannot be mirrored one by one, such as a stage of a ResNet."""
    channels = lower_level.shape[-1]
    stride = math.ceil(lower_level.shape[0] / x.shape[1])
    options = _get_layer_options(use_relu=True, init_std=init_std)
    x = keras.layers.Conv2DTranspose(max(channels, 16), max(3, stride), stride, "same", **options)(x)
    output_layer = keras.layers.Conv2D(
        channels, 3, padding="same", **_get_layer_options(lower_level.is_rectified, init_std)
    )
    return output_layer(_pad_or_crop(x, lower_level.shape))


def _mirror_convolution(x: Tensor, call: LayerCall, use_relu: bool, init_std: float | None, hidden: int) -> Tensor:
    convolution = call.layer
    shape = call.input.shape[1:]
    # With a stride of 1, a transposed convolution equals a plain one with a flipped kernel, which is faster.
    preserves_size = max(convolution.strides) == 1 and convolution.padding == "same"
    layer_class = keras.layers.Conv2D if preserves_size else keras.layers.Conv2DTranspose
    geometry = {name: getattr(convolution, name) for name in ("kernel_size", "strides", "padding", "dilation_rate")}
    if not hidden:
        return _pad_or_crop(layer_class(shape[-1], **geometry, **_get_layer_options(use_relu, init_std))(x), shape)
    x = _pad_or_crop(layer_class(hidden, **geometry, **_get_layer_options(use_relu=True, init_std=init_std))(x), shape)
    return keras.layers.Conv2D(shape[-1], 3, padding="same", **_get_layer_options(use_relu, init_std))(x)


def _restore_input_shape(x: Tensor, call: LayerCall) -> Tensor:
    """Inverts the shape change of a layer without weights. Pointwise layers are skipped."""
    if isinstance(call.layer, keras.layers.AveragePooling2D):
        return _pad_or_crop(keras.layers.UpSampling2D(call.layer.strides)(x), call.input.shape[1:])
    if isinstance(call.layer, keras.layers.ZeroPadding2D):
        return keras.layers.Cropping2D(call.layer.padding)(x)
    if isinstance(call.layer, keras.layers.Flatten):
        return keras.layers.Reshape(call.input.shape[1:])(x)
    return x


def _pad_or_crop(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Pads or crops `x` at the bottom and the right to the height and width of `shape`, which a stride rounded."""
    differences = [expected - actual for expected, actual in zip(shape[:2], x.shape[1:3], strict=True)]
    if max(differences) > 0:
        x = keras.layers.ZeroPadding2D([(0, max(difference, 0)) for difference in differences])(x)
    if min(differences) < 0:
        x = keras.layers.Cropping2D([(0, max(-difference, 0)) for difference in differences])(x)
    return x
