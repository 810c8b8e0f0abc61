"""An image with its objects or its mask."""

import io
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from PIL import Image

from tfssl.data import image_io
from tfssl.data.examples import Shape
from tfssl.data.image_preprocessing import DEFAULT_PREPROCESSING, ImagePreprocessing

VOID = 255  # The value of a mask pixel that is excluded from the loss and the metrics.
_MAX_ZOOM = 1.25

type Color = tuple[int, ...]


class Objects(NamedTuple):
    """The objects of one image.

    Attributes:
        boxes: Left, top, right and bottom as fractions of the upright image, of shape `[object_count, 4]`.
        labels: Class indices of shape `[object_count]`.
        difficult: A boolean mask of the objects that are neither trained nor evaluated on.
    """

    boxes: np.ndarray
    labels: np.ndarray
    difficult: np.ndarray

    def take(self, indices: np.ndarray) -> Objects:
        """Returns the objects that `indices` or a boolean mask selects."""
        return Objects(*(column[indices] for column in self))


class MaskFormat(NamedTuple):
    """How a mask file is converted to upright class indices.

    Attributes:
        class_indices_by_color: The class of each colour of an RGB mask.
        transpose: The operation that makes the mask upright, if it is in the image's stored orientation.
    """

    class_indices_by_color: dict[Color, int] | None = None
    transpose: Image.Transpose | None = None


class AnnotatedImage(NamedTuple):
    """An image file, or its bytes, with the labels of one task."""

    id: str
    image: Path | bytes
    objects: Objects
    mask: Path | None = None
    mask_format: MaskFormat = MaskFormat()
    preprocessing: ImagePreprocessing = DEFAULT_PREPROCESSING

    def load_pixels(self, shape: Shape) -> np.ndarray:
        """Returns the upright uint8 image, stretched to `shape`."""
        with self._open_image() as image:
            return image_io.resize_image(image_io.normalize_image(image, self.preprocessing), shape)

    def read_size(self) -> tuple[int, int]:
        """Returns the width and height of the upright image."""
        with self._open_image() as image:
            return image_io.normalize_image(image, self.preprocessing).size

    def load_mask(self) -> Image.Image:
        """Returns the upright mask, whose values are class indices.

        Raises:
            ValueError: If an RGB mask contains a colour that has no class.
        """
        assert self.mask is not None
        with image_io.open_image(self.mask) as file:
            if file.mode in ("RGB", "RGBA"):
                class_indices = _convert_colors(file, self.mask_format.class_indices_by_color or {})
            else:
                class_indices = np.asarray(file, np.uint8)
        mask = Image.fromarray(class_indices)
        return mask if self.mask_format.transpose is None else mask.transpose(self.mask_format.transpose)

    def load_augmented(
        self, shape: Shape, rng: np.random.Generator, flip: bool = True
    ) -> tuple[np.ndarray, Objects, np.ndarray | None]:
        """Returns a randomly zoomed and shifted image, with the objects whose centre is visible, and its mask.

        Args:
            shape: The height, width and channel count of the result.
            rng: The random generator. It advances by the same amount for either value of `flip`.
            flip: Whether to mirror half of the images horizontally.
        """
        extent = np.full(2, _MAX_ZOOM ** rng.uniform(-1, 1))
        origin = rng.random(2) * (1 - extent)
        is_mirrored = rng.random() < 0.5
        if flip and is_mirrored:
            origin[0] += extent[0]
            extent[0] = -extent[0]

        def crop_window(image: Image.Image, resampling: Image.Resampling, fill: int | str) -> np.ndarray:
            window = tuple(np.concatenate([origin, origin + extent]) * np.tile(image.size, 2))
            size = (shape[1], shape[0])
            return np.asarray(image.transform(size, Image.Transform.EXTENT, window, resampling, fillcolor=fill))

        pixels = crop_window(Image.fromarray(self.load_pixels(shape).squeeze()), Image.Resampling.BILINEAR, "grey")
        corners = np.sort((self.objects.boxes.reshape(-1, 2, 2) - origin) / extent, axis=1)
        is_visible = (np.abs(corners.mean(1) - 0.5) < 0.5).all(1)
        objects = self.objects._replace(boxes=corners.clip(0, 1).reshape(-1, 4)).take(is_visible)
        mask = crop_window(self.load_mask(), Image.Resampling.NEAREST, VOID) if self.mask else None
        return pixels.reshape(shape), objects, mask

    def _open_image(self) -> Image.Image:
        return image_io.open_image(io.BytesIO(self.image) if isinstance(self.image, bytes) else self.image)


def _convert_colors(mask: Image.Image, class_indices_by_color: dict[Color, int]) -> np.ndarray:
    weights = np.array([1 << 16, 1 << 8, 1], np.int32)
    packed_colors = np.asarray(mask)[..., :3] @ weights
    class_indices = np.zeros(packed_colors.shape, np.uint8)
    color_counts = cast(list[tuple[int, Color]], mask.convert("RGB").getcolors(mask.width * mask.height))
    for _, color in color_counts:
        if color not in class_indices_by_color:
            raise ValueError(f"its colour {color} is not in labelmap.txt")
        class_indices[packed_colors == np.dot(color, weights)] = class_indices_by_color[color]
    return class_indices
