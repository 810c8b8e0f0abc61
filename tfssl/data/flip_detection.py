"""Detects classes that are mirror images of each other, such as left and right arrows, or b and d.

Two classes are mirror images if flipping one of them moves its mean features much closer to the other's. Classes that
are merely asymmetric, such as shoes that all point left, do not meet this condition, and a flip preserves their label.
"""

import math
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from tfssl.data import lazy_images

_SIDE = 32
_TOTAL_SAMPLE_SIZE = 400
_SAMPLE_SIZE_RANGE = (10, 60)  # Of one class.
_MIN_IMAGES_PER_CLASS = 3
_MAX_CLASS_COUNT = 200
_OFFSETS = (1, 2, 4)  # In cells of 2x2 pixels.
_MAX_DISTANCE_RATIO = 0.6
_MIN_Z_SCORE = 6.0
_MULTIPLE_TEST_FACTOR = 1.5
_MAX_NULL_SPREAD = 0.25


def is_flip_safe(images: Any, labels: np.ndarray) -> bool:
    """Returns whether a horizontal flip preserves the label, as far as the labelled images show.

    Args:
        images: Pixels in 0..255 of shape `[image_count, height, width, channels]`, as an array or a lazy array.
        labels: Class indices of shape `[image_count]`. Negative labels are ignored.

    Returns:
        False if the mirror images of one class resemble another class. True otherwise, also if there are too few
        labels to tell.
    """
    indices = _sample_indices(np.asarray(labels))
    classes, class_indices = np.unique(np.asarray(labels)[indices], return_inverse=True)
    if len(classes) < 2:
        return True
    pixels = _downscale_images(images[indices])
    membership = np.eye(len(classes), dtype=np.float32)[class_indices].T
    return not any(
        _has_mirrored_classes(compute_features(pixels), compute_features(pixels[:, :, ::-1]), membership)
        for compute_features in (_compute_layout_features, _compute_shape_features)
    )


def _sample_indices(labels: np.ndarray) -> np.ndarray:
    """Returns evenly spaced examples of each class that is large enough."""
    classes, class_sizes = np.unique(labels[labels >= 0], return_counts=True)
    classes = classes[class_sizes >= _MIN_IMAGES_PER_CLASS][:_MAX_CLASS_COUNT]
    limit = np.clip(_TOTAL_SAMPLE_SIZE // max(len(classes), 1), *_SAMPLE_SIZE_RANGE)
    samples = [np.zeros(0, int)]
    for label in classes:
        members = np.flatnonzero(labels == label)
        samples.append(members[np.linspace(0, len(members) - 1, min(limit, len(members))).astype(int)])
    return np.concatenate(samples)


def _downscale_images(images: Any) -> np.ndarray:
    """Returns float32 images of shape `[image_count, 32, 32, channels]`."""
    chunks = images.iter_chunks() if isinstance(images, lazy_images.LazyImageArray) else [images]
    resized = []
    for chunk in chunks:
        for image in np.asarray(chunk, np.uint8):
            pillow_image = Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image[..., :3])
            pixels = np.asarray(pillow_image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))
            resized.append(np.atleast_3d(pixels))
    return np.array(resized, np.float32)


def _pool_cells(maps: np.ndarray) -> np.ndarray:
    """Sums each 2x2 cell of maps of shape `[image_count, height, width, channels]`."""
    return maps[:, ::2, ::2] + maps[:, 1::2, ::2] + maps[:, ::2, 1::2] + maps[:, 1::2, 1::2]


def _compute_layout_features(pixels: np.ndarray) -> np.ndarray:
    """Returns the colours and the edge strength at each position, which show where things are in the image."""
    cells = _pool_cells(pixels)
    colors = cells - cells.mean((1, 2), keepdims=True)
    edges = _pool_cells(_compute_edge_maps(pixels).sum(-1, keepdims=True))
    return np.hstack([_normalize_features(maps.reshape(len(maps), -1)) for maps in (colors, edges)])


def _compute_shape_features(pixels: np.ndarray) -> np.ndarray:
    """Returns how often two edge orientations occur at each offset, which does not depend on position or colour."""
    edges = _compute_edge_maps(pixels)
    cells = _pool_cells(edges - edges.mean((1, 2), keepdims=True))
    image_count, side = cells.shape[:2]
    margin = max(_OFFSETS)
    padded = np.pad(cells, [(0, 0), (0, margin), (margin, margin), (0, 0)])
    anchors = cells.reshape(image_count, side * side, -1).transpose(0, 2, 1)
    offsets = [(0, 0), *((y * size, x * size) for size in _OFFSETS for y, x in ((0, 1), (1, -1), (1, 0), (1, 1)))]
    correlations = [
        anchors @ padded[:, y : y + side, margin + x : margin + x + side].reshape(image_count, side * side, -1)
        for y, x in offsets
    ]
    return _normalize_features(np.stack(correlations, 1).reshape(image_count, -1))


def _compute_edge_maps(pixels: np.ndarray) -> np.ndarray:
    """Returns the squared gradient along four directions, less the part that has no direction."""
    vertical = ndimage.correlate1d(ndimage.correlate1d(pixels, [-1, 0, 1], 1), [1, 2, 1], 2)
    horizontal = ndimage.correlate1d(ndimage.correlate1d(pixels, [-1, 0, 1], 2), [1, 2, 1], 1)
    channel_sum = np.ones(pixels.shape[-1], np.float32)
    axial = (horizontal**2 - vertical**2) @ channel_sum
    diagonal = (2 * horizontal * vertical) @ channel_sum
    return np.stack([axial, diagonal, -axial, -diagonal], -1).clip(min=0)


def _normalize_features(features: np.ndarray) -> np.ndarray:
    return features / np.linalg.norm(features, axis=1, keepdims=True).clip(min=1e-6)


def _has_mirrored_classes(features: np.ndarray, flipped_features: np.ndarray, membership: np.ndarray) -> bool:
    """Tests every pair of classes.

    Args:
        features: Of shape `[image_count, feature_count]`.
        flipped_features: The features of the flipped images.
        membership: The one-hot labels, of shape `[class_count, image_count]`.

    Returns:
        Whether a flip moves a class significantly and substantially closer to another.
    """
    class_sizes = membership.sum(1)
    image_pair_counts = np.outer(class_sizes, class_sizes)

    # A flip changes mirrored classes in opposite directions. Otherwise each image's direction has a random sign.
    directions = _normalize_features(features - flipped_features)
    similarities = directions @ directions.T
    mean_similarities = membership @ similarities @ membership.T / image_pair_counts
    # With very few images the observed spread contains the effect itself, so it is limited to that of natural images.
    spreads = np.sqrt(membership @ similarities**2 @ membership.T / image_pair_counts).clip(1e-3, _MAX_NULL_SPREAD)
    z_scores = -mean_similarities * np.sqrt(image_pair_counts) / spreads
    # The score has an exponential tail, so the correction for multiple tests is logarithmic.
    min_z_score = _MIN_Z_SCORE + _MULTIPLE_TEST_FACTOR * math.log(math.comb(len(class_sizes), 2))

    # These estimates of the squared distances between class means are unbiased: no image is paired with itself.
    sums = membership @ features
    squared_norms = np.vecdot(sums, sums) - membership @ np.vecdot(features, features)
    squared_norms /= class_sizes * (class_sizes - 1)
    norm_sums = np.add.outer(squared_norms, squared_norms)
    distances = norm_sums - 2 * sums @ sums.T / image_pair_counts
    flipped_distances = norm_sums - 2 * (membership @ flipped_features) @ sums.T / image_pair_counts
    return bool(np.any((z_scores > min_z_score) & (flipped_distances < _MAX_DISTANCE_RATIO * distances)))
