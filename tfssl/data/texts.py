"""Converts strings and `.txt` files to an array of texts."""

import itertools
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfssl.data.tables.base import read_text
from tfssl.errors import UserError

MAX_TEXT_LENGTH = 1_000_000  # In characters.
_SAMPLE_SIZE = 100
_logger = logging.getLogger(__name__)


def are_texts(items: Iterable[Any]) -> bool:
    """Returns whether any of the first items that are not missing is a text or the path of a `.txt` file."""
    present_items = (item for item in items if not is_missing(item))
    return any(
        isinstance(item, str | bytes) or (isinstance(item, Path) and item.suffix.lower() == ".txt")
        for item in itertools.islice(present_items, _SAMPLE_SIZE)
    )


def decode_texts(
    items: Sequence[Any] | np.ndarray, ids: Sequence[str | int] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Reads and trims texts.

    Args:
        items: Strings, UTF-8 bytes or paths of UTF-8 files. They may be one chunk of a source.
        ids: The id of each item, for the error message. The default is its index.

    Returns:
        An object array of all texts, and a boolean mask of those that are not empty.

    Raises:
        UserError: If a text is longer than `MAX_TEXT_LENGTH`, or a file cannot be read.
    """
    texts = np.array([convert_text(item).strip() for item in items], object)
    lengths = np.array([len(text) for text in texts], int)
    if lengths.max(initial=0) > MAX_TEXT_LENGTH:
        index = int(lengths.argmax())
        name = items[index] if isinstance(items[index], Path) else f"Text {index if ids is None else ids[index]}"
        raise UserError(
            f"{name} has {lengths[index]:,} characters, and the limit is {MAX_TEXT_LENGTH:,}. Shorten or split it."
        )
    if not lengths.all():
        _logger.warning("Skipped %d empty texts.", np.sum(lengths == 0))
    return texts, lengths > 0


def convert_text(item: Any) -> str:
    """Returns the text of a string, of UTF-8 bytes or of a file, and an empty string for a missing value."""
    if isinstance(item, Path):
        return read_text(item)
    if is_missing(item):
        return ""
    try:
        return item.decode() if isinstance(item, bytes) else str(item)
    except UnicodeDecodeError:
        raise UserError(
            f"Bytes must be UTF-8 text, but one value starts with {item[:12]!r}. Decode texts and images first."
        ) from None


def is_missing(value: Any) -> bool:
    """Returns whether `value` is None, NaN, or one of the missing values of pandas and NumPy."""
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")
