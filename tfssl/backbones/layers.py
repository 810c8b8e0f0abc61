"""Building blocks that the backbones share. Each function applies new layers to a symbolic tensor."""

from collections.abc import Sequence

import keras
import numpy as np

type Tensor = keras.KerasTensor
type Normalization = tuple[Sequence[float], Sequence[float]]  # Mean and standard deviation per channel, in 0..255.

DEFAULT_NORMALIZATION: Normalization = ((120.0,), (64.0,))
FEATURE_LENGTH = 8  # The L2 norm of pretrained and bag-of-words features.

_VARIANCE_SCALING_ARGUMENTS = {
    "he_fan_out": (2, "fan_out", "untruncated_normal"),
    "he_fan_in": (2, "fan_in", "untruncated_normal"),
    "uniform": (1 / 3, "fan_in", "uniform"),  # Samples are bounded by 1 / sqrt(fan_in).
}


def create_initializer(name: str) -> keras.initializers.Initializer:
    """Returns a new `he_fan_out`, `he_fan_in` or `uniform` kernel initializer."""
    return keras.initializers.VarianceScaling(*_VARIANCE_SCALING_ARGUMENTS[name])


def create_image_input(shape: Sequence[int], normalization: Normalization) -> tuple[Tensor, Tensor]:
    """Returns an input for pixels in 0..255, and that input after normalization."""
    images = keras.Input(tuple(shape), name="images")
    mean, std = (np.broadcast_to(values, shape[-1]) for values in normalization)
    return images, keras.layers.Rescaling((1 / std).tolist(), (-mean / std).tolist())(images)


def apply_conv(
    x: Tensor,
    filters: int,
    kernel_size: int = 3,
    stride: int = 1,
    initializer: str = "he_fan_out",
    border: int | None = None,
    use_bias: bool = False,
) -> Tensor:
    """Applies a convolution with symmetric padding of `kernel_size // 2`, or of `border` if it is strided.

    The padding is explicit because, with a stride, Keras's `padding="same"` pads only the bottom and the right.
    """
    if stride > 1 and kernel_size > 1:
        x = keras.layers.ZeroPadding2D(kernel_size // 2 if border is None else border)(x)
    padding = "valid" if stride > 1 else "same"
    return keras.layers.Conv2D(
        filters, kernel_size, stride, padding, use_bias=use_bias, kernel_initializer=create_initializer(initializer)
    )(x)


def apply_batch_norm(x: Tensor, affine: bool = True) -> Tensor:
    """Applies BatchNorm with PyTorch's default momentum and epsilon."""
    return keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5, center=affine, scale=affine)(x)


def apply_norm_relu(x: Tensor) -> Tensor:
    """Applies BatchNorm and then ReLU."""
    return keras.layers.ReLU()(apply_batch_norm(x))


def apply_dense(x: Tensor, units: int) -> Tensor:
    """Applies a dense layer with a uniform kernel initializer."""
    return keras.layers.Dense(units, kernel_initializer=create_initializer("uniform"))(x)


def apply_dense_norm_relu(x: Tensor, units: int, initializer: str) -> Tensor:
    """Applies a dense layer without a bias, BatchNorm and ReLU."""
    dense = keras.layers.Dense(units, use_bias=False, kernel_initializer=create_initializer(initializer))
    return apply_norm_relu(dense(x))


def apply_padded_pooling(x: Tensor, pooling_class: type[keras.layers.Layer]) -> Tensor:
    """Applies 3x3 pooling with stride 2. The border of zeros is included in an average."""
    return pooling_class(3, 2)(keras.layers.ZeroPadding2D(1)(x))


def normalize_features(x: Tensor) -> Tensor:
    """Scales each vector to the L2 norm `FEATURE_LENGTH`, so that one set of hyperparameters fits every encoder."""
    return keras.layers.Rescaling(FEATURE_LENGTH)(keras.layers.UnitNormalization()(x))


def mark_feature_map(x: Tensor, name: str) -> Tensor:
    """Names a tensor, so that probes, classifiers and figures can select it."""
    return keras.layers.Identity(name=name)(x)


def build_pooled_model(images: Tensor, feature_map: Tensor, name: str) -> keras.Model:
    """Returns the model from `images` to the global average of `feature_map`."""
    return keras.Model(images, keras.layers.GlobalAveragePooling2D()(feature_map), name=name)
