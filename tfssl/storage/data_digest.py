"""Checksums of a run's data, by which a resumed run detects that the data has changed."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfssl.data import Data
from tfssl.data.lazy_images import compute_fingerprints
from tfssl.voc.dataset import VocDataset

type DataDigests = dict[str, list[int]]  # The size and CRC-32 of each part of the data. The keys are stored.


def compute_data_digests(data: Data) -> DataDigests:
    """Returns the digests of each split, of the class names and of the paraphrases."""
    splits = {"labelled": data.labeled, "unlabelled": (data.unlabeled,), "validation": data.val, "test": data.test}
    digests = {}
    for name, split in splits.items():
        columns = (compute_fingerprints(split[0]), *split[1:]) if split else ([],)
        digests[f"{name} examples"] = _compute_digest(*columns)
    paraphrases = [text for texts in data.paraphrases.values() for text in texts]
    digests["class names"] = _compute_digest(compute_fingerprints(data.class_names))
    digests["paraphrases"] = _compute_digest(compute_fingerprints(paraphrases))
    return digests


def describe_data_change(stored_digests: Mapping[str, list[int]], data: Data) -> str | None:
    """Returns the first difference between `data` and the data that has `stored_digests`, if there is one."""
    for name, (size, checksum) in compute_data_digests(data).items():
        stored_size, stored_checksum = stored_digests[name]
        if size != stored_size:
            return f"it had {stored_size} {name} and has {size}"
        if checksum != stored_checksum:
            return f"its {name} differ"
    return None


def compute_voc_checksum(dataset: VocDataset) -> int:
    """Returns one CRC-32 of all images, masks and annotations."""
    checksum = zlib.crc32(ascii([len(dataset.train), dataset.class_names]).encode())
    for sample in (*dataset.train, *dataset.test):
        for part in (sample.image, sample.mask or b"", *(column.tobytes() for column in sample.objects)):
            checksum = zlib.crc32(part if isinstance(part, bytes) else part.read_bytes(), checksum)
    return checksum


def _compute_digest(*columns: Any) -> list[int]:
    return [len(columns[0]), zlib.crc32(np.array(columns, np.int64).tobytes())]
