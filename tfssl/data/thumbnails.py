"""Small versions of images, for comparing many images without reading their pixels."""

import functools

import numpy as np

THUMBNAIL_SIDE = 16
_CHUNK_VALUES = 200_000  # The float32 copy of a chunk fits in a CPU's level 2 cache.


def get_thumbnail_shape(image_shape: tuple[int, ...]) -> tuple[int, int, int]:
    """Returns the height, width and channel count of an image's thumbnail."""
    return THUMBNAIL_SIDE, THUMBNAIL_SIDE, image_shape[-1]


def downscale_images(images: np.ndarray) -> np.ndarray:
    """Returns uint8 `[image_count, THUMBNAIL_SIDE, THUMBNAIL_SIDE, channels]` area averages of uint8 images."""
    image_count, height, width, channel_count = images.shape
    row_weights = _compute_area_weights(height, 1)
    column_weights = _compute_area_weights(width, channel_count).T
    thumbnails = np.empty((image_count, THUMBNAIL_SIDE, THUMBNAIL_SIDE * channel_count), np.uint8)
    chunk_size = _CHUNK_VALUES // (height * width * channel_count) + 1
    for start in range(0, image_count, chunk_size):
        chunk = images[start : start + chunk_size].reshape(-1, height, width * channel_count).astype(np.float32)
        thumbnails[start : start + chunk_size] = np.rint(row_weights @ chunk @ column_weights)
    return thumbnails.reshape(image_count, *get_thumbnail_shape(images.shape))


@functools.lru_cache(maxsize=16)
def _compute_area_weights(size: int, channel_count: int) -> np.ndarray:
    """Returns the matrix that averages an axis of `size` pixels with interleaved channels to `THUMBNAIL_SIDE`."""
    edges = np.linspace(0, size, THUMBNAIL_SIDE + 1)
    overlaps = np.diff(np.clip(edges[:, None] - np.arange(size), 0, 1), axis=0)
    return np.kron(overlaps * THUMBNAIL_SIDE / size, np.eye(channel_count)).astype(np.float32)
