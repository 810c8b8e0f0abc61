"""Reads images with 16-bit samples, and reduces them to 8 bits."""

import re
import sys
from typing import IO, cast

import numpy as np
from PIL import Image, ImageFile

from tfssl.data.image_preprocessing import BIT_DEPTHS, SATURATED_VALUE

SIGNATURE_LENGTH = 25
_PNG_BIT_DEPTH_OFFSET = 24
_TIFF_AND_PPM_SIGNATURES = (b"II", b"MM", b"P2", b"P5", b"P6")
_NATIVE_BYTE_ORDER = "L" if sys.byteorder == "little" else "B"


def can_have_16_bit_samples(signature: bytes) -> bool:
    """Returns whether a file that starts with these `SIGNATURE_LENGTH` bytes can have 16-bit samples."""
    if signature.startswith(b"\x89PNG"):
        return signature[_PNG_BIT_DEPTH_OFFSET:] == bytes([16])
    return signature.startswith(_TIFF_AND_PPM_SIGNATURES)


def read_16_bit_samples(image: Image.Image) -> np.ndarray | None:
    """Returns the stored samples of an image that is not loaded yet, or `None` if they have at most 8 bits.

    The result has the shape `[height, width, channels]`. With 2 or 4 channels, the last one is alpha.

    Raises:
        ValueError: The samples are floats, or integers of more than 16 bits.
    """
    if image.mode == "F" or (image.mode == "I" and np.asarray(image).max() >= 2**16):
        raise ValueError("its samples have 32 bits, whose range is unknown. Save it with 8 or 16 bits")
    if image.mode.startswith("I"):
        return np.asarray(image)[..., None]
    if not isinstance(image, ImageFile.ImageFile) or not image.tile:
        return None
    # Pillow has no multi-channel 16-bit mode and keeps only the high byte of each sample. Decoding the file again
    # with the opposite byte order yields the low byte.
    raw_mode = _get_raw_mode(image.tile[0])
    if raw_mode == "LA;16B":
        return _decode_with_raw_mode(image, "RGBA").view(">u2")
    match = re.fullmatch(r"(RGB[AX]?;16)([BLN])", raw_mode)
    if match is None:
        return None
    byte_order = match[2].replace("N", _NATIVE_BYTE_ORDER)
    high_bytes = _decode_with_raw_mode(image, raw_mode)
    low_bytes = _decode_with_raw_mode(image, match[1] + ("L" if byte_order == "B" else "B"))
    return high_bytes.astype(np.uint16) << 8 | low_bytes


def measure_bit_depth(samples: np.ndarray) -> int:
    """Returns the smallest of `BIT_DEPTHS` that contains every colour sample except `SATURATED_VALUE`."""
    colors, _ = _split_alpha(samples)
    largest_value = colors.max(where=colors != SATURATED_VALUE, initial=0)
    return next(bit_depth for bit_depth in BIT_DEPTHS if largest_value < 2**bit_depth)


def reduce_to_8_bits(
    samples: np.ndarray, bit_depth: int | None, transparent_color: int | tuple[int, ...] | None
) -> tuple[Image.Image, bool]:
    """Keeps the 8 most significant of `bit_depth` bits.

    Args:
        samples: The result of `read_16_bit_samples`.
        bit_depth: The number of significant bits. If `None`, it is measured on `samples`.
        transparent_color: The colour key of a PNG file, if it has one.

    Returns:
        The 8-bit image, and whether samples outside the range of `bit_depth` were clipped.
    """
    colors, alpha = _split_alpha(samples)
    measured_bit_depth = measure_bit_depth(samples)
    bit_depth = bit_depth or measured_bit_depth
    is_clipped = measured_bit_depth > bit_depth or bool(colors.min() < 0)
    channels = [(colors >> (bit_depth - 8)).clip(0, 255), alpha >> 8]
    if transparent_color is not None:
        channels[1] = np.where(np.all(colors == transparent_color, axis=-1, keepdims=True), 0, 255)
    pixels = np.concatenate(channels, axis=-1).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels), is_clipped


def _split_alpha(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    color_count = 1 if samples.shape[-1] < 3 else 3
    return samples[..., :color_count], samples[..., color_count:]


def _get_raw_mode(tile: ImageFile._Tile) -> str:
    if tile.codec_name == "ppm" and tile.args == ("RGB", SATURATED_VALUE):
        return "RGB;16B"
    return str(tile.args[0] if isinstance(tile.args, tuple) else tile.args)


def _decode_with_raw_mode(image: ImageFile.ImageFile, raw_mode: str) -> np.ndarray:
    def replace_raw_mode(tile: ImageFile._Tile) -> ImageFile._Tile:
        if tile.codec_name == "ppm":
            return tile._replace(codec_name="raw", args=raw_mode)
        return tile._replace(args=(raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode)

    reopened = Image.open(cast(IO[bytes], image.fp), formats=[str(image.format)])
    reopened.tile = [replace_raw_mode(tile) for tile in reopened.tile]
    return np.asarray(reopened)
