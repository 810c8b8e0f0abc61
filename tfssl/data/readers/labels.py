"""Decides which values mean "no label", and normalises the spelling of class names."""

import collections
import decimal
import logging
import re
import unicodedata
from collections.abc import Collection, Sequence

from tfssl.data.source import TableOptions, format_names
from tfssl.errors import UserError

_MARKER_PATTERN = re.compile(
    r"-1(\.0+)?|-+|[–—]|\?+|#?n/a|n\.a\.|<na>|nan|\(?null\)?|\\n|_*un_?labell?ed|unsup|no[ _-]?label|not[ _-]labell?ed",
    re.IGNORECASE,
)
_CASE_SENSITIVE_MARKERS = ("NA", "None")  # R and Python write these for a missing value.
_AMBIGUOUS_NAMES = ("none", "na", "unknown", "unk", "missing", "unsorted", "unassigned", "todo", "tbd", "skip")
_NUMBER_PATTERN = re.compile(r"[+-]?\d{1,18}(\.\d*)?([eE][+-]\d{1,2})?")
_logger = logging.getLogger(__name__)


def find_markers(values: Collection[str], options: TableOptions) -> set[str]:
    """Returns those of the distinct `values` that mean "no label", apart from the empty string."""
    if options.no_label is not None:
        return set(values) & set(options.no_label)
    if options.reader_version == 1:
        return set()
    markers = {value for value in values if value in _CASE_SENSITIVE_MARKERS or _MARKER_PATTERN.fullmatch(value)}
    class_names = set(values) - markers - {""}
    return {marker for marker in markers if not _completes_series(marker, class_names)}


def remove_markers(values: Sequence[str], options: TableOptions, source_name: str) -> list[str | None]:
    """Returns the labels with None for each empty string and marker, and reports any ambiguous decision."""
    counts = collections.Counter(values)
    markers = find_markers(counts.keys(), options)
    if options.no_label is None and options.reader_version > 1:
        for marker in sorted(marker for marker in markers if "label" not in marker.lower()):
            _logger.warning(
                "%s: %d examples with the label %r are unlabelled. If it is a class, pass `no_label=''`.",
                *(source_name, counts[marker], marker),
            )
        for name in sorted(name for name in counts.keys() - markers if name.lower() in _AMBIGUOUS_NAMES):
            _logger.warning(
                "%s: %r is read as a class of %d examples. If they are unlabelled, pass `no_label=%s`.",
                *(source_name, name, counts[name], name),
            )
    return [None if not value or value in markers else value for value in values]


def normalize_names(values: Sequence[str], options: TableOptions) -> list[str]:
    """Normalises Unicode and white space. In a column of integers, "1.0" and "1E+00" become "1"."""
    names = {value: " ".join(unicodedata.normalize("NFC", value).split()) for value in set(values)}
    if options.reader_version > 1:
        markers = find_markers(set(names.values()), options) | {""}
        integers = {value: _format_integer(name) for value, name in names.items()}
        if all(integers[value] or name in markers for value, name in names.items()):
            names = {value: integers[value] or name for value, name in names.items()}
    return [names[value] for value in values]


def validate_distinct_spellings(class_names: Sequence[str], source_name: str) -> None:
    """Rejects class names that differ only in case, character width or trailing punctuation."""
    names_by_key: dict[str, str] = {}
    for name in class_names:
        key = unicodedata.normalize("NFKC", name)
        if len(key) > 1:  # Single letters of either case are classes in character recognition.
            key = key.casefold().removesuffix(".0").rstrip(".,;:。") or key
        if names_by_key.setdefault(key, name) != name:
            raise UserError(
                f"{source_name} has both the labels {format_names([names_by_key[key]])} and {format_names([name])}. "
                "Use one spelling if they are one class, or else more distinct names."
            )


def _completes_series(marker: str, class_names: set[str]) -> bool:
    """Returns whether the other labels show that `marker` is a class, as "+" does for "-"."""
    if marker == "NA":
        return any(re.fullmatch("[A-Z]{2}|EMEA|APAC", name) and name not in ("OK", "NO") for name in class_names)
    if marker.startswith("-1"):
        return class_names in ({"1"}, {"1.0"}) or any(re.fullmatch(r"[+-]\d+(\.\d+)?", name) for name in class_names)
    if marker.startswith("-"):
        return "+" in class_names
    return marker == "?" and not class_names.isdisjoint(".,!")


def _format_integer(name: str) -> str | None:
    """Returns the plain form of an integer, and None for any other text. "007" keeps its leading zeros."""
    name = unicodedata.normalize("NFKC", name)
    match = _NUMBER_PATTERN.fullmatch(name)
    if not match or not any(match.groups()):
        return name if match else None
    number = decimal.Decimal(name)
    return str(int(number)) if number == int(number) else None
