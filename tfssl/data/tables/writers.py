"""Writes rows in each table format, with memory use that does not grow with the row count."""

import csv
import itertools
import json
import re
from collections.abc import Iterable, Sequence
from typing import IO, Any

import numpy as np
import openpyxl
from openpyxl.cell import WriteOnlyCell

from tfssl.data.tables.base import escape_formula
from tfssl.errors import UserError

type Rows = Iterable[Sequence[Any]]

_DECIMAL_COUNT = 6
_PARQUET_CHUNK_SIZE = 8192
_MAX_SHEET_ROW_COUNT = 1_048_576
_MAX_SHEET_COLUMN_COUNT = 16_384
_MAX_CELL_LENGTH = 32_767
# XML cannot contain these characters. A workbook stores them as _xHHHH_, so that literal form is escaped too.
_XML_ESCAPED_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_csv(file: IO[str], rows: Rows, delimiter: str = ",") -> None:
    """Writes delimited rows. Text that a spreadsheet would evaluate gets a leading apostrophe, which readers remove."""

    def format_cell(value: Any) -> Any:
        value = _convert_value(value)
        if not isinstance(value, str):
            return value
        if delimiter == "\t" and ("\n" in value or "\r" in value):
            value = value.replace("\t", " ")  # The lines of such a field would be indistinguishable from rows.
        return escape_formula(value)

    csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows(map(format_cell, row) for row in rows)


def write_json_lines(file: IO[str], columns: Sequence[str], rows: Rows) -> None:
    """Writes one JSON object for each row."""
    for row in rows:
        record = dict(zip(columns, map(_convert_value, row), strict=True))
        file.write(json.dumps(record, ensure_ascii=False) + "\n")


def write_parquet(file: IO[bytes], columns: Sequence[str], rows: Rows) -> None:
    """Writes a Parquet file, in which each column has the type of its first values that are not None."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def convert_chunk(chunk: Sequence[Sequence[Any]]) -> Any:
        return pa.table([[_convert_value(row[index]) for row in chunk] for index in range(len(columns))], list(columns))

    chunks = map(convert_chunk, itertools.batched(rows, _PARQUET_CHUNK_SIZE, strict=False))
    head = convert_chunk([])
    for chunk in chunks:
        head = pa.concat_tables([head, chunk], promote_options="permissive")
        if pa.null() not in head.schema.types:
            break
    with pq.ParquetWriter(file, head.schema) as writer:
        for chunk in itertools.chain([head], chunks):
            writer.write_table(chunk.cast(head.schema))


def write_workbook(file: IO[bytes], columns: Sequence[str], rows: Rows) -> None:
    """Writes a workbook of one sheet, in which every string is a text cell and never a formula."""
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    try:
        for row_number, row in enumerate(itertools.chain([columns], rows), 1):
            if row_number > _MAX_SHEET_ROW_COUNT or len(row) > _MAX_SHEET_COLUMN_COUNT:
                raise UserError(
                    f"A workbook has at most {_MAX_SHEET_ROW_COUNT:,} rows and {_MAX_SHEET_COLUMN_COUNT:,} columns. "
                    "Give `output` the suffix .csv or .parquet."
                )
            sheet.append([_make_workbook_cell(sheet, _convert_value(value)) for value in row])
    finally:
        book.save(file)  # This also deletes openpyxl's temporary file.


def _make_workbook_cell(sheet: Any, value: Any) -> Any:
    if not isinstance(value, str) or not value:
        return None if value == "" else value
    text = escape_formula(value) if value.startswith("'") else value
    text = _XML_ESCAPED_PATTERN.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    if len(text) > _MAX_CELL_LENGTH:
        raise UserError(
            f"A workbook cell has at most {_MAX_CELL_LENGTH:,} characters, but the text {value[:40]!r}... has "
            f"{len(text):,}. Give `output` the suffix .csv or .parquet."
        )
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"
    return cell


def _convert_value(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str) and not value.isascii():
        return value.encode("utf-8", "backslashreplace").decode()  # File names may contain undecodable bytes.
    return round(value, _DECIMAL_COUNT) if isinstance(value, float) else value
