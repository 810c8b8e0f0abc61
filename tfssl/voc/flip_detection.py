"""Detects annotated classes that a horizontal flip turns into one another, such as left and right arrows."""

import collections
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from tfssl.data import flip_detection
from tfssl.voc.samples import VOID, AnnotatedImage

_MAX_IMAGE_COUNT = 400
_MAX_REGIONS_PER_CLASS = 3  # In one image.
_SIDE = 192
_VIEW_SIZE = (32, 32)


def is_flip_safe(samples: Sequence[AnnotatedImage]) -> bool:
    """Returns whether mirroring preserves the labels, judging by the appearance and the position of each region."""
    views: dict[str, list[np.ndarray]] = collections.defaultdict(list)
    labels = []
    for sample in samples[:: len(samples) // _MAX_IMAGE_COUNT + 1]:
        pixels = sample.load_pixels((_SIDE, _SIDE, 3))
        for label, region in _iter_regions(sample):
            silhouette = Image.fromarray(region).convert("L")
            bounds = silhouette.getbbox()
            if bounds:
                views["appearance"].append(np.asarray(Image.fromarray(pixels).crop(bounds).resize(_VIEW_SIZE)))
                views["position"].append(np.asarray(silhouette.resize(_VIEW_SIZE))[..., None])
                labels.append(label)
    return all(flip_detection.is_flip_safe(np.stack(images), np.array(labels)) for images in views.values())


def _iter_regions(sample: AnnotatedImage) -> Iterator[tuple[int, np.ndarray]]:
    """Yields the class index and a boolean mask of each box, or of each foreground class of a segmentation mask."""
    if sample.mask:
        mask = np.asarray(sample.load_mask().resize((_SIDE, _SIDE), Image.Resampling.NEAREST))
        for label in np.setdiff1d(mask, [0, VOID]):
            yield int(label), mask == label
    for label in np.unique(sample.objects.labels):
        boxes = sample.objects.boxes[sample.objects.labels == label][:_MAX_REGIONS_PER_CLASS]
        for left, top, right, bottom in np.round(boxes * _SIDE).astype(int):
            region = np.zeros((_SIDE, _SIDE), bool)
            region[top:bottom, left:right] = True
            yield int(label), region
