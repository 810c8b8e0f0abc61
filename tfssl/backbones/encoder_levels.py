"""Divides an encoder into the levels that a decoder inverts one by one."""

import itertools
from typing import NamedTuple

import keras

from tfssl.backbones import adapter, graph_utils
from tfssl.backbones.graph_utils import LayerCall
from tfssl.errors import UserError, get_registered

CONVOLUTIONS = (keras.layers.Conv2D, keras.layers.SeparableConv2D, keras.layers.DepthwiseConv2D)
_POOLING_LAYERS = (keras.layers.MaxPooling2D, keras.layers.AveragePooling2D)
_RESHAPING_LAYERS = (*_POOLING_LAYERS, keras.layers.ZeroPadding2D, keras.layers.Flatten)
_SIGN_PRESERVING_LAYERS = (*_RESHAPING_LAYERS, keras.layers.Identity, keras.layers.Dropout)
_POINTWISE_LAYERS = (
    keras.layers.Identity,
    keras.layers.Dropout,
    keras.layers.Rescaling,
    keras.layers.Normalization,
    keras.layers.BatchNormalization,
    keras.layers.LayerNormalization,
    keras.layers.GroupNormalization,
    keras.layers.Activation,
    keras.layers.ReLU,
    keras.layers.LeakyReLU,
    keras.layers.PReLU,
    keras.layers.ELU,
    keras.layers.GaussianNoise,
)
_MIRRORABLE_LAYERS = (*CONVOLUTIONS, keras.layers.Dense, *_RESHAPING_LAYERS, *_POINTWISE_LAYERS)


class Level(NamedTuple):
    """A span of an encoder's layers.

    Attributes:
        name: The name of its last layer.
        shape: The shape of its output, without the batch axis.
        calls: Its layer calls in order. The list is empty if they do not form a plain chain.
        is_rectified: Whether its output has passed through a ReLU.
    """

    name: str
    shape: tuple[int, ...]
    calls: list[LayerCall]
    is_rectified: bool = False


def list_levels(encoder: keras.Model, start: str | None = None) -> list[Level]:
    """Lists the levels from the image up to the layer `start`, or by default up to the last pooling layer.

    A pooling layer ends a level. In an encoder without pooling, a strided convolution does.

    Raises:
        UserError: If the encoder is neither a plain chain nor has feature maps to decode from.
    """
    calls = graph_utils.list_layer_calls(encoder)
    if start:
        index_by_name = {call.layer.name: index for index, call in enumerate(calls)}
        calls = calls[: get_registered("layer", start, index_by_name) + 1]
    image_level = Level(graph_utils.INPUT, encoder.input_shape[1:], [])
    end_indices = _find_level_ends(calls, include_all_calls=bool(start))
    if not end_indices:
        raise UserError(f"{encoder.name} has no convolution of its own to mirror. A nested model cannot be read.")
    unsupported = [call.layer for call in calls[: end_indices[-1]] if not isinstance(call.layer, _MIRRORABLE_LAYERS)]
    if not unsupported:
        return [image_level, *(_create_level(calls[begin:end]) for begin, end in itertools.pairwise([0, *end_indices]))]
    has_marks = any(isinstance(call.layer, keras.layers.Identity) and len(call.output.shape) == 4 for call in calls)
    has_pooling = any(isinstance(call.layer, _POOLING_LAYERS) for call in calls)
    if has_marks or not has_pooling:
        maps = adapter.feature_maps(encoder)
        if start is None or start in maps:
            called_names = {call.layer.name for call in calls}
            return [image_level, *(Level(name, x.shape[1:], []) for name, x in maps.items() if name in called_names)]
    raise UserError(
        f"The layer {unsupported[0].name!r} ({type(unsupported[0]).__name__}) cannot be mirrored. Use a plain chain of "
        "convolutions and pooling layers, or mark the feature maps to decode from with keras.layers.Identity(name=...)."
    )


def _create_level(calls: list[LayerCall]) -> Level:
    return Level(calls[-1].layer.name, calls[-1].output.shape[1:], calls, _is_rectified(calls))


def _find_level_ends(calls: list[LayerCall], include_all_calls: bool) -> list[int]:
    """Returns the exclusive end index of each level, which includes the normalization and activation after pooling."""
    boundaries = _find_call_indices(calls, _POOLING_LAYERS)
    if not boundaries:
        convolutions = _find_call_indices(calls, CONVOLUTIONS)
        boundaries = [index for index in convolutions if max(calls[index].layer.strides) > 1] or convolutions[-1:]
    end_indices = set()
    if include_all_calls:
        boundaries += _find_call_indices(calls, (keras.layers.Dense,))
        end_indices.add(len(calls))
    for boundary in boundaries:
        end = boundary + 1
        while end < len(calls) and _extends_level(calls[end].layer):
            end += 1
        end_indices.add(end)
    return sorted(end_indices)


def _find_call_indices(calls: list[LayerCall], layer_classes: tuple[type, ...]) -> list[int]:
    return [index for index, call in enumerate(calls) if isinstance(call.layer, layer_classes)]


def _extends_level(layer: keras.Operation) -> bool:
    return isinstance(layer, _POINTWISE_LAYERS) and not isinstance(layer, keras.layers.Dropout)


def _is_rectified(calls: list[LayerCall]) -> bool:
    layer = next((call.layer for call in reversed(calls) if not isinstance(call.layer, _SIGN_PRESERVING_LAYERS)), None)
    return isinstance(layer, keras.layers.ReLU) or getattr(layer, "activation", None) is keras.activations.relu
