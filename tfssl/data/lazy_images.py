"""Arrays of images that stay on disk until they are read, so that memory does not grow with their number."""

import math
import tempfile
import threading
import weakref
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from tfssl.data import disk_cache, thumbnails

IN_MEMORY_BYTES = 50_000_000  # A set of images up to this size is a NumPy array.
_CHUNK_BYTES = 20_000_000


class ImageStore(Protocol):
    """A sequence of uint8 images of one shape, which several threads can read."""

    @property
    def is_cached(self) -> bool:
        """Whether values that are derived from these images belong in the disk cache."""

    def __len__(self) -> int: ...

    def read_images(self, indices: np.ndarray) -> np.ndarray:
        """Returns the images at `indices`."""

    def read_thumbnails(self, indices: np.ndarray) -> np.ndarray:
        """Returns the result of `thumbnails.downscale_images` for the images at `indices`."""


@dataclass(frozen=True, eq=False)
class LazyImageArray:
    """A read-only uint8 array of images. Indexing with a slice, mask or index array reads no pixels.

    `np.asarray` reads all the images, and an integer index reads one.

    Attributes:
        stores: The sources of the pixels.
        indices: The index of each image in the concatenation of `stores`.
        fingerprints: The result of `compute_fingerprints`.
        image_shape: The height, width and channel count.
    """

    stores: tuple[ImageStore, ...]
    indices: np.ndarray
    fingerprints: np.ndarray
    image_shape: tuple[int, ...]
    dtype = np.dtype(np.uint8)
    ndim = 4

    @classmethod
    def from_store(cls, store: ImageStore, fingerprints: np.ndarray, image_shape: tuple[int, ...]) -> LazyImageArray:
        return cls((store,), np.arange(len(store)), fingerprints, image_shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.image_shape

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, selection: Any) -> Any:
        if isinstance(selection, int | np.integer):
            return np.asarray(self[[selection]])[0]
        return replace(self, indices=self.indices[selection], fingerprints=self.fingerprints[selection])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        images = np.empty(self.shape, np.uint8)
        for store, positions, indices in self._iter_store_chunks():
            images[positions] = store.read_images(indices)
        return np.asarray(images, dtype)

    def iter_chunks(self) -> Iterator[np.ndarray]:
        """Yields all the images as consecutive arrays of bounded size."""
        chunk_size = _get_chunk_size(self.image_shape)
        return (np.asarray(self[start : start + chunk_size]) for start in range(0, len(self), chunk_size))

    def read_thumbnails(self) -> np.ndarray:
        result = np.empty((len(self), *thumbnails.get_thumbnail_shape(self.image_shape)), np.uint8)
        for store, positions, indices in self._iter_store_chunks():
            result[positions] = store.read_thumbnails(indices)
        return result

    def _iter_store_chunks(self) -> Iterator[tuple[ImageStore, np.ndarray, np.ndarray]]:
        """Yields a store, the positions of some of its images in this array, and their indices in the store."""
        chunk_size = _get_chunk_size(self.image_shape)
        offset = 0
        for store in self.stores:
            store_positions = np.flatnonzero((self.indices >= offset) & (self.indices < offset + len(store)))
            for start in range(0, len(store_positions), chunk_size):
                positions = store_positions[start : start + chunk_size]
                yield store, positions, self.indices[positions] - offset
            offset += len(store)


class _MemoryStore:
    """An array, as a part of a concatenation with lazy arrays."""

    is_cached = False

    def __init__(self, images: np.ndarray) -> None:
        self._images = images

    def __len__(self) -> int:
        return len(self._images)

    def read_images(self, indices: np.ndarray) -> np.ndarray:
        return self._images[indices]

    def read_thumbnails(self, indices: np.ndarray) -> np.ndarray:
        return thumbnails.downscale_images(self._images[indices])


class _TemporaryFileStore:
    """Images that cannot be decoded again, in an unnamed file that is never evicted and ends with the process."""

    is_cached = False

    def __init__(self, image_shape: tuple[int, ...]) -> None:
        self._image_shape = image_shape
        self._image_count = 0
        self._lock = threading.Lock()
        with disk_cache.use_cache_directory() as directory:
            self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115 (the finalizer closes it)
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._image_count

    def append_images(self, images: np.ndarray) -> None:
        with disk_cache.use_cache_directory():
            self._file.write(images.tobytes())
            self._file.flush()
        self._image_count += len(images)

    def read_images(self, indices: np.ndarray) -> np.ndarray:
        images = np.empty((len(indices), *self._image_shape), np.uint8)
        with self._lock:
            for image, index in zip(images, indices.tolist(), strict=True):
                self._file.seek(index * image.nbytes)
                self._file.readinto(image)
        return images

    def read_thumbnails(self, indices: np.ndarray) -> np.ndarray:
        return thumbnails.downscale_images(self.read_images(indices))


def fits_in_memory(shape: Sequence[int]) -> bool:
    """Returns whether a set of uint8 images of this shape is small enough to be a NumPy array."""
    return math.prod(shape) <= IN_MEMORY_BYTES


def collect_images(batches: Iterable[np.ndarray], shape: tuple[int, ...]) -> Any:
    """Concatenates batches of images to an array of `shape`, which is lazy unless it fits in memory."""
    if fits_in_memory(shape):
        return np.concatenate([np.empty((0, *shape[1:]), np.uint8), *batches])
    store = _TemporaryFileStore(shape[1:])
    fingerprints = []
    for batch in batches:
        store.append_images(batch)
        fingerprints.append(compute_fingerprints(batch))
    return LazyImageArray.from_store(store, np.concatenate(fingerprints), shape[1:])


def materialize_if_small(inputs: Any) -> Any:
    """Reads a lazy array that fits in memory. Returns any other input unchanged."""
    if isinstance(inputs, LazyImageArray) and fits_in_memory(inputs.shape):
        return np.asarray(inputs)
    return inputs


def concatenate_inputs(arrays: Sequence[Any]) -> Any:
    """Concatenates NumPy arrays and lazy arrays. The result is lazy if any of them is."""
    if not any(isinstance(array, LazyImageArray) for array in arrays):
        return np.concatenate(arrays)
    stores: list[ImageStore] = []
    indices = []
    fingerprints = []
    for array in arrays:
        if not isinstance(array, LazyImageArray):
            array = LazyImageArray.from_store(_MemoryStore(array), compute_fingerprints(array), array.shape[1:])
        indices.append(array.indices + sum(len(store) for store in stores))
        fingerprints.append(array.fingerprints)
        stores += array.stores
    return LazyImageArray(tuple(stores), np.concatenate(indices), np.concatenate(fingerprints), arrays[0].shape[1:])


def compute_fingerprints(inputs: Any) -> np.ndarray:
    """Returns an int64 hash of each image's pixels or of each text. For a lazy array this reads no pixels."""
    if isinstance(inputs, LazyImageArray):
        return inputs.fingerprints
    contents = (item.encode() if isinstance(item, str) else item.tobytes() for item in inputs)
    return np.array([disk_cache.compute_fingerprint(content) for content in contents], np.int64)


def compute_thumbnails(images: Any) -> np.ndarray:
    """Returns uint8 `[image_count, 16, 16, channels]` area averages. For images from files this reads no pixels."""
    if isinstance(images, LazyImageArray):
        return images.read_thumbnails()
    return thumbnails.downscale_images(images)


def is_cached(inputs: Any) -> bool:
    """Returns whether some of the inputs are image files that use the disk cache."""
    return isinstance(inputs, LazyImageArray) and any(store.is_cached for store in inputs.stores)


def save_test_set(path: Path, images: Any, labels: np.ndarray) -> None:
    """Writes an `.npz` file with `x_test` and `y_test`, one chunk of images at a time."""
    with zipfile.ZipFile(path, "w") as archive:
        with archive.open("x_test.npy", "w", force_zip64=True) as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": images.shape})
            for chunk in images.iter_chunks() if isinstance(images, LazyImageArray) else [images]:
                file.write(chunk.tobytes())
        with archive.open("y_test.npy", "w") as file:
            np.save(file, labels)


def load_test_set(path: Path) -> tuple[Any, np.ndarray]:
    """Returns the images and labels that `save_test_set` wrote. The images are lazy unless they fit in memory."""
    with np.load(path, allow_pickle=False) as arrays, arrays.zip.open("x_test.npy") as file:
        np.lib.format.read_magic(file)
        shape = np.lib.format.read_array_header_1_0(file)[0]
        chunk_bytes = _get_chunk_size(shape[1:]) * math.prod(shape[1:])
        contents = iter(lambda: file.read(chunk_bytes), b"")
        chunks = (np.frombuffer(content, np.uint8).reshape(-1, *shape[1:]) for content in contents)
        return collect_images(chunks, shape), arrays["y_test"]


def _get_chunk_size(image_shape: Sequence[int]) -> int:
    return _CHUNK_BYTES // math.prod(image_shape) + 1
