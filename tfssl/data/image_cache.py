"""The disk cache of decoded images, and of other values that are computed from image files."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import PIL
import pillow_heif
from tqdm import tqdm

from tfssl.data.disk_cache import DiskCache, compute_fingerprint

# Decoded pixels are stored under their fingerprint, and all other values under a key from `compute_file_keys`.
CACHE = DiskCache("images-3")
FILES_PER_TRANSACTION = 256
_MAX_ITEMS_PER_TASK = 8
_DECODER_VERSIONS = (PIL.__version__, pillow_heif.__version__)


def compute_file_keys(purpose: str, files: Iterable[Path]) -> list[int]:
    """Returns a cache key for each file, which changes when the file, `purpose` or a decoder does."""
    prefix = ascii((purpose, _DECODER_VERSIONS))
    return [compute_fingerprint(f"{prefix}{_get_file_state(file)!a}".encode()) for file in files]


def get_or_compute(
    purpose: str, files: Sequence[Path], compute: Callable[[Path], bytes | None], cached: bool = True
) -> list[bytes | None]:
    """Returns `compute(file)` for each file, and calls it in parallel for the files that are not in the cache.

    Args:
        purpose: The part of the cache key that identifies `compute`, and the title of the progress bar.
        files: The image files.
        compute: Returns a small value, or `None` for an unreadable file, which is then tried again next time.
        cached: If false, the cache is neither read nor written.
    """
    keys = compute_file_keys(purpose, files)
    values = CACHE.read_values(keys) if cached else {}
    missing_files = {key: file for key, file in zip(keys, files, strict=True) if key not in values}
    batches = map_batches(lambda batch: [compute(file) for file in batch], missing_files.values(), len(missing_files))
    results = track_progress(purpose, len(missing_files), itertools.chain.from_iterable(batches))
    new_values = {key: value for value, key in zip(results, missing_files, strict=True) if value is not None}
    if cached and new_values:
        CACHE.write_values(new_values.items())
    values |= new_values
    return [values.get(key) for key in keys]


def get_or_compute_array(key: bytes, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Returns the int64 vector that `compute` returns, from the cache if it is stored under `key`."""
    cache_key = compute_fingerprint(b"array" + key)
    value = CACHE.read_values([cache_key]).get(cache_key)
    if value is None:
        value = np.asarray(compute(), np.int64).tobytes()
        CACHE.write_values([(cache_key, value)])
    return np.frombuffer(value, np.int64).copy()


def map_batches[T, R](function: Callable[[Sequence[T]], R], items: Iterable[T], item_count: int) -> Iterator[R]:
    """Yields `function(batch)` for consecutive small batches of `items`, computed ahead in a thread for each CPU."""
    thread_count = os.process_cpu_count() or 1
    batch_size = min(_MAX_ITEMS_PER_TASK, item_count // (8 * thread_count) + 1)
    # The threads continue with the next transaction's files while the caller writes the previous one.
    buffer_size = max(2 * thread_count, FILES_PER_TRANSACTION // batch_size)
    with ThreadPoolExecutor(thread_count) as pool:
        yield from pool.map(function, itertools.batched(items, batch_size, strict=False), buffersize=buffer_size)


def track_progress(title: str, total: int, results: Iterable[Any] | None = None, disable: bool = False) -> tqdm:
    """Returns a progress bar, over `results` if they are given, that appears on standard error after one second."""
    return tqdm(results, desc=title, total=total, unit="image", delay=1, mininterval=1, disable=disable)


def _get_file_state(file: Path) -> tuple[str | int, ...]:
    """The change time advances with every write, even one that restores the modification time."""
    try:
        status = os.stat(file)
    except OSError, ValueError:
        return (str(file),)
    return os.path.abspath(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns
