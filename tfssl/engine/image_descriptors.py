"""Image features that need neither training nor a download: histograms of gradients and of colours."""

from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from tfssl.backbones import inference

IMAGE_SIZE = 64  # The default side at which image files are decoded for these features.
_GRID_SIZE = 4
_ORIENTATION_COUNT = 9
_LEVELS_PER_CHANNEL = 4


def compute_descriptors(images: Any) -> np.ndarray:
    """Returns float32 features of shape `[image_count, feature_count]` for uint8 images.

    They join a histogram of oriented gradients (Dalal and Triggs, 2005) on a 4x4 grid with a colour histogram. Each is
    normalised as a Hellinger kernel requires.
    """
    return inference.apply_in_batches(_describe_batch, images)


def _describe_batch(images: np.ndarray) -> np.ndarray:
    histograms = (_compute_gradient_histogram(images), _compute_color_histogram(images))
    return np.hstack([normalize(np.sqrt(histogram)) for histogram in histograms]).astype(np.float32)


def _compute_gradient_histogram(images: np.ndarray) -> np.ndarray:
    gray = np.pad(images.mean(-1, dtype=np.float32), [(0, 0), (1, 1), (1, 1)], mode="edge")
    vertical = gray[:, 2:, 1:-1] - gray[:, :-2, 1:-1]
    horizontal = gray[:, 1:-1, 2:] - gray[:, 1:-1, :-2]
    orientations = np.round(np.arctan2(vertical, horizontal) / np.pi * _ORIENTATION_COUNT).astype(int)
    height, width = images.shape[1:3]
    cells = (np.arange(height) * _GRID_SIZE // height)[:, None] * _GRID_SIZE + np.arange(width) * _GRID_SIZE // width
    bins = cells * _ORIENTATION_COUNT + orientations % _ORIENTATION_COUNT
    return _count_per_image(bins, _GRID_SIZE**2 * _ORIENTATION_COUNT, np.hypot(vertical, horizontal).ravel())


def _compute_color_histogram(images: np.ndarray) -> np.ndarray:
    channel_count = images.shape[-1]
    bins = images // (256 // _LEVELS_PER_CHANNEL) @ _LEVELS_PER_CHANNEL ** np.arange(channel_count)
    return _count_per_image(bins, _LEVELS_PER_CHANNEL**channel_count)


def _count_per_image(bins: np.ndarray, bin_count: int, weights: np.ndarray | None = None) -> np.ndarray:
    offsets = bin_count * np.arange(len(bins))[:, None, None]
    return np.bincount((bins + offsets).ravel(), weights, len(bins) * bin_count).reshape(len(bins), bin_count)
