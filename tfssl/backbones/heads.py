"""Output layers of classifiers and pretext tasks."""

from typing import Any, Literal

import keras
import tensorflow as tf

from tfssl.backbones import layers

Similarity = Literal["cosine", "euclidean"]  # How an embedding is compared with a class prototype.
COSINE_SCALE = 10


def build_linear_head(units: int, name: str) -> keras.layers.Layer:
    """Returns an unbuilt dense layer that outputs `units` logits."""
    return keras.layers.Dense(units, kernel_initializer=layers.create_initializer("uniform"), name=name)


@keras.saving.register_keras_serializable("tfssl")
class CosineHead(keras.layers.Layer):
    """Outputs `scale` times the cosine similarity between the features and each of the `units` kernel columns."""

    def __init__(self, units: int, scale: float = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.scale = scale

    def build(self, input_shape: tuple[int, ...]) -> None:
        shape = (input_shape[-1], self.units)
        self.kernel = self.add_weight(name="kernel", shape=shape, initializer=_sample_unit_columns)

    def call(self, features: tf.Tensor) -> tf.Tensor:
        return self.scale * keras.ops.matmul(keras.ops.normalize(features), keras.ops.normalize(self.kernel, axis=0))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units, "scale": self.scale}


def _sample_unit_columns(shape: tuple[int, ...], dtype: str) -> tf.Tensor:
    return keras.ops.normalize(keras.initializers.RandomUniform(-1, 1)(shape, dtype), axis=0)
