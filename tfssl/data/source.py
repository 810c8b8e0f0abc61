"""The options that every reader accepts, and its result: undecoded inputs with class names as labels."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pydantic

from tfssl.settings import Settings

SPLIT_NAMES = {
    "train": "train",
    "test": "test",
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("unlabeled", "unlabelled", "unsupervised"), "unlabeled"),
}
_SPLIT_SYNONYMS = {"training": "train", "testing": "test", "dev": "val", "unsup": "unlabeled"}
_MAX_LISTED_NAMES = 10

type Items = np.ndarray | Sequence[np.ndarray] | Sequence[Path]  # Images, texts, or the paths of their files.


class TableOptions(Settings):
    """How the sources of one command are read. A column that is None is selected by its name.

    Attributes:
        label_column: The column of class names.
        text_column: The column of texts. "#2" selects the second column of a table that has no header.
        file_column: The column of file paths.
        id_column: The column that identifies an example in outputs.
        group_column: The column whose equal values must stay in one split, such as a patient's id.
        encoding: The encoding of delimited tables and `.txt` files, such as "cp1252". The default is UTF-8.
        no_label: The values that mean "unlabelled" besides the empty string, in place of the default markers.
        reader_version: The version of the reading rules. Runs of format 1 resume with version 1, which has no column
            synonyms, no `split` column and no default markers.
    """

    label_column: str | None = None
    text_column: str | None = None
    file_column: str | None = None
    id_column: str | None = None
    group_column: str | None = None
    encoding: str | None = None
    no_label: tuple[str, ...] | None = None
    reader_version: Literal[1, 2] = 2

    @pydantic.field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(f"Unknown encoding {encoding!r}. Use a name such as cp1252, latin-1 or utf-16.") from None
        return encoding

    @pydantic.field_validator("no_label", mode="before")
    @classmethod
    def _split_markers(cls, markers: object) -> object:
        if isinstance(markers, str | int):
            markers = str(markers).split(",")
        return tuple(map(str, markers)) if isinstance(markers, list | tuple) else markers


FORMAT_1_TABLE_OPTIONS = TableOptions(reader_version=1)


@dataclass(frozen=True)
class RawExamples:
    """Undecoded examples. All attributes have one entry for each example.

    Attributes:
        items: The images, the texts or their files.
        labels: Class names, with None for an unlabelled example.
        ids: The values of the table's id column, or else file paths, or else row indices.
        groups: Examples with the same non-empty value must stay in one split.
    """

    items: Items
    labels: Sequence[str | None]
    ids: Sequence[str | int]
    groups: Sequence[str] | None = None


@dataclass(frozen=True)
class Source:
    """The content of one data source.

    Attributes:
        splits: Some of "train", "val", "test" and "unlabeled".
        class_names: The classes of the training split, or of all rows of a table.
        paraphrases: The paraphrases of each text that has any.
    """

    splits: dict[str, RawExamples]
    class_names: list[str]
    paraphrases: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def from_splits(cls, splits: dict[str, RawExamples]) -> Source:
        """Returns a source whose class names are the labels of its training split."""
        labels = cls(splits, []).select_split().labels
        return cls(splits, sort_naturally(filter(None, labels)))

    def select_split(self, *preferred: str) -> RawExamples:
        """Returns the first split of `preferred` that exists, or else the training split, or else the first split."""
        return next(self.splits[name] for name in (*preferred, "train", *self.splits) if name in self.splits)


def get_split_name(name: str, options: TableOptions) -> str | None:
    """Returns "train", "val", "test" or "unlabeled" if `name` is a spelling of that split, and None otherwise."""
    spellings = SPLIT_NAMES if options.reader_version == 1 else SPLIT_NAMES | _SPLIT_SYNONYMS
    return spellings.get(name.lower())


def sort_naturally(names: Iterable[str]) -> list[str]:
    """Returns the distinct names in an order that compares digits as numbers, so that "2" precedes "10"."""

    def compute_key(name: str) -> tuple[list[str | int], str]:
        parts = re.split(r"(\d+)", name)
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], name

    return sorted(set(names), key=compute_key)


def format_names(names: Iterable[str], limit: int = _MAX_LISTED_NAMES) -> str:
    """Returns the first `limit` names, quoted, and the number of remaining names, for a message."""
    names = list(names)
    listed = ", ".join(repr(name[:60]) for name in names[:limit])
    return listed if len(names) <= limit else f"{listed} and {len(names) - limit:,} more"
