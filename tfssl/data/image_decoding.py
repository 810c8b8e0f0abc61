"""Decodes a set of images in parallel: files through the disk cache, and arrays and streams directly."""

import functools
import io
import itertools
import logging
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import UnidentifiedImageError

from tfssl.data import image_cache, image_io, lazy_images, thumbnails
from tfssl.data.disk_cache import compute_fingerprint
from tfssl.data.image_io import ContentLoss, ImageShape
from tfssl.data.image_preprocessing import ImagePreprocessing
from tfssl.errors import UserError

# Training from scratch samples every image many times. Larger images are for a pretrained encoder, which may read
# only some of them, so their pixels enter the cache when they are first read.
_MAX_EAGERLY_CACHED_PIXELS = 128 * 128
_DIGEST_BLOCK_BYTES = 1 << 18
_MAX_PRELOADED_BYTES = 1 << 24
_STATUS_FIELDS = [("is_usable", "?"), ("content_loss", "u1"), ("digest", "<i8")]
_CONTENT_LOSS_MESSAGES = {
    ContentLoss.OTHER_PAGES: "%d TIFF files have several pages, starting with %s. Only the first page is read.",
    ContentLoss.CLIPPED_SAMPLES: (
        "%d images have values that are negative or exceed `preprocessing.bit_depth`, starting with %s. "
        "Those values are clipped."
    ),
}
_log = logging.getLogger(__name__)


class DecodedImages(NamedTuple):
    """The result of `decode_images`.

    Attributes:
        images: A uint8 NumPy array or `LazyImageArray`. An unreadable file has a black image.
        is_usable: Whether each image could be read.
        digests: An int64 hash of each file's bytes or array's original pixels, which is independent of the shape and
            the preprocessing. Splits depend on it, so it must not change.
    """

    images: Any
    is_usable: np.ndarray
    digests: np.ndarray


def decode_images(
    items: Any, shape: ImageShape, preprocessing: ImagePreprocessing, cached: bool = True
) -> DecodedImages:
    """Decodes images to one shape, and logs a warning for each unreadable file.

    Args:
        items: A uint8 array of images, a sequence of paths, or a sized iterable of uint8 `[height, width, channels]`
            arrays or of `io.BytesIO` files.
        shape: The height, width and channel count of the result.
        preprocessing: The rules for decoding and resizing.
        cached: If false, the disk cache is neither read nor written, and a lazy result decodes on every read.
    """
    if isinstance(items, np.ndarray) and items.shape[1:] == shape:
        return DecodedImages(items, np.ones(len(items), bool), lazy_images.compute_fingerprints(items))
    if are_paths(items) and (cached or not lazy_images.fits_in_memory((len(items), *shape))):
        store = _FileStore(items, shape, preprocessing, cached)
        statuses = store.records
        images = lazy_images.LazyImageArray.from_store(store, statuses["fingerprint"].copy(), shape)
    else:
        images, statuses = _decode_without_cache(items, shape, preprocessing)
    _log_content_loss(items, statuses["content_loss"])
    return DecodedImages(images, statuses["is_usable"].copy(), statuses["digest"].copy())


def are_paths(items: Any) -> bool:
    """Returns whether `items` is a non-empty sequence of paths."""
    return isinstance(items, Sequence) and len(items) > 0 and isinstance(items[0], Path)


class _FileStore:
    """Image files whose pixels are read from the disk cache, or decoded again if the cache lacks them.

    Attributes:
        records: The status, fingerprint and thumbnail of each file, as a structured array.
    """

    def __init__(
        self, files: Sequence[Path], shape: ImageShape, preprocessing: ImagePreprocessing, cached: bool
    ) -> None:
        self.is_cached = cached
        self._files = files
        self._shape = shape
        self._preprocessing = preprocessing
        thumbnail_field = ("thumbnail", "u1", thumbnails.get_thumbnail_shape(shape))
        self.records = np.zeros(len(files), [*_STATUS_FIELDS, ("fingerprint", "<i8"), thumbnail_field])
        if cached:
            self._load_records()
        else:
            for index, _, record in self._iter_decoded(range(len(files))):
                self.records[index] = record

    def __len__(self) -> int:
        return len(self._files)

    def read_images(self, indices: np.ndarray) -> np.ndarray:
        fingerprints = self.records["fingerprint"][indices].tolist()
        usable_positions = np.flatnonzero(self.records["is_usable"][indices]).tolist()
        contents = image_cache.CACHE.read_values(fingerprints) if self.is_cached else {}
        missing = {fingerprints[i]: int(indices[i]) for i in usable_positions if fingerprints[i] not in contents}
        if missing:
            contents |= self._decode_again(list(missing.values()))
        images = np.zeros((len(indices), *self._shape), np.uint8)
        for position in usable_positions:
            images[position] = np.frombuffer(contents[fingerprints[position]], np.uint8).reshape(self._shape)
        return images

    def read_thumbnails(self, indices: np.ndarray) -> np.ndarray:
        return self.records["thumbnail"][indices]

    def _load_records(self) -> None:
        """Reads the records from the cache, and decodes the files that are new, changed or were unreadable."""
        keys = image_cache.compute_file_keys(f"{self._shape} {self._preprocessing.model_dump_json()}", self._files)
        record_bytes = self.records.view(f"V{self.records.itemsize}")
        for indices in itertools.batched(range(len(self)), 16 * image_cache.FILES_PER_TRANSACTION, strict=False):
            values = image_cache.CACHE.read_values(keys[index] for index in indices)
            for index in indices:
                if keys[index] in values:
                    record_bytes[index] = values[keys[index]]

        has_small_images = self._shape[0] * self._shape[1] <= _MAX_EAGERLY_CACHED_PIXELS
        caches_pixels = has_small_images or lazy_images.fits_in_memory((len(self), *self._shape))
        results = self._iter_decoded(np.flatnonzero(~self.records["is_usable"]).tolist())
        for transaction in itertools.batched(results, image_cache.FILES_PER_TRANSACTION, strict=False):
            record_entries = []
            pixel_entries = []
            for index, image, record in transaction:
                self.records[index] = record
                if record["is_usable"]:
                    record_entries.append((keys[index], record.tobytes()))
                    if caches_pixels:
                        pixel_entries.append((record["fingerprint"], image.tobytes()))
            image_cache.CACHE.write_values(pixel_entries + record_entries)

    def _decode_again(self, indices: Sequence[int]) -> dict[int, bytes]:
        contents = {}
        for index, image, record in self._iter_decoded(indices, show_progress=False):
            if record["fingerprint"] != self.records["fingerprint"][index]:
                raise UserError(f"{self._files[index]} was changed or removed while in use. Repeat the command.")
            contents[int(record["fingerprint"])] = image.tobytes()
        if self.is_cached:
            image_cache.CACHE.write_values(contents.items())
        return contents

    def _iter_decoded(
        self, indices: Sequence[int], show_progress: bool = True
    ) -> Iterable[tuple[int, np.ndarray, np.void]]:
        """Yields the index, the image and the record of each of the files at `indices`."""
        results = itertools.chain.from_iterable(image_cache.map_batches(self._decode_files, indices, len(indices)))
        return image_cache.track_progress(_get_progress_title(self._shape), len(indices), results, not show_progress)

    def _decode_files(self, indices: Sequence[int]) -> Iterable[tuple[int, np.ndarray, np.void]]:
        images, statuses = _decode_batch([self._files[index] for index in indices], self._shape, self._preprocessing)
        records = np.zeros(len(indices), self.records.dtype)
        for name, _ in _STATUS_FIELDS:
            records[name] = statuses[name]
        records["fingerprint"] = np.where(statuses["is_usable"], lazy_images.compute_fingerprints(images), 0)
        records["thumbnail"] = thumbnails.downscale_images(images)
        return zip(indices, images, records, strict=True)


def _decode_without_cache(items: Any, shape: ImageShape, preprocessing: ImagePreprocessing) -> tuple[Any, np.ndarray]:
    """Returns the images, which are in a temporary file unless they fit in memory, and their statuses."""
    result_shape = (len(items), *shape)
    status_batches = [np.empty(0, _STATUS_FIELDS)]

    def iter_image_batches() -> Iterator[np.ndarray]:
        decode = functools.partial(_decode_batch, shape=shape, preprocessing=preprocessing)
        is_small = lazy_images.fits_in_memory(result_shape)  # A caller that decodes in chunks has its own bar.
        with image_cache.track_progress(_get_progress_title(shape), len(items), disable=is_small) as progress_bar:
            for image_batch, status_batch in image_cache.map_batches(decode, items, len(items)):
                status_batches.append(status_batch)
                progress_bar.update(len(image_batch))
                yield image_batch

    images = lazy_images.collect_images(iter_image_batches(), result_shape)
    return images, np.concatenate(status_batches)


def _get_progress_title(shape: ImageShape) -> str:
    return "decoding at {}x{}x{}".format(*shape)


def _decode_batch(
    items: Sequence[Any], shape: ImageShape, preprocessing: ImagePreprocessing
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the images, and a structured array with the `_STATUS_FIELDS` of each."""
    images = np.zeros((len(items), *shape), np.uint8)
    statuses = np.zeros(len(items), _STATUS_FIELDS)
    for index, item in enumerate(items):
        if isinstance(item, np.ndarray):
            images[index] = image_io.preprocess_array(item, shape, preprocessing)
            statuses[index] = (True, ContentLoss.NONE, compute_fingerprint(item.tobytes()))
            continue
        try:
            with _open_item(item) as file:
                images[index], content_loss = image_io.preprocess_file(file, shape, preprocessing)
                statuses[index] = (True, content_loss, _compute_digest(file))
        except image_io.DECODE_ERRORS as error:
            _log.warning("Skipped %s: %s", item if isinstance(item, Path) else "an image", _describe_error(error))
    return images, statuses


def _open_item(item: Path | io.BytesIO) -> IO[bytes]:
    if not isinstance(item, Path):
        return io.BytesIO(item.getvalue())
    # Pillow parses a file with many small reads, and threads compete for the interpreter lock after each of them.
    return io.BytesIO(item.read_bytes()) if 0 < item.stat().st_size <= _MAX_PRELOADED_BYTES else item.open("rb")


def _compute_digest(file: IO[bytes]) -> int:
    """Returns the CRC-32 of a file, with its size in the higher bits."""
    file.seek(0)
    checksum = 0
    for block in iter(functools.partial(file.read, _DIGEST_BLOCK_BYTES), b""):
        checksum = zlib.crc32(block, checksum)
    return file.tell() % 2**31 << 32 | checksum


def _describe_error(error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return "no image has that name"
    if isinstance(error, UnidentifiedImageError):
        return f"it is not in a supported image format ({', '.join(image_io.FORMATS)})"
    return str(error)


def _log_content_loss(items: Any, content_losses: np.ndarray) -> None:
    for content_loss, message in _CONTENT_LOSS_MESSAGES.items():
        indices = np.flatnonzero(content_losses & content_loss.value)
        if len(indices):
            _log.warning(message, len(indices), items[indices[0]] if are_paths(items) else f"image {indices[0]}")
