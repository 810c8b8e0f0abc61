"""Parses VOC's XML annotations, masks and lists of classes."""

from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from tfssl.data import image_io, table_io
from tfssl.data.image_preprocessing import ImagePreprocessing
from tfssl.voc.layouts import wrap_file_errors
from tfssl.voc.samples import VOID, Color, MaskFormat, Objects

_CORNER_TAGS = ("xmin", "ymin", "xmax", "ymax")
_VOC_VOID_COLOR = (224, 224, 192)
# The EXIF orientations that swap width and height. Only for these does a size reveal an annotation's orientation.
_TRANSPOSES = {
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class ImageGeometry(NamedTuple):
    """The width and height of an upright image, and the EXIF orientation of its file."""

    size: tuple[int, int]
    orientation: int

    def is_stored_size(self, size: tuple[float, ...]) -> bool:
        """Returns whether `size` is that of the file before rotation, and False if it is the upright size.

        Raises:
            ValueError: If it is neither.
        """
        if size == self.size:
            return False
        if size == self.size[::-1] and self.orientation in _TRANSPOSES:
            return True
        hint = " (was its EXIF orientation changed?)" if size == self.size[::-1] else ""
        raise ValueError(
            f"it is for an image of {size[0]:g}x{size[1]:g}, and the image has {self.size[0]}x{self.size[1]}{hint}"
        )


class MaskClasses(NamedTuple):
    """The classes that a data set declares for its masks."""

    path: Path
    names: list[str]
    indices_by_color: dict[Color, int] | None = None


def read_geometry(path: Path, preprocessing: ImagePreprocessing) -> ImageGeometry:
    """Decodes an image, which verifies it, and returns its geometry."""
    with wrap_file_errors(path), image_io.open_image(path) as image:
        size = image_io.normalize_image(image, preprocessing).size
        return ImageGeometry(size, image_io.read_orientation(image, preprocessing.orientation == "exif_or_xmp"))


def read_objects(path: Path, geometry: ImageGeometry) -> Objects:
    """Returns the objects of an XML annotation, with class names as labels."""
    with wrap_file_errors(path):
        annotation = ElementTree.parse(path).getroot()
        if annotation.tag != "annotation":
            raise ValueError(f"it starts with <{annotation.tag}>, not <annotation>")
        stated_size = tuple(float(annotation.findtext(f"size/{side}") or 0) for side in ("width", "height"))
        is_stored_orientation = all(stated_size) and geometry.is_stored_size(stated_size)
        size = geometry.size[::-1] if is_stored_orientation else geometry.size
        elements = annotation.findall("object")
        corners = [_parse_box(element, number, size) for number, element in enumerate(elements, 1)]
    boxes = (np.reshape(corners, (-1, 4)) / np.tile(size, 2)).clip(0, 1)
    return Objects(
        _rotate_boxes(boxes, geometry.orientation) if is_stored_orientation else boxes,
        np.array([_get_text(element, "name") for element in elements]),
        np.array([_get_text(element, "difficult").lower() in ("1", "true") for element in elements], bool),
    )


def read_mask_format(path: Path, geometry: ImageGeometry, classes: MaskClasses | None) -> MaskFormat:
    """Validates the mode and size of a mask, and returns how to convert it."""
    indices_by_color = classes.indices_by_color if classes else None
    with wrap_file_errors(path), image_io.open_image(path) as mask:
        if mask.mode not in ("P", "L", "1") and not (indices_by_color and mask.mode in ("RGB", "RGBA")):
            raise ValueError("a mask must be a palette or grey PNG of class indices, or RGB with a labelmap.txt")
        transpose = _TRANSPOSES[geometry.orientation] if geometry.is_stored_size(mask.size) else None
    return MaskFormat(indices_by_color, transpose)


def read_mask_classes(root: Path) -> MaskClasses | None:
    """Reads CVAT's labelmap.txt, Roboflow's _classes.csv or class_names.txt, which takes precedence for names."""
    classes = None
    if (path := root / "labelmap.txt").exists():
        with wrap_file_errors(path):
            classes = _parse_label_map(path)
    elif (path := root / "train" / "_classes.csv").exists():
        columns = table_io.read_table(path).columns
        with wrap_file_errors(path):
            names = dict(zip(map(int, columns[0].cells), columns[1].cells, strict=True))
            classes = MaskClasses(path, [names[index] for index in range(len(names))])
    if (path := root / "class_names.txt").exists():
        with wrap_file_errors(path):
            listed_names = [name.strip() for name in path.read_text("utf-8-sig").strip().splitlines()]
        classes = MaskClasses(path, listed_names, classes.indices_by_color if classes else None)
    return classes


def _parse_label_map(path: Path) -> MaskClasses:
    """Parses lines of the form `name:red,green,blue:parts:actions`. The background becomes class 0."""
    colors: dict[str, Color] = {}
    for line in map(str.strip, path.read_text("utf-8-sig").splitlines()):
        if line and not line.startswith("#"):
            name, color, *_ = line.rsplit(":", 3)
            colors[name.strip()] = tuple(map(int, color.split(",")))
    if len(set(colors.values())) < len(colors) or len(colors) >= VOID:
        raise ValueError(f"it must have fewer than {VOID} classes, each with a distinct colour")
    if "background" not in colors and (0, 0, 0) not in colors.values():
        colors["background"] = (0, 0, 0)
    names = sorted(colors, key=lambda name: name != "background")
    indices_by_color = {_VOC_VOID_COLOR: VOID} | {colors[name]: index for index, name in enumerate(names)}
    return MaskClasses(path, names, indices_by_color)


def _parse_box(element: ElementTree.Element, number: int, size: tuple[int, ...]) -> list[float]:
    """Returns the box's edges. VOC counts pixels from 1, and a box includes both of its corner pixels."""
    corners = [_get_text(element, f"bndbox/{tag}") for tag in _CORNER_TAGS]
    if not _get_text(element, "name") or not all(corners):
        raise ValueError(f"object {number} lacks its name or a corner of its box")
    left, top, right, bottom = map(float, corners)
    if not (max(left, 1) <= right and max(top, 1) <= bottom and left <= size[0] and top <= size[1]):
        raise ValueError(f"the box of object {number} ({', '.join(corners)}) is reversed or outside the image")
    return [left - 1, top - 1, right, bottom]


def _rotate_boxes(boxes: np.ndarray, orientation: int) -> np.ndarray:
    """Converts fractional boxes from the stored orientation (5 to 8) to the upright image."""
    top, left, bottom, right = boxes.T
    if orientation in (6, 7):
        left, right = 1 - right, 1 - left
    if orientation in (7, 8):
        top, bottom = 1 - bottom, 1 - top
    return np.stack([left, top, right, bottom], 1)


def _get_text(element: ElementTree.Element, tag: str) -> str:
    return (element.findtext(tag) or "").strip()
