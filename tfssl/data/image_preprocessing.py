"""The settings that determine how an image file becomes a model's input."""

from typing import Annotated, Any, Literal

import pydantic

from tfssl.settings import Settings

BIT_DEPTHS = (8, 10, 12, 14, 16)
SATURATED_VALUE = 65535  # Masks and "no data" markers use it at every bit depth, so it does not determine the depth.
BACKGROUND_VALUE = 255  # Transparent pixels are composited on white.
PADDING_VALUE = 128
JPEG_DOWNSCALE_RATIOS = (2, 4, 8)


class ImagePreprocessing(Settings):
    """How a model's images are decoded and resized. It is stored with a run and in every export.

    Attributes:
        fit: How an image gets the model's aspect ratio. `stretch` resizes each axis separately, `pad` keeps the
            aspect ratio and adds grey borders, and `crop` discards the borders around the centre.
        bit_depth: The number of significant bits in a file with 16-bit samples. `load_data` replaces `None` by the
            smallest of 8, 10, 12, 14 and 16 that contains every value of the data set. It stays `None` if the data
            set has no such file, and each 16-bit file is then measured separately.
        apply_icc_profile: Whether colours are converted from an embedded ICC profile to sRGB.
        orientation: The metadata that can rotate or mirror an image.
    """

    fit: Literal["stretch", "pad", "crop"] = "stretch"
    bit_depth: Annotated[int, pydantic.Field(ge=8, le=16)] | None = None
    apply_icc_profile: bool = True
    orientation: Literal["exif", "exif_or_xmp"] = "exif"


DEFAULT_PREPROCESSING = ImagePreprocessing()
# Runs and SavedModels that do not store their preprocessing were trained with these settings.
FORMAT_1_PREPROCESSING = ImagePreprocessing(
    fit="crop", bit_depth=16, apply_icc_profile=False, orientation="exif_or_xmp"
)
FORMAT_1_TRANSFER_PREPROCESSING = FORMAT_1_PREPROCESSING.model_copy(update={"fit": "stretch"})


def can_downscale_jpeg(width: Any, height: Any, ratio: Any, target_side: Any) -> Any:
    """Returns whether to decode a JPEG at `1 / ratio` of its size. The arguments can be tensors.

    This is the case if it shifts the content by at most one pixel, and leaves 1.5 times `target_side` on each axis.
    """
    min_side = 3 * target_side * ratio // 2
    return (-width % ratio <= 1) & (-height % ratio <= 1) & (width >= min_side) & (height >= min_side)
