"""The conventional column names, and the detection of a header row below a title."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from tfssl.data.source import TableOptions

HEADER_SEARCH_ROW_COUNT = 21

# The first of a role's primary names that a table has is selected. Without one, exactly one synonym may be present.
PRIMARY_NAMES = {
    "text": ("text",),
    "file": ("file", "filename", "file_name", "path", "image"),
    "label": ("label",),
    "id": ("id",),
    "group": ("group",),
    "split": ("split",),
}
SYNONYMS = {
    "text": (
        *("texts", "sentence", "review", "review_text", "comment", "comment_text", "content", "message"),
        *("tweet", "utterance", "body", "document", "question", "query"),
    ),
    "file": (
        *("filepath", "file_path", "fname", "img", "img_id", "img_name", "img_path", "photo", "picture"),
        *("image_id", "image_file", "image_filename", "image_name", "image_path", "image_url"),
    ),
    "label": (
        *("labels", "label_name", "class", "class_id", "class_name", "category", "target"),
        *("choice", "sentiment", "intent"),
    ),
    "id": (),
    "group": ("group_id", "patient", "patient_id"),
    "split": ("subset", "partition"),
}


def normalize_name(name: str) -> str:
    """Returns the key by which column names are compared, which ignores case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\"\ufeff]+", "", unicodedata.normalize("NFKC", name)).casefold()


def get_requested_name(role: str, options: TableOptions) -> str | None:
    """Returns the column name that `options` sets for `role`, if any."""
    return getattr(options, f"{role}_column", None)


def is_headerless(options: TableOptions) -> bool:
    """Returns whether `options` selects the input column by position, which implies that there is no header."""
    return bool(re.fullmatch(r"#\d+", options.text_column or options.file_column or ""))


def make_positional_header(column_count: int) -> list[str]:
    """Returns the column names of a table that has no header."""
    return [f"#{position}" for position in range(1, column_count + 1)]


def find_roles(cells: Iterable[str], options: TableOptions) -> set[str]:
    """Returns the roles for which `cells` contains a column name. Texts and files are both the role "input"."""
    keys = {normalize_name(cell) for cell in cells} - {""}
    roles = set()
    for role, primary_names in PRIMARY_NAMES.items():
        names = (*primary_names, *SYNONYMS[role], get_requested_name(role, options) or "")
        if not keys.isdisjoint(map(normalize_name, names)):
            roles.add("input" if role in ("text", "file") else role)
    return roles


def compute_header_score(cells: Sequence[str], options: TableOptions) -> int:
    """Returns how well `cells` matches a header: 0 for a blank row, and more for each role that it names."""
    if not any(cell.strip() for cell in cells):
        return 0
    roles = find_roles(cells, options)
    is_title = sum(bool(cell.strip()) for cell in cells) == 1 and "input" not in roles
    return 1 if is_title else 2 + len(roles)
