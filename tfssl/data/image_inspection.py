"""Chooses the shape and the preprocessing for a set of images, before they are decoded."""

import itertools
import logging
import os
import statistics
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tfssl.data import high_bit_depth, image_cache, image_io
from tfssl.data.image_decoding import are_paths
from tfssl.data.image_io import DEFAULT_IMAGE_SIZE, MAX_NATIVE_SIDE, ImageFile, ImageShape
from tfssl.data.image_preprocessing import DEFAULT_PREPROCESSING, ImagePreprocessing

_SIZE_SAMPLE_COUNT = 200
_FIRST_HEADER_COUNT = 16
_STREAM_PROBE_COUNT = 100
_PACKED_SHAPE = struct.Struct("<3q")
_SKIPPED_SUFFIXES = (".jpg", ".jpeg", ".txt")  # These files are not opened, which would slow down a cached load.
_MAX_UNUSED_BITS = 3  # With more unused bits, an image keeps at most 16 of the 256 levels.
_log = logging.getLogger(__name__)


def choose_shape(
    items: Any, image_size: int | None, default_size: int = DEFAULT_IMAGE_SIZE, cached: bool = True
) -> ImageShape:
    """Returns the height, width and channel count to decode a training set to.

    Args:
        items: The images, as for `decode_images`.
        image_size: The side of a square shape. If `None`, an array keeps its size, and so do images that all have
            one size of at most `MAX_NATIVE_SIDE`.
        default_size: The side for all other images.
        cached: If false, the disk cache is neither read nor written.

    Returns:
        The shape. It has one channel if all the images are grey, and otherwise three.
    """
    native_size, channel_count = _scan_shapes(items, image_size is None, cached)
    side = image_size or default_size
    return *(native_size or (side, side)), channel_count


def find_native_shape(items: Any, cached: bool = True) -> ImageShape | None:
    """Returns the shape that the images keep if no size is requested, or `None` if they are resized."""
    native_size, channel_count = _scan_shapes(items, True, cached)
    return None if native_size is None else (*native_size, channel_count)


def measure_median_size(items: Any) -> tuple[int, int] | None:
    """Returns the median height and width of a sample of the images, or `None` if none of them is readable."""
    if are_paths(items):
        items = items[:: len(items) // _SIZE_SAMPLE_COUNT + 1]
    shapes = [shape for shape in map(_read_shape, itertools.islice(items, _SIZE_SAMPLE_COUNT)) if shape]
    if not shapes:
        return None
    return statistics.median_low(shape[0] for shape in shapes), statistics.median_low(shape[1] for shape in shapes)


def choose_preprocessing(
    item_lists: Iterable[Any], requested: ImagePreprocessing | None = None, cached: bool = True
) -> ImagePreprocessing:
    """Returns the preprocessing for a data set, with one bit depth for all of its 16-bit files.

    Args:
        item_lists: The items of each split. Texts and arrays are ignored.
        requested: The user's or a run's settings, of which only a `bit_depth` of `None` is replaced.
        cached: If false, the disk cache is neither read nor written.
    """
    preprocessing = requested or DEFAULT_PREPROCESSING
    if preprocessing.bit_depth is not None:
        return preprocessing
    bit_depths = [bit_depth for items in item_lists for bit_depth in _measure_bit_depths(items, cached) if bit_depth]
    if not bit_depths:
        return preprocessing
    max_bit_depth = max(bit_depths)
    median_bit_depth = statistics.median_low(bit_depths)
    if max_bit_depth - median_bit_depth > _MAX_UNUSED_BITS:
        _log.warning(
            "%d of %d 16-bit images use %d bits, so that range is used for all. Most use only %d bits and become "
            "very dark. To clip the brighter ones instead, set `preprocessing.bit_depth=%d`.",
            *(bit_depths.count(max_bit_depth), len(bit_depths), max_bit_depth, median_bit_depth, median_bit_depth),
        )
    return preprocessing.model_copy(update={"bit_depth": max_bit_depth})


def _scan_shapes(items: Any, needs_size: bool, cached: bool) -> tuple[ImageShape | None, int]:
    """Returns the size that the images keep, if any, and their channel count. Reads only the headers that matter."""
    if isinstance(items, np.ndarray) and items.ndim == 4:
        return items.shape[1:3] if needs_size else None, 1 if items.shape[3] == 1 else 3
    native_size = None
    is_resized = not needs_size
    has_color = False
    has_readable_image = False
    for shape in filter(None, _iter_shapes(items, cached)):
        native_size = native_size or shape[:2]
        is_resized = is_resized or shape[:2] != native_size or max(native_size) > MAX_NATIVE_SIDE
        has_color = has_color or shape[2] != 1
        has_readable_image = True
        if is_resized and has_color:
            break
    return None if is_resized else native_size, 1 if has_readable_image and not has_color else 3


def _iter_shapes(items: Any, cached: bool) -> Iterator[ImageShape | None]:
    if not are_paths(items):
        yield from map(_read_shape, items)
        return

    def read_packed_shape(file: Path) -> bytes | None:
        shape = image_io.read_header(file)
        return None if shape is None else _PACKED_SHAPE.pack(*shape)

    # The first headers usually decide that the images are resized, and the others are then never read.
    yield from map(image_io.read_header, items[:_FIRST_HEADER_COUNT])
    for value in image_cache.get_or_compute("reading sizes", items[_FIRST_HEADER_COUNT:], read_packed_shape, cached):
        yield None if value is None else _PACKED_SHAPE.unpack(value)


def _read_shape(item: np.ndarray | ImageFile) -> ImageShape | None:
    return item.shape if isinstance(item, np.ndarray) else image_io.read_header(item)


def _measure_bit_depths(items: Any, cached: bool) -> list[int]:
    """Returns the bit depth of each 16-bit file among `items`, and 0 for some of the other files."""
    if are_paths(items):
        files = [file for file in items if _can_have_16_bit_samples(file)]
        values = image_cache.get_or_compute("measuring bit depth", files, _measure_bit_depth, cached) if files else []
    else:
        # The encoded images of a stream have one data type, so its start shows whether to read all of it.
        probe = itertools.islice(items, _STREAM_PROBE_COUNT)
        if not any(hasattr(item, "getvalue") and _measure_bit_depth(item) not in (None, b"\0") for item in probe):
            return []
        batches = image_cache.map_batches(lambda batch: list(map(_measure_bit_depth, batch)), items, len(items))
        values = list(itertools.chain.from_iterable(batches))
    return [value[0] for value in values if value]


def _can_have_16_bit_samples(file: Path) -> bool:
    if os.fspath(file).lower().endswith(_SKIPPED_SUFFIXES):
        return False
    try:
        with open(file, "rb", buffering=0) as stream:
            return high_bit_depth.can_have_16_bit_samples(stream.read(high_bit_depth.SIGNATURE_LENGTH))
    except OSError, ValueError:
        return False


def _measure_bit_depth(file: ImageFile) -> bytes | None:
    """Returns the bit depth as one byte, which is 0 for an 8-bit file, or `None` for an unreadable file."""
    try:
        with image_io.open_image(file) as image:
            samples = high_bit_depth.read_16_bit_samples(image)
    except image_io.DECODE_ERRORS:
        return None
    return bytes([0 if samples is None else high_bit_depth.measure_bit_depth(samples)])
