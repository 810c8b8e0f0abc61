"""The on-disk store of embeddings, keyed by the encoder and by the content of each example."""

from collections.abc import Iterator

import numpy as np

from tfssl.data import disk_cache

_CACHE = disk_cache.DiskCache("embeddings-1")  # A change to what a pretrained encoder computes needs a new name.
_READ_CHUNK_SIZE = 4096


class EmbeddingStore:
    """The stored embeddings of one encoder. Any entry can be evicted at any time."""

    def __init__(self, encoder_key: str) -> None:
        self._key_prefix = encoder_key.encode()

    def iter_embeddings(self, fingerprints: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields chunks of `(indices, embeddings)` for the entries of `fingerprints` that are stored."""
        for start in range(0, len(fingerprints), _READ_CHUNK_SIZE):
            keys = self._compute_keys(fingerprints[start : start + _READ_CHUNK_SIZE])
            values = _CACHE.read_values(keys)
            offsets = [offset for offset, key in enumerate(keys) if key in values]
            if offsets:
                embeddings = np.frombuffer(b"".join(values[keys[offset]] for offset in offsets), np.float32)
                yield start + np.array(offsets), embeddings.reshape(len(offsets), -1)

    def write_embeddings(self, fingerprints: np.ndarray, embeddings: np.ndarray) -> None:
        """Stores float32 `embeddings` of shape `[len(fingerprints), feature_count]` in one transaction."""
        _CACHE.write_values(zip(self._compute_keys(fingerprints), map(np.ndarray.tobytes, embeddings), strict=True))

    def _compute_keys(self, fingerprints: np.ndarray) -> list[int]:
        return [disk_cache.compute_fingerprint(self._key_prefix + value.tobytes()) for value in fingerprints]
