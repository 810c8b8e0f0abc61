"""Newly initialized layers on top of an intermediate feature map, as in the classifiers of the RotNet paper."""

import math
from typing import Literal

import keras

from tfssl.backbones import adapter, convnets, layers
from tfssl.backbones.layers import Tensor
from tfssl.settings import Settings

_LINEAR_PROBE_FEATURE_COUNT = 9216  # A linear probe pools every map to about the size of AlexNet's last one.


class Top(Settings):
    """Truncates a backbone at a feature map and continues it with untrained layers.

    Attributes:
        feature_map: The name of the last feature map to keep. The default is the middle one.
        kind: `nonlinear` adds two dense layers, `conv` adds a NIN block, `linear` only pools and standardizes, and
            `copy` reinitializes the backbone's own layers above the feature map.
        frozen: Whether to freeze the layers that are kept, including their BatchNorm statistics.
    """

    feature_map: str | None = None
    kind: Literal["nonlinear", "conv", "linear", "copy"] = "conv"
    frozen: bool = False

    def resolve_feature_map(self, backbone: keras.Model) -> str:
        """Returns `feature_map`, or the name of the backbone's middle feature map if that is not set."""
        names = list(adapter.feature_maps(backbone))
        return self.feature_map or names[(len(names) - 1) // 2]

    def build(self, backbone: keras.Model, classes: int) -> keras.Model:
        """Builds the truncated and continued backbone.

        Args:
            backbone: The trained backbone. It is not modified.
            classes: The number of classes, which sets the width of the `nonlinear` layers.

        Returns:
            A new backbone with an output of shape `[batch_size, feature_count]`. It shares no variable with `backbone`.

        Raises:
            UserError: If `backbone` has no feature map named `feature_map`.
        """
        name = self.resolve_feature_map(backbone)
        clone = keras.models.clone_model(backbone)
        trunk = adapter.build_feature_extractor(clone, [name])
        trunk.set_weights(adapter.build_feature_extractor(backbone, [name]).get_weights())
        trunk.trainable = not self.frozen
        if self.kind == "copy":
            return clone
        features = apply_top_layers(trunk.output[name], self.kind, classes)
        return keras.Model(clone.inputs[0], features, name=backbone.name)


def apply_top_layers(x: Tensor, kind: str, class_count: int, name: str = "top") -> Tensor:
    """Maps the feature map `x` to the vector that the classification head reads.

    The layers form a nested model, so that their automatic names cannot collide with those of a loaded backbone.
    """
    inputs = keras.Input(x.shape[1:])
    x = keras.Model(inputs, _apply_probe_layers(inputs, kind, class_count), name=name)(x)
    if kind == "conv":
        return keras.layers.GlobalAveragePooling2D(name=f"{name}_pooling")(x)
    return x


def _apply_probe_layers(x: Tensor, kind: str, class_count: int) -> Tensor:
    channels = x.shape[-1]
    if kind == "conv":
        return convnets.apply_nin_block(x, 3, [min(2 * channels, 192)] * 3, "he_fan_out")
    if kind == "linear":
        pooled_size = max(1, min(*x.shape[1:3], round(math.sqrt(_LINEAR_PROBE_FEATURE_COUNT / channels))))
        x = keras.layers.AdaptiveMaxPooling2D(pooled_size)(x)
        return keras.layers.Flatten()(layers.apply_batch_norm(x, affine=False))
    x = keras.layers.Flatten()(x)
    for _ in range(2):
        x = layers.apply_dense_norm_relu(x, min(20 * class_count, 2048), "he_fan_out")
    return x
