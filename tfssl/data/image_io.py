"""Converts one image file or array to 8-bit pixels of a given shape.

`tfssl.serving.preprocess` implements the same rules in TensorFlow operations.
"""

import contextlib
import enum
import io
import struct
from pathlib import Path
from typing import IO, Any

import numpy as np
import pillow_heif
from PIL import Image, UnidentifiedImageError

from tfssl.data import color_profiles, exif, high_bit_depth
from tfssl.data.image_preprocessing import (
    BACKGROUND_VALUE,
    DEFAULT_PREPROCESSING,
    JPEG_DOWNSCALE_RATIOS,
    PADDING_VALUE,
    ImagePreprocessing,
    can_downscale_jpeg,
)
from tfssl.errors import UserError

type ImageFile = Path | IO[bytes]
type ImageShape = tuple[int, ...]  # height, width and channels

DEFAULT_IMAGE_SIZE = 64
MAX_NATIVE_SIDE = 96  # Files that all have one size keep it if no side is larger than this.
MAX_PIXELS = 250_000_000
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "HEIF")
DECODE_ERRORS = (
    OSError,
    SyntaxError,
    ValueError,
    TypeError,
    IndexError,
    EOFError,
    RuntimeError,
    struct.error,
    Image.DecompressionBombError,
)
_JPEG_SIGNATURE = b"\xff\xd8\xff"
_TRANSPOSES_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS:  # Pillow's default limit is below the 200 megapixels of some phones.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


class ContentLoss(enum.IntFlag):
    """Content of a readable file that its decoded image lacks."""

    NONE = 0
    OTHER_PAGES = 1
    CLIPPED_SAMPLES = 2


def validate_pixel_range(images: Any) -> None:
    """Raises a `UserError` unless the pixels are in 0..255. Pixels in 0..1 or -1..1 would be read as almost black."""
    images = np.asarray(images)
    if images.dtype == np.uint8 or images.size == 0:
        return
    if images.dtype.kind not in "iuf":
        raise UserError(f"Images must be numbers in 0..255, but have dtype {images.dtype}.")
    min_value = images.min()
    max_value = images.max()
    is_normalized = images.dtype.kind == "f" and 0 < max_value <= 1
    if is_normalized or not 0 <= min_value <= max_value <= 255:
        raise UserError(
            f"Pixels must lie in 0..255, but range from {min_value:.4g} to {max_value:.4g}. Scale them to 0..255 "
            "(multiply 0..1 by 255, divide 12-bit values by 16): the model normalises them itself."
        )


def convert_images(array: Any) -> np.ndarray:
    """Returns a batch of pixels in 0..255 as uint8 `[image_count, height, width, channels]`."""
    images = np.asarray(array)
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim != 4 or images.shape[-1] not in (1, 3, 4):
        raise UserError(f"Images must be [n, height, width] or [n, height, width, 1 or 3], not {list(images.shape)}.")
    validate_pixel_range(images)
    return images if images.dtype == np.uint8 else images.round().astype(np.uint8)


def open_image(file: ImageFile) -> Image.Image:
    """Opens a file of one of `FORMATS` without decoding it, or raises one of `DECODE_ERRORS`."""
    image = _identify_image(file)
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise ValueError(f"it has {image.width}x{image.height} pixels, and the limit is {MAX_PIXELS:,}")
    return image


def read_header(file: ImageFile) -> ImageShape | None:
    """Returns the height, width and channel count (1 or 3) of a file, or `None` if it is not an image.

    The orientation is applied only up to `MAX_NATIVE_SIDE`, since finding it can require decoding the file.
    """
    try:
        with _identify_image(file) as image:
            width, height = image.size
            if width != height and max(width, height) <= MAX_NATIVE_SIDE:
                width, height = _apply_orientation(image, read_orientation(image)).size
            return height, width, 1 if color_profiles.get_color_mode(image) == "L" else 3
    except DECODE_ERRORS:
        return None


def read_orientation(image: Image.Image, include_xmp: bool = False) -> int:
    """Loads an image, and returns the EXIF orientation that remains to be applied: 1 (upright or invalid) to 8.

    Pillow applies the orientation of TIFF and HEIC files while it loads them.
    """
    image.load()
    if not include_xmp:
        return exif.parse_orientation(image.info.get("exif") or b"")
    try:
        orientation = image.getexif().get(exif.ORIENTATION_TAG)
    except DECODE_ERRORS:
        return 1
    return orientation if isinstance(orientation, int) and orientation in _TRANSPOSES_BY_ORIENTATION else 1


def normalize_image(image: Image.Image, preprocessing: ImagePreprocessing = DEFAULT_PREPROCESSING) -> Image.Image:
    """Returns an image upright, with 8 bits a sample, and composited on white where it is transparent.

    Args:
        image: The result of `open_image`, not loaded yet, or an image in memory.
        preprocessing: The bit depth and the orientation rule. An ICC profile that is to be applied stays in the
            result's `info`, and `resize_image` applies it to the smaller image.
    """
    return _normalize_image(image, preprocessing)[0]


def resize_image(image: Image.Image, shape: ImageShape) -> np.ndarray:
    """Stretches a result of `normalize_image` to `shape` and converts it to sRGB. Returns uint8 pixels."""
    height, width, channel_count = shape
    target_mode = "L" if channel_count == 1 else "RGB"
    transform = color_profiles.find_srgb_transform(image)
    image = _convert_mode(image, transform.input_mode if transform else target_mode)
    if image.size != (width, height):
        image = image.resize((width, height), Image.Resampling.BILINEAR)
    if transform:
        image = _convert_mode(transform.apply(image), target_mode)
    return np.asarray(image).reshape(shape)


def preprocess_file(
    file: ImageFile, shape: ImageShape, preprocessing: ImagePreprocessing
) -> tuple[np.ndarray, ContentLoss]:
    """Returns the uint8 pixels of a file at `shape`, and what they lack. Raises one of `DECODE_ERRORS`."""
    with open_image(file) as image:
        has_other_pages = image.format == "TIFF" and getattr(image, "is_animated", False)
        ratios = [ratio for ratio in JPEG_DOWNSCALE_RATIOS if can_downscale_jpeg(*image.size, ratio, max(shape[:2]))]
        if ratios:
            image.draft(None, (image.width // ratios[-1], image.height // ratios[-1]))
        normalized_image, content_loss = _normalize_image(image, preprocessing)
        if has_other_pages:
            content_loss |= ContentLoss.OTHER_PAGES
        return _fit_image(normalized_image, shape, preprocessing.fit), content_loss


def preprocess_array(pixels: np.ndarray, shape: ImageShape, preprocessing: ImagePreprocessing) -> np.ndarray:
    """Returns uint8 `[height, width, channels]` pixels at `shape`."""
    if pixels.shape == shape:
        return pixels
    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    return _fit_image(normalize_image(image, preprocessing), shape, preprocessing.fit)


def _normalize_image(image: Image.Image, preprocessing: ImagePreprocessing) -> tuple[Image.Image, ContentLoss]:
    samples = high_bit_depth.read_16_bit_samples(image)
    orientation = read_orientation(image, include_xmp=preprocessing.orientation == "exif_or_xmp")
    profile = image.info.get("icc_profile")
    content_loss = ContentLoss.NONE
    if samples is not None:
        transparent_color = image.info.get("transparency")
        image, is_clipped = high_bit_depth.reduce_to_8_bits(samples, preprocessing.bit_depth, transparent_color)
        if is_clipped:
            content_loss = ContentLoss.CLIPPED_SAMPLES
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, (BACKGROUND_VALUE,) * 3)
        mode = color_profiles.get_color_mode(image)
        image = Image.alpha_composite(background, image.convert("RGBA")).convert(mode)
    image = _apply_orientation(image, orientation)
    image.info["icc_profile"] = profile if preprocessing.apply_icc_profile else None
    return image, content_loss


def _identify_image(file: ImageFile) -> Image.Image:
    """Calls `Image.open`, which rejects a JPEG if reading the resolution from its EXIF data raises an error."""
    try:
        return Image.open(file, formats=FORMATS)
    except UnidentifiedImageError:
        with open(file, "rb") if isinstance(file, str | Path) else contextlib.nullcontext(file) as stream:
            stream.seek(0)
            if stream.read(len(_JPEG_SIGNATURE)) != _JPEG_SIGNATURE:
                raise
            content = _JPEG_SIGNATURE + stream.read()
    image = Image.open(io.BytesIO(content.replace(exif.PREFIX, bytes(len(exif.PREFIX)), 1)), formats=["JPEG"])
    image.info["exif"] = content.partition(exif.PREFIX)[2]
    return image


def _apply_orientation(image: Image.Image, orientation: int) -> Image.Image:
    return image if orientation == 1 else image.transpose(_TRANSPOSES_BY_ORIENTATION[orientation])


def _convert_mode(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


def _fit_image(image: Image.Image, shape: ImageShape, fit: str) -> np.ndarray:
    height, width, channel_count = shape
    if fit == "stretch":
        return resize_image(image, shape)
    if fit == "crop":
        crop_height, crop_width = _compute_inscribed_size((height, width), (image.height, image.width))
        top = (image.height - crop_height) // 2
        left = (image.width - crop_width) // 2
        return resize_image(image.crop((left, top, left + crop_width, top + crop_height)), shape)
    content_height, content_width = _compute_inscribed_size((image.height, image.width), (height, width))
    top = (height - content_height) // 2
    left = (width - content_width) // 2
    pixels = np.full(shape, PADDING_VALUE, np.uint8)
    content = resize_image(image, (content_height, content_width, channel_count))
    pixels[top : top + content_height, left : left + content_width] = content
    return pixels


def _compute_inscribed_size(aspect: tuple[int, int], bounds: tuple[int, int]) -> tuple[int, int]:
    """Returns the largest height and width that have the ratio of `aspect` and fit within `bounds`."""
    height = min(bounds[0], bounds[1] * aspect[0] // aspect[1])
    width = min(bounds[1], bounds[0] * aspect[1] // aspect[0])
    return max(1, height), max(1, width)
