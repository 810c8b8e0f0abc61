"""Reads and writes tables in the format that the suffix of a path names."""

import contextlib
import gzip
import io
import itertools
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from tfssl import files
from tfssl.data.source import TableOptions
from tfssl.data.tables import delimited, records, workbook, writers
from tfssl.data.tables.base import Table
from tfssl.data.tables.writers import Rows, write_csv
from tfssl.errors import UserError

__all__ = ["get_table_suffix", "read_table", "validate_table_path", "write_csv", "write_table"]

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_TEXT_SUFFIXES = (*_DELIMITERS, *_JSON_LINES_SUFFIXES, ".json")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_READABLE_SUFFIXES = (*_TEXT_SUFFIXES, *_WORKBOOK_SUFFIXES, ".parquet", ".xml")
_WRITABLE_SUFFIXES = (*_DELIMITERS, *_JSON_LINES_SUFFIXES, ".xlsx", ".parquet")


def get_table_suffix(path: Path) -> str | None:
    """Returns the lower-case suffix that names the table format of `path`, ignoring ".gz", or None if it has none."""
    if path.suffix.lower() == ".gz":
        suffix = path.with_suffix("").suffix.lower()
        return suffix if suffix in _TEXT_SUFFIXES else None
    return path.suffix.lower() if path.suffix.lower() in _READABLE_SUFFIXES else None


def read_table(path: Path, options: TableOptions | None = None) -> Table:
    """Reads a table, with every cell as text.

    Args:
        path: A delimited text file, a workbook, or a Parquet, JSON, JSON Lines or CVAT XML file.
        options: The encoding, and any column names that identify the header row.

    Returns:
        The table. Blank rows are kept, except at the end of a delimited file or a workbook.

    Raises:
        UserError: If the file is not a well-formed table of the format that its suffix names.
    """
    options = options or TableOptions()
    suffix = get_table_suffix(path)
    if suffix is None:
        raise UserError(f"{path} is not a table. Its suffix must be one of {', '.join(_READABLE_SUFFIXES)}.")
    if suffix in _DELIMITERS:
        return delimited.read_delimited(path, _DELIMITERS[suffix], options)
    if suffix in _WORKBOOK_SUFFIXES:
        return workbook.read_workbook(path, options)
    return {".parquet": records.read_parquet, ".xml": records.read_cvat_xml}.get(suffix, records.read_json)(path)


def validate_table_path(path: str | os.PathLike[str], parameter: str = "output") -> Path:
    """Checks that `write_table` supports a path, before any work is done.

    Args:
        path: The output path.
        parameter: The name of the parameter that `path` was given as, for the error message.

    Returns:
        The path, with `~` expanded.

    Raises:
        UserError: If the path is a directory, or its suffix names no writable table format.
    """
    path = Path(path).expanduser()
    if path.is_dir():
        raise UserError(f"`{parameter}` must be a file, but {path} is a directory.")
    if get_table_suffix(path) not in _WRITABLE_SUFFIXES:
        raise UserError(
            f"`{parameter}` must end in .csv, .tsv, .xlsx, .parquet or .jsonl, or in .gz after a text format, but is "
            f"{str(path)!r}."
        )
    return path


def write_table(
    path: str | os.PathLike[str] | None, columns: Sequence[str], rows: Rows, encoding: str | None = None
) -> None:
    """Writes a table atomically, replacing any file at `path`.

    Args:
        path: The output path, whose suffix selects the format. If None, CSV is written to standard output.
        columns: The column names.
        rows: One sequence of strings, numbers and None for each row. A generator is consumed incrementally.
        encoding: The encoding of a delimited file. The default is UTF-8.

    Raises:
        UserError: If the suffix names no writable format, or the rows exceed the limits of a workbook.
    """
    if path is None:
        write_csv(sys.stdout, itertools.chain([columns], rows))
        return
    path = validate_table_path(path)
    suffix = get_table_suffix(path)
    with files.atomic_write(path.absolute()) as temporary_path, contextlib.ExitStack() as stack:
        file: Any = stack.enter_context(temporary_path.open("wb"))
        if path.suffix.lower() == ".gz":
            file = stack.enter_context(gzip.GzipFile(path.stem, "wb", fileobj=file))
        if suffix == ".parquet":
            writers.write_parquet(file, columns, rows)
        elif suffix == ".xlsx":
            writers.write_workbook(file, columns, rows)
        elif suffix in _DELIMITERS:
            text_file = stack.enter_context(_wrap_text(file, encoding))
            write_csv(text_file, itertools.chain([columns], rows), _DELIMITERS[suffix])
        else:
            writers.write_json_lines(stack.enter_context(_wrap_text(file)), columns, rows)


def _wrap_text(file: IO[bytes], encoding: str | None = None) -> IO[str]:
    return io.TextIOWrapper(file, encoding or "utf-8", errors="backslashreplace", newline="")
