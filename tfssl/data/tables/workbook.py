"""Reads Excel workbooks."""

import datetime
import io
import re
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl
from openpyxl.utils.escape import unescape
from openpyxl.utils.exceptions import InvalidFileException

from tfssl.data.source import TableOptions, format_names
from tfssl.data.tables import headers
from tfssl.data.tables.base import Column, Table, clean_cell
from tfssl.errors import UserError

_LOAD_ERRORS = (zipfile.BadZipFile, zlib.error, InvalidFileException, KeyError, OSError, SyntaxError, ValueError)


class _Sheet(NamedTuple):
    name: str
    rows: list[list[str]]
    errors: list[tuple[int, int, str]]  # The row index, column index and description of each cell without a value.
    header_index: int


def read_workbook(path: Path, options: TableOptions) -> Table:
    """Reads the one sheet of a workbook that has a column of texts or files."""
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # They concern styles and extensions.
            content = path.read_bytes()
            # Only the first mode has merged ranges and cached values, and only the second has formulas.
            value_book = openpyxl.load_workbook(io.BytesIO(content), data_only=True)
            formula_book = openpyxl.load_workbook(io.BytesIO(content), read_only=True)
            sheets = [_read_sheet(sheet, formula_book[sheet.title], options) for sheet in value_book.worksheets]
    except _LOAD_ERRORS as error:
        raise UserError(f"{path} is not an Excel workbook ({error}). Save it again as .xlsx or CSV.") from None
    sheet = _select_sheet(path, [sheet for sheet in sheets if sheet.rows], options)
    if sheet is None:
        return Table(path, [])
    if headers.is_headerless(options):
        header = headers.make_positional_header(len(sheet.rows[0]))
        first_index = 0
    else:
        header = sheet.rows[sheet.header_index]
        first_index = sheet.header_index + 1
    errors = {column: f"{path}, {message}" for row, column, message in reversed(sheet.errors) if row >= first_index}
    columns = [
        Column(name, [row[index] for row in sheet.rows[first_index:]], errors.get(index))
        for index, name in enumerate(header)
        if name
    ]
    return Table(path, columns, first_row_number=first_index + 1)


def _select_sheet(path: Path, sheets: list[_Sheet], options: TableOptions) -> _Sheet | None:
    """Returns the sheet with an input column, or else the best sheet, whose columns the caller's error lists."""
    data_sheets = [sheet for sheet in sheets if "input" in headers.find_roles(sheet.rows[sheet.header_index], options)]
    if len(data_sheets) > 1:
        raise UserError(
            f"{path} has several sheets of data: {format_names(sheet.name for sheet in data_sheets)}. "
            "Save the sheet to read as a separate file."
        )
    return max(data_sheets or sheets, key=lambda sheet: len(sheet.rows), default=None)


def _read_sheet(sheet: Any, formula_sheet: Any, options: TableOptions) -> _Sheet:
    formula_sheet.reset_dimensions()  # Some programs store wrong dimensions.
    formulas = set()
    row_count = 0
    column_count = 0
    for cell in (cell for row in formula_sheet.iter_rows() for cell in row if cell.value is not None):
        row_count = max(row_count, cell.row)
        column_count = max(column_count, cell.column)
        if cell.data_type == "f":
            formulas.add(cell.coordinate)
    if not row_count:
        return _Sheet(sheet.title, [], [], 0)
    cells = list(sheet.iter_rows(max_row=row_count, max_col=column_count))
    if options.reader_version == 1:
        rows = [["" if cell.value is None else clean_cell(str(cell.value)) for cell in row] for row in cells]
        errors = []
    else:
        rows = [[_format_cell(cell.value, cell.number_format) for cell in row] for row in cells]
        errors = [error for row in cells for cell in row if (error := _find_cell_error(cell, formulas))]
        _fill_merged_ranges(rows, sheet.merged_cells.ranges)
    scores = [headers.compute_header_score(row, options) for row in rows[: headers.HEADER_SEARCH_ROW_COUNT]]
    return _Sheet(sheet.title, rows, errors, scores.index(max(scores)))


def _fill_merged_ranges(rows: list[list[str]], ranges: Any) -> None:
    """Copies the value of each merged range down its first column. The other columns of the range stay empty."""
    for merged in ranges:
        for row in rows[merged.min_row : merged.max_row]:
            if merged.min_col <= len(row):
                row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]


def _find_cell_error(cell: Any, formulas: set[str]) -> tuple[int, int, str] | None:
    if cell.data_type == "e":
        message = f"contains the error {cell.value}. Correct or clear the cell."
    elif cell.value is None and cell.data_type == "n" and cell.coordinate in formulas:
        message = "is a formula without a stored result. Open the workbook in a spreadsheet program and save it."
    else:
        return None
    return cell.row - 1, cell.column - 1, f"cell {cell.coordinate} {message}"


def _format_cell(value: Any, number_format: str) -> str:
    """Returns a cell's text. A date is in ISO 8601 form, and an integer has the leading zeros that Excel displays."""
    if value is None:
        return ""
    if isinstance(value, str):
        return clean_cell(unescape(value).replace("\r\n", "\n"))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int) and re.fullmatch("0+", number_format):
        return str(value).zfill(len(number_format))
    return str(value)
