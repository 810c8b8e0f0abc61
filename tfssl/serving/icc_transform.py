"""Converts pixels from an ICC profile to sRGB in TensorFlow operations, following ICC.1:2022.

It supports profiles that consist of tone curves and a matrix, such as Display P3 and Adobe RGB, and grey profiles.
Profiles that consist of lookup tables, such as every CMYK profile, leave the pixels unchanged.
"""

import numpy as np
import tensorflow as tf
from PIL import ImageCms

from tfssl.serving.byte_strings import decode_bytes, read_integers

_MAX_TAG_COUNT = 100  # The limit of LittleCMS.
_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)


@tf.function(
    input_signature=[tf.TensorSpec([None, None, None, 3]), tf.TensorSpec([], tf.string), tf.TensorSpec([], tf.int32)],
    autograph=False,
)
def convert_to_srgb(pixels: tf.Tensor, profile: tf.Tensor, color_count: tf.Tensor) -> tf.Tensor:
    """Applies a profile, unless it is unsupported, corrupt or for another colour space than the file's.

    Args:
        pixels: float32 `[image_count, height, width, 3]` with integer values in 0..255.
        profile: The bytes of the profile.
        color_count: The number of colour channels in the file: 1, 3 or 4.
    """
    data = decode_bytes(profile)
    color_space, connection_space, signature = tf.unstack(read_integers(data, [16, 20, 36], 4))
    is_grey = (color_space == _encode_name(b"GRAY")) & (color_count == 1)
    is_rgb = (color_space == _encode_name(b"RGB ")) & (color_count == 3)
    curve_offsets = _find_tags(data, [b"kTRC", b"rTRC", b"gTRC", b"bTRC"], types=[b"curv", b"para"])
    curve_offsets = tf.where(is_grey, curve_offsets[0], curve_offsets[1:])
    colorant_offsets = _find_tags(data, [b"rXYZ", b"gXYZ", b"bXYZ"], types=[b"XYZ "])
    has_tags = tf.reduce_all(curve_offsets > 0) & (is_grey | (is_rgb & tf.reduce_all(colorant_offsets > 0)))
    is_supported = has_tags & (connection_space == _encode_name(b"XYZ ")) & (signature == _encode_name(b"acsp"))

    curves = _evaluate_curves(data, curve_offsets[:, None])
    linear = tf.gather(tf.reshape(curves, [-1]), tf.cast(pixels, tf.int32) + [0, 256, 512])
    colorants = _read_fixed_point(data, colorant_offsets[:, None] + [8, 12, 16])
    matrix = tf.where(is_grey, tf.eye(3), colorants @ np.linalg.inv(_get_srgb_colorants()))
    linear_srgb = tf.clip_by_value(tf.einsum("nhwi,ij->nhwj", linear, matrix), 0, 1)
    srgb = tf.where(linear_srgb <= 0.0031308, 12.92 * linear_srgb, 1.055 * linear_srgb ** (1 / 2.4) - 0.055)
    return tf.where(is_supported & tf.math.is_finite(srgb), tf.round(255 * srgb), pixels)


def _encode_name(name: bytes) -> int:
    return int.from_bytes(name)


def _get_srgb_colorants() -> np.ndarray:
    """Returns the XYZ coordinates of the sRGB primaries under the D50 white point, one primary in each row."""
    profile = ImageCms.createProfile("sRGB")
    return np.array([getattr(profile, f"{name}_colorant")[0] for name in ("red", "green", "blue")], np.float32)


def _find_tags(data: tf.Tensor, names: list[bytes], types: list[bytes]) -> tf.Tensor:
    """Returns the offset of each tag's data, or 0 if the tag is absent, of none of `types`, or truncated."""
    entries = 132 + 12 * np.arange(_MAX_TAG_COUNT)
    tags, offsets, sizes = tf.unstack(read_integers(data, entries[:, None] + [0, 4, 8], 4), axis=1)
    is_valid = (np.arange(_MAX_TAG_COUNT) < read_integers(data, 128, 4)) & (offsets + sizes < tf.size(data, tf.int64))
    has_type = tf.reduce_any(read_integers(data, offsets, 4)[:, None] == [_encode_name(name) for name in types], 1)
    matches = is_valid & has_type & (tags == np.array([[_encode_name(name)] for name in names]))
    return tf.reduce_max(offsets * tf.cast(matches, tf.int64), 1)


def _read_fixed_point(data: tf.Tensor, offsets: tf.Tensor) -> tf.Tensor:
    """Reads signed numbers with 16 integer and 16 fractional bits."""
    return tf.cast((read_integers(data, offsets, 4) + 2**31) % 2**32 - 2**31, tf.float32) / 2**16


def _evaluate_curves(data: tf.Tensor, offsets: tf.Tensor) -> tf.Tensor:
    """Returns the `[3, 256]` linear values of the tone curves at `[3, 1]` offsets."""
    is_parametric = read_integers(data, offsets, 4) == _encode_name(b"para")
    return tf.where(is_parametric, _evaluate_parametric_curves(data, offsets), _evaluate_sampled_curves(data, offsets))


def _evaluate_sampled_curves(data: tf.Tensor, offsets: tf.Tensor) -> tf.Tensor:
    """No sample means the identity, one sample is an exponent, and more samples are interpolated linearly."""
    sample_count = tf.cast(read_integers(data, offsets + 8, 4), tf.float32)
    positions = _LEVELS * tf.maximum(sample_count - 1, 0)
    sample_offsets = offsets + 12 + 2 * tf.cast(positions, tf.int64)
    lower, upper = tf.unstack(tf.cast(read_integers(data, [sample_offsets, sample_offsets + 2], 2), tf.float32))
    interpolated = (lower + (upper - lower) * (positions % 1)) / 65535
    return tf.where(sample_count > 1, interpolated, _LEVELS ** tf.where(sample_count == 1, lower / 256, 1))


def _evaluate_parametric_curves(data: tf.Tensor, offsets: tf.Tensor) -> tf.Tensor:
    """Evaluates the five function types as special cases of the last one. The names are the specification's."""
    function_type = read_integers(data, offsets + 8, 2)
    g, a, b, c, d, e, f = tf.split(_read_fixed_point(data, offsets + 12 + 4 * np.arange(7)), 7, axis=1)
    base = tf.where(function_type == 0, _LEVELS, tf.maximum(a * _LEVELS + b, 0))
    power_segment = base**g + tf.where(function_type == 2, c, tf.where(function_type == 4, e, 0))
    linear_segment = c * _LEVELS + tf.where(function_type == 4, f, 0)
    return tf.where((function_type >= 3) & (d > _LEVELS), linear_segment, power_segment)
