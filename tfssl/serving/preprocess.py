"""Converts encoded files and images of any size to a model's input, in TensorFlow operations.

It implements the rules of `tfssl.data.image_io`, so that a SavedModel sees the pixels that training saw.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfssl.data.image_preprocessing import (
    BACKGROUND_VALUE,
    BIT_DEPTHS,
    JPEG_DOWNSCALE_RATIOS,
    PADDING_VALUE,
    SATURATED_VALUE,
    ImagePreprocessing,
    can_downscale_jpeg,
)
from tfssl.serving import byte_strings, icc_transform, image_metadata

type InputShape = Sequence[int | None]  # height, width and channels; `None` for a model that accepts any size

_LUMA_WEIGHTS = (0.299, 0.587, 0.114)
_UNLIMITED_SIDE = 2**20
_PNG_HEADER_LENGTH = 26  # Its last two bytes are the bit depth and the colour type.
_PNG_GREY_COLOR_TYPES = (0, 4)


class _DecodedFile(NamedTuple):
    pixels: tf.Tensor  # upright uint8 `[height, width, channels]`
    icc_profile: tf.Tensor
    color_count: tf.Tensor  # of the file, which can be fewer than the channels of `pixels`


def preprocess_images(images: tf.Tensor, shape: InputShape, preprocessing: ImagePreprocessing) -> tf.Tensor:
    """Returns uint8 images of any size with 1 to 4 channels as float32 images of `shape`."""
    return _fit_images(_convert_channels(images, shape[2] or 3), shape, preprocessing.fit, lambda pixels: pixels)


def preprocess_file(encoded: tf.Tensor, shape: InputShape, preprocessing: ImagePreprocessing) -> tf.Tensor:
    """Returns a scalar string that contains a JPEG or PNG file as one float32 image of `shape`."""
    target_side = max(side or _UNLIMITED_SIDE for side in shape[:2])
    file = _decode_file(encoded, target_side, preprocessing.bit_depth or 0)

    def convert_colors(pixels: tf.Tensor) -> tf.Tensor:
        rgb = pixels
        if preprocessing.apply_icc_profile:
            rgb = tf.cond(
                file.icc_profile == b"",
                lambda: pixels,
                lambda: icc_transform.convert_to_srgb(pixels, file.icc_profile, file.color_count),
            )
        return _convert_to_grey(rgb) if shape[2] == 1 else rgb

    return _fit_images(_convert_channels(file.pixels[None], 3), shape, preprocessing.fit, convert_colors)[0]


def _fit_images(
    images: tf.Tensor, shape: InputShape, fit: str, convert_colors: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    """Crops and resizes float32 images, calls `convert_colors` on the smaller images, and pads them."""
    if shape[0] is None or shape[1] is None:
        return convert_colors(images)
    target_size = tf.constant(shape[:2])
    size = tf.shape(images)[1:3]
    if fit == "crop":
        crop_size = _compute_inscribed_size(target_size, size)
        top, left = tf.unstack((size - crop_size) // 2)
        images = images[:, top : top + crop_size[0], left : left + crop_size[1]]
    content_size = _compute_inscribed_size(size, target_size) if fit == "pad" else target_size
    resized = tf.cond(
        tf.reduce_all(tf.shape(images)[1:3] == content_size),
        lambda: images,
        lambda: tf.round(tf.image.resize(images, content_size, antialias=True)),
    )
    result = convert_colors(resized)
    if fit == "pad":
        margins = target_size - content_size
        paddings = tf.stack([margins // 2, margins - margins // 2], axis=1)
        result = tf.pad(result, tf.pad(paddings, [[1, 1], [0, 0]]), constant_values=PADDING_VALUE)
    return tf.ensure_shape(result, [None, *shape])


def _compute_inscribed_size(aspect: tf.Tensor, bounds: tf.Tensor) -> tf.Tensor:
    """Returns the largest height and width that have the ratio of `aspect` and fit within `bounds`."""
    return tf.clip_by_value(bounds[::-1] * aspect // aspect[::-1], 1, bounds)


def _convert_channels(images: tf.Tensor, channel_count: int) -> tf.Tensor:
    """Returns float32 images with 1 or 3 channels, composited on the background if they have an alpha channel."""
    pixels = tf.cast(images, tf.float32)
    input_channel_count = tf.shape(pixels)[-1]

    def convert_pixels() -> tf.Tensor:
        alpha = tf.where(input_channel_count % 2 == 0, pixels[..., -1:] / 255, 1)
        colors = tf.gather(pixels, tf.where(input_channel_count < 3, [0, 0, 0], [0, 1, 2]), axis=3)
        rgb = tf.round(colors * alpha + BACKGROUND_VALUE * (1 - alpha))
        return _convert_to_grey(rgb) if channel_count == 1 else rgb

    converted = tf.cond(input_channel_count == channel_count, lambda: pixels, convert_pixels)
    return tf.ensure_shape(converted, [None, None, None, channel_count])


def _convert_to_grey(rgb: tf.Tensor) -> tf.Tensor:
    return tf.round(tf.reduce_sum(rgb * _LUMA_WEIGHTS, -1, keepdims=True))


# The settings are tensors, so that this function is traced once for all the exports of a process.
@tf.function(
    input_signature=[tf.TensorSpec([], tf.string), tf.TensorSpec([], tf.int32), tf.TensorSpec([], tf.int32)],
    autograph=False,
)
def _decode_file(encoded: tf.Tensor, target_side: tf.Tensor, bit_depth: tf.Tensor) -> _DecodedFile:
    """Decodes a JPEG or PNG file. TensorFlow misreads some other formats, so they are an error."""
    is_png = byte_strings.has_prefix(encoded, b"\x89PNG")
    format_check = tf.Assert(is_png | tf.io.is_jpeg(encoded), ["from_bytes reads JPEG and PNG files only."])
    with tf.control_dependencies([format_check]):
        is_png = tf.identity(is_png)
    metadata = image_metadata.read_metadata(encoded, is_png)
    pixels, color_count = tf.cond(
        is_png,
        lambda: _decode_png(encoded, metadata.has_transparency_chunk, bit_depth),
        lambda: _decode_jpeg(encoded, target_side),
    )
    return _DecodedFile(_apply_orientation(pixels, metadata.orientation), metadata.icc_profile, color_count)


def _decode_jpeg(encoded: tf.Tensor, target_side: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    height, width, color_count = tf.unstack(tf.image.extract_jpeg_shape(encoded))
    decoders = [
        functools.partial(tf.io.decode_jpeg, encoded, 3, ratio, dct_method="INTEGER_ACCURATE")
        for ratio in (1, *JPEG_DOWNSCALE_RATIOS)
    ]
    is_allowed = can_downscale_jpeg(width, height, tf.constant(JPEG_DOWNSCALE_RATIOS), target_side)
    return tf.switch_case(tf.reduce_sum(tf.cast(is_allowed, tf.int32)), decoders), color_count


def _decode_png(
    encoded: tf.Tensor, has_transparency_chunk: tf.Tensor, bit_depth: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    header = tf.io.decode_raw(encoded, tf.uint8, fixed_length=_PNG_HEADER_LENGTH)
    # TensorFlow applies a colour key only if 4 channels are requested, but in that case it gives a wrong alpha to
    # files of fewer than 8 bits that have no transparency.
    decoders = [
        lambda: tf.io.decode_png(encoded),
        lambda: tf.io.decode_png(encoded, 4),
        lambda: _reduce_to_8_bits(tf.io.decode_png(encoded, 4, tf.uint16), bit_depth),
    ]
    pixels = tf.switch_case(tf.where(header[-2] == 16, 2, tf.cast(has_transparency_chunk, tf.int32)), decoders)
    return pixels, tf.where(tf.reduce_any(header[-1] == _PNG_GREY_COLOR_TYPES), 1, 3)


def _reduce_to_8_bits(rgba: tf.Tensor, bit_depth: tf.Tensor) -> tf.Tensor:
    """Keeps the 8 most significant of `bit_depth` bits. If `bit_depth` is 0, it is measured on this image."""
    colors, alpha = tf.split(tf.cast(rgba, tf.int32), [3, 1], axis=-1)
    largest_value = tf.reduce_max(tf.where(colors == SATURATED_VALUE, 0, colors))
    measured_bit_depth = tf.reduce_min(tf.where(largest_value < 2 ** np.array(BIT_DEPTHS), BIT_DEPTHS, 16))
    shift = tf.where(bit_depth == 0, measured_bit_depth, bit_depth) - 8
    return tf.cast(tf.concat([tf.minimum(colors // 2**shift, 255), alpha // 256], -1), tf.uint8)


def _apply_orientation(pixels: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    transposed = tf.transpose(pixels, tf.where(orientation >= 5, [1, 0, 2], [0, 1, 2]))
    is_reversed = tf.reduce_any(orientation == [[3, 4, 7, 8], [2, 3, 6, 7]], axis=1)  # for the rows and the columns
    return tf.ensure_shape(tf.reverse(transposed, tf.where(is_reversed)[:, 0]), [None, None, None])
