"""A table of text cells, as every file format is read."""

import gzip
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tfssl.errors import UserError

_FORMULA_PATTERN = re.compile(r"'*[=+\-@\t\r]")
_SIGNED_NUMBER_PATTERN = re.compile(r"[+-][\d.]*")


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a table.

    Attributes:
        name: The header cell.
        cells: The trimmed text of each row, including blank rows.
        error: Why the column cannot be used. It is raised only if the column is selected.
    """

    name: str
    cells: Sequence[str]
    error: str | None = None


@dataclass(frozen=True)
class Table:
    """Columns of equal length.

    Attributes:
        path: The file, which messages name and from whose directory relative paths start.
        columns: The columns that have a header, in file order.
        first_row_number: The number, counted from 1, that a spreadsheet shows for the first data row.
    """

    path: Path
    columns: list[Column]
    first_row_number: int = 1

    def describe_row(self, index: int) -> str:
        """Returns the file name and row number of the data row `index`, for a message."""
        return f"{self.path}, row {self.first_row_number + index}"


def read_text(path: Path, encoding: str | None = None) -> str:
    r"""Returns the text of a plain or gzip file, without a byte-order mark and with "\n" as the line terminator.

    Raises:
        UserError: If the file cannot be read, or is not in `encoding` (by default UTF-8).
    """
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
        text = content.decode(encoding or "utf-8")
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    except UnicodeDecodeError as error:
        line_number = error.object[: error.start].count(b"\n") + 1
        raise UserError(
            f"{path} is not {encoding or 'UTF-8'} (line {line_number}). Set `encoding` to the encoding of the file: "
            'cp1252 for Excel\'s "CSV" in Western locales, or utf-16 for its "Unicode Text".'
        ) from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def escape_formula(text: str) -> str:
    """Prefixes an apostrophe to text that a spreadsheet would evaluate as a formula."""
    if _FORMULA_PATTERN.match(text) and not _SIGNED_NUMBER_PATTERN.fullmatch(text):
        return f"'{text}"
    return text


def clean_cell(text: str) -> str:
    """Trims a cell, and reverses `escape_formula`."""
    text = text.strip()
    return text[1:] if text.startswith("'") and _FORMULA_PATTERN.match(text) else text
