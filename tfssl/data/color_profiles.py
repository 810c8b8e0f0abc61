"""Converts the colours of an image from its ICC profile to sRGB."""

import functools
import io

import numpy as np
from PIL import Image, ImageCms

_COLOR_SPACE_FIELD = slice(16, 20)
_MODES_BY_COLOR_SPACE = {b"GRAY": "L", b"RGB ": "RGB", b"CMYK": "CMYK"}


def get_color_mode(image: Image.Image) -> str:
    """Returns the Pillow mode of an image's colours without alpha or a palette: `L`, `RGB` or `CMYK`."""
    if image.mode == "CMYK":
        return "CMYK"
    return "L" if Image.getmodebase(image.mode) == "L" else "RGB"


def find_srgb_transform(image: Image.Image) -> ImageCms.ImageCmsTransform | None:
    """Returns the transform from an image's profile to sRGB, or `None` if its colours are to be read as sRGB.

    A profile that is corrupt, or that describes another colour space than the image's, is ignored as in browsers.
    """
    profile = image.info.get("icc_profile")
    mode = get_color_mode(image)
    if not isinstance(profile, bytes) or _MODES_BY_COLOR_SPACE.get(profile[_COLOR_SPACE_FIELD]) != mode:
        return None
    return _build_srgb_transform(profile, mode)


@functools.lru_cache(maxsize=32)
def _build_srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        # Threads share the transform, which LittleCMS allows only without its one-pixel cache.
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except ImageCms.PyCMSError:
        return None
    return None if mode == "RGB" and _is_identity(transform) else transform


def _is_identity(transform: ImageCms.ImageCmsTransform) -> bool:
    """Detects the variants of sRGB, so that a file gives the same pixels with such a profile as without one."""
    colors = (np.indices((16, 16, 16), np.uint8) * 17).reshape(3, 64, 64).transpose(1, 2, 0)
    converted = np.asarray(transform.apply(Image.fromarray(colors)), int)
    return bool(np.abs(converted - colors).max() <= 1)
