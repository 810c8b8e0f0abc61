"""Reads CSV, TSV and other delimited text."""

import csv
import io
import re
from pathlib import Path

from tfssl.data.source import TableOptions
from tfssl.data.tables import headers
from tfssl.data.tables.base import Column, Table, clean_cell, read_text
from tfssl.errors import UserError

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"  # In a table of one column, a comma is a part of the text.
_EXTRA_COLUMN_COUNT = 16  # Spreadsheets end some rows with more delimiters than the header has.


def read_delimited(path: Path, default_delimiter: str, options: TableOptions) -> Table:
    """Reads a delimited table. `default_delimiter`, which the suffix implies, applies only to a single column."""
    text = read_text(path, options.encoding).replace("\0", "")
    text = re.sub(r"\A\s*```\w*\n(.*)```\s*\Z", r"\1", text, flags=re.DOTALL)
    lines = text.split("\n", headers.HEADER_SEARCH_ROW_COUNT)
    if headers.is_headerless(options):
        header_index = -1
        delimiter = _choose_delimiter(lines[: headers.HEADER_SEARCH_ROW_COUNT])
        header = headers.make_positional_header(len(_split_line(lines[0], delimiter)))
    else:
        header_index, delimiter = _find_header(lines[: headers.HEADER_SEARCH_ROW_COUNT], options)
        header = _split_line(lines[header_index], delimiter)
    if len(header) == 1:
        delimiter = "\t" if default_delimiter == "\t" else _NO_DELIMITER
    body = "\n".join(lines[header_index + 1 :]).rstrip(f" \n{delimiter}")
    table = Table(path, [], first_row_number=header_index + 2)
    columns = _parse_body(table, body, delimiter, len(header))
    table.columns.extend(
        Column(name.strip(), cells) for name, cells in zip(header, columns, strict=True) if name.strip()
    )
    return table


def _split_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), [])


def _find_header(lines: list[str], options: TableOptions) -> tuple[int, str]:
    """Returns the index and the delimiter of the earliest line that matches a header best."""

    def rank_candidate(candidate: tuple[int, str]) -> tuple[int, int, int]:
        index, delimiter = candidate
        cells = _split_line(lines[index], delimiter)
        return headers.compute_header_score(cells, options), -index, len(cells)

    return max(((index, delimiter) for index in range(len(lines)) for delimiter in _DELIMITERS), key=rank_candidate)


def _choose_delimiter(lines: list[str]) -> str:
    """Returns the delimiter that splits the most lines into as many cells as the first line."""

    def count_consistent_lines(delimiter: str) -> int:
        cell_counts = [len(_split_line(line, delimiter)) for line in lines]
        return cell_counts.count(cell_counts[0]) if cell_counts[0] > 1 else 0

    return max(reversed(_DELIMITERS), key=count_consistent_lines)


def _parse_body(table: Table, body: str, delimiter: str, column_count: int) -> list[list[str]]:
    import pandas as pd  # It takes 0.4 s to import, which only commands that read a table should pay.

    if not body:
        return [[] for _ in range(column_count)]
    is_quoted = _uses_quoting(table, body, delimiter, column_count)
    # pandas takes the width from the first line, and pads shorter rows to it.
    width_line = delimiter.join("x" * (column_count + _EXTRA_COLUMN_COUNT))
    try:
        frame = pd.read_csv(
            io.StringIO(f"{width_line}\n{body}"),
            sep=delimiter,
            header=None,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        if match := re.search(r"fields in line (\d+)", str(error)):
            raise _make_extra_cell_error(table, int(match[1]) - 2) from None
        raise UserError(f"Cannot parse {table.path}: {error}") from None
    cells = frame.to_numpy()[1:]
    for index in (cells[:, column_count:] != "").any(axis=1).nonzero()[0]:
        if "".join(cells[index, column_count:]).strip():
            raise _make_extra_cell_error(table, index)
    return [list(map(clean_cell, column)) for column in cells[:, :column_count].T]


def _make_extra_cell_error(table: Table, index: int) -> UserError:
    return UserError(
        f"{table.describe_row(index)} has more cells than the header. Enclose a text that contains the delimiter in "
        "quotation marks."
    )


def _uses_quoting(table: Table, body: str, delimiter: str, column_count: int) -> bool:
    """Returns whether a quotation mark at the start of a cell opens a quoted field.

    pandas merges all rows up to the next quotation mark when a field is not closed properly, so the fields are
    validated here. Quoting is mandatory in CSV, whereas many programs write TSV and lists of texts without it.
    """
    escaped = re.escape(delimiter)
    pattern = rf'(?:^|{escaped}) *"(?P<content>(?:[^"]++|"")*+)(?P<end>" *(?={escaped}|$))?'
    multiline_fields = []
    for match in re.finditer(pattern, body, re.MULTILINE):
        if match["end"] is None:
            if delimiter in ("\t", _NO_DELIMITER):
                return False
            raise UserError(
                f"{_describe_line(table, body, match.start())} starts a quoted field that is not closed before the "
                "next delimiter. Double the quotation marks inside the text, and enclose the text in quotation marks."
            )
        if "\n" in match["content"]:
            multiline_fields.append(match)
    if delimiter != "\t" or not multiline_fields:
        return True
    if all(line.count("\t") == column_count - 1 for line in body.split("\n") if line.strip()):
        return False
    _validate_multiline_fields(table, body, multiline_fields, column_count)
    return True


def _validate_multiline_fields(table: Table, body: str, fields: list[re.Match[str]], column_count: int) -> None:
    """Rejects a quoted TSV field that spans complete rows, unless an escaped quotation mark proves the quoting."""
    if any('""' in field["content"] for field in fields):
        return
    for field in fields:
        start = body.rfind("\n", 0, field.start("content")) + 1
        end = body.find("\n", field.end())
        lines = body[start : None if end < 0 else end].split("\n")
        if sum(line.count("\t") == column_count - 1 for line in lines) > 1:
            raise UserError(
                f"{_describe_line(table, body, start)} starts a quoted field that spans lines with all "
                f"{column_count} columns, which may be separate rows. Give every row all its tabs, or use CSV."
            )


def _describe_line(table: Table, body: str, offset: int) -> str:
    line_number = table.first_row_number + body.count("\n", 0, offset)
    return f"{table.path}, line {line_number}"
