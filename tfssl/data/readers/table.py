"""Converts a table of texts or file paths to a source."""

import collections
import logging
import os
import re
import unicodedata
from collections.abc import Sequence, Sized
from pathlib import Path
from typing import cast

import numpy as np

from tfssl.data import table_io
from tfssl.data.readers import labels as label_rules
from tfssl.data.readers import path_matching
from tfssl.data.readers.column_selection import ColumnSelector, LabelPolicy
from tfssl.data.source import Items, RawExamples, Source, TableOptions, format_names, get_split_name, sort_naturally
from tfssl.data.tables.base import Column, Table
from tfssl.errors import UserError

_SPREADSHEET_ERROR_PATTERN = re.compile(r"#(REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!|CALC!)")
_LIST_PATTERN = re.compile(r"""\{"choices": .*\}|\[["'].*["'], ?["'].*["']\]|\[\d+(, ?\d+)+\]""")
_GROUPED_DIGITS_PATTERN = re.compile(r"\d{1,3}([ ,.]\d{3})+")
_ONE_HOT_VALUES = {"", "0", "1", "0.0", "1.0"}
_logger = logging.getLogger(__name__)


def convert_table(
    table: Table,
    options: TableOptions,
    label_policy: LabelPolicy = "required",
    search_directories: Sequence[Path] = (),
    *,
    keep_all_rows: bool = False,
) -> Source:
    """Converts a table to a source.

    Args:
        table: The cells.
        options: The column names and no-label markers.
        label_policy: Whether labels must be found, are read if present, or are ignored.
        search_directories: Where to search for files that are not below the table's directory.
        keep_all_rows: Whether to return one split in row order, for predictions. It ignores a `split` column, and
            keeps blank rows if the ids are row indices.

    Returns:
        The source, with one split unless the table has a `split` column.

    Raises:
        UserError: If a column is missing or ambiguous, or a cell is invalid.
    """
    if not table.columns:
        raise UserError(f"{table.path} is empty. It needs a header, such as text,label or file,label, and rows.")
    selector = ColumnSelector(table, options, label_policy)
    input_column, input_role = selector.select_input()
    id_column = selector.select_column("id") or (input_column if input_role == "file" else None)
    indices = _list_example_rows(table, input_column, keep_blank_rows=keep_all_rows and id_column is None)
    cells = [input_column.cells[index] for index in indices]
    if not any(cells):
        problem = f"only empty cells in the column {input_column.name!r}" if indices else "a header and no rows"
        raise UserError(f"{table.path} has {problem}.")

    if label_policy != "ignored" and options.reader_version > 1:
        _reject_totals_row(table, indices[-1])
    group_column = selector.select_column("group")
    split_column = None if keep_all_rows or options.reader_version == 1 else selector.select_column("split")
    labels = _read_labels(selector, indices)
    items: Items
    if input_role == "text":
        items = np.array([normalize_text(cell, options) for cell in cells], object)
    else:
        items = path_matching.find_files(cells, table.path, search_directories)
        if (
            not options.file_column
            and input_column in selector.find_named("id")
            and not any(map(os.path.isfile, items))
        ):
            raise selector.make_error("no column of texts, and its ids name no files", "`text_column` or `file_column`")
    examples = RawExamples(
        items,
        labels if options.reader_version == 1 else _remove_empty_classes(items, labels),
        indices if id_column is None else [id_column.cells[index] for index in indices],
        None if group_column is None else _read_groups(table, group_column, indices, options),
    )
    splits = _divide_examples(examples, _read_split_names(table, split_column, indices, options))
    paraphrases = _collect_paraphrases(table, input_column, options) if input_role == "text" else {}
    all_labels = (label for split in splits.values() for label in split.labels)
    return Source(splits, sort_naturally(filter(None, all_labels)), paraphrases)


def read_paraphrases(path: Path, *, table: TableOptions | None = None) -> dict[str, list[str]]:
    """Reads the paraphrases of each text from a table with a text column and `paraphrase` columns.

    Args:
        path: The table. It may have any number of rows for one text.
        table: The encoding, and the name of the text column if it is not `text`.

    Returns:
        The paraphrases by text.

    Raises:
        UserError: If the file does not exist or lacks one of the columns.
    """
    if not path.is_file():
        raise UserError(f"`paraphrases` must be a table with the columns text and paraphrase, but {path} is no file.")
    options = table or TableOptions()
    content = table_io.read_table(path, TableOptions(encoding=options.encoding, reader_version=options.reader_version))
    selector = ColumnSelector(content, options, "ignored")
    text_column = selector.select_column("text")
    if text_column is None or not _list_paraphrase_columns(content):
        names = format_names(column.name for column in content.columns)
        raise UserError(f"{path} must have the columns text and paraphrase, but has {names or 'none'}.")
    return _collect_paraphrases(content, text_column, options)


def _list_example_rows(table: Table, input_column: Column, keep_blank_rows: bool) -> list[int]:
    """Returns the indices of the rows that are examples, which a repeated header or a row of dashes is not."""
    header = tuple(column.name for column in table.columns)
    rows = zip(*(column.cells for column in table.columns), strict=True)
    return [
        index
        for index, row in enumerate(rows)
        if keep_blank_rows or (any(row) and (len(header) == 1 or (row != header and "".join(row).strip("-"))))
    ]


def _reject_totals_row(table: Table, index: int) -> None:
    """Raises if the row consists of the word "Total" and of a number that is the sum of its column."""
    if not any(re.fullmatch(r"(grand )?totals?:?|sum", column.cells[index], re.IGNORECASE) for column in table.columns):
        return
    for column in table.columns:
        numbers = [int(cell) for cell in column.cells[: index + 1] if cell.isdecimal() and len(cell) < 19]
        if column.cells[index].isdecimal() and len(numbers) > 2 and 0 < numbers[-1] == sum(numbers[:-1]):
            raise UserError(f"{table.describe_row(index)} is a row of totals, not an example. Delete it.")


def normalize_text(text: str, options: TableOptions) -> str:
    """Returns a table's text with composed accents (NFC), and with spaces in place of no-break spaces."""
    if options.reader_version == 1 or text.isascii():
        return text
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def _read_names(table: Table, column: Column, indices: list[int], options: TableOptions) -> list[str]:
    """Returns the normalised cells of a label or group column."""
    cells = [column.cells[index] for index in indices]
    invalid_cells = {cell for cell in set(cells) if _SPREADSHEET_ERROR_PATTERN.fullmatch(cell)}
    if invalid_cells and options.reader_version > 1:
        index = next(index for index in indices if column.cells[index] in invalid_cells)
        raise UserError(
            f"{table.describe_row(index)} has the spreadsheet error {column.cells[index]} in the column "
            f"{column.name!r}. Correct or clear the cell."
        )
    return label_rules.normalize_names(cells, options)


def _read_labels(selector: ColumnSelector, indices: list[int]) -> list[str | None]:
    if selector.label_policy == "ignored":
        return [None] * len(indices)
    table = selector.table
    options = selector.options
    column = selector.select_column("label")
    if column is None and options.reader_version > 1:
        column = _decode_one_hot_columns(selector)
        if column is None:
            _report_missing_label_column(selector)
    if column is None:
        return [None] * len(indices)
    labels = label_rules.remove_markers(_read_names(table, column, indices, options), options, str(table.path))
    if options.reader_version > 1:
        class_names = sort_naturally(filter(None, labels))
        label_rules.validate_distinct_spellings(class_names, str(table.path))
        for name in filter(_LIST_PATTERN.fullmatch, class_names):
            row = table.describe_row(indices[labels.index(name)])
            raise UserError(f"{row} has several labels: {name}. An example must have one label.")
    return labels


def _decode_one_hot_columns(selector: ColumnSelector) -> Column | None:
    """Returns a label column for a table with one 0/1 column for each class, as Roboflow exports it."""
    columns = selector.list_unused()
    if len(columns) < 2 or not all(_ONE_HOT_VALUES.issuperset(column.cells) for column in columns):
        return None
    names = []
    for index, row in enumerate(zip(*(column.cells for column in columns), strict=True)):
        active_names = [column.name for column, cell in zip(columns, row, strict=True) if cell.startswith("1")]
        if len(active_names) > 1:
            raise UserError(
                f"{selector.table.describe_row(index)} has a 1 in several class columns: {format_names(active_names)}. "
                "An example must have one label. Set `label_column` to classify by one of the columns."
            )
        names.append(active_names[0] if active_names else "")
    _logger.info("%s: using %s as one-hot labels.", selector.table.path, format_names(c.name for c in columns))
    return Column("label", names)


def _report_missing_label_column(selector: ColumnSelector) -> None:
    """Raises or warns if an unused column has few enough distinct values to be the labels."""
    for column in (*selector.list_unused(), *selector.find_named("group")):
        values = list(filter(None, column.cells))
        is_categorical = len(set(values)) <= max(10, len(values) / 2)
        if is_categorical and len(set(values)) > 1:
            alternative = ", or pass the table as `unlabeled` if it has no labels"
            error = selector.make_error("no label column", "`label_column`", alternative)
            if selector.label_policy == "required" and column in selector.list_unused():
                raise error
            _logger.warning("%s", error)
            return


def _remove_empty_classes(items: Items, labels: list[str | None]) -> list[str | None]:
    """Removes each label that only rows without an input have, such as a row of units or totals."""
    class_names: set[str | None] = set()
    for item, label in zip(items, labels, strict=True):
        if label not in class_names and (os.path.lexists(item) if isinstance(item, Path) else len(cast(Sized, item))):
            class_names.add(label)
    if not any(class_names):  # Decoding reports that all the inputs are missing.
        return labels
    return [label if label in class_names else None for label in labels]


def _read_groups(table: Table, column: Column, indices: list[int], options: TableOptions) -> list[str]:
    """Returns the group of each row. Spellings that differ in case, width or digit grouping are one group."""
    if options.reader_version == 1:
        return [column.cells[index] for index in indices]
    names = [unicodedata.normalize("NFKC", name) for name in _read_names(table, column, indices, options)]
    names = [re.sub(r"\D", "", name) if _GROUPED_DIGITS_PATTERN.fullmatch(name) else name for name in names]
    markers = label_rules.find_markers(set(names), TableOptions())
    spellings: dict[str, str] = {}
    for name in sorted(set(names)):
        spellings.setdefault(name.casefold().rstrip("."), "" if name in markers else name)
    return [spellings[name.casefold().rstrip(".")] for name in names]


def _read_split_names(table: Table, column: Column | None, indices: list[int], options: TableOptions) -> list[str]:
    """Returns the split of each row. A row with an empty cell is a training example."""
    if column is None:
        return ["train"] * len(indices)
    cells = [column.cells[index] for index in indices]
    split_names = {cell: get_split_name(cell, options) for cell in set(cells) - {""}}
    unknown_values = sorted(cell for cell, name in split_names.items() if name is None)
    if unknown_values and len(unknown_values) < len(split_names):
        raise UserError(
            f"The column {column.name!r} of {table.path} contains {format_names(unknown_values)}. Its values must be "
            "train, val, test or unlabeled. Correct them, or rename the column."
        )
    if len(unknown_values) > 1:
        _logger.warning(
            "%s: ignored the column %r, since its values (%s) are not train, val, test or unlabeled.",
            *(table.path, column.name, format_names(unknown_values)),
        )
    row_splits = [split_names.get(cell) or "train" for cell in cells]
    # A table that is one split has whichever role it is passed in.
    return ["train"] * len(indices) if set(row_splits) in ({"val"}, {"test"}) else row_splits


def _divide_examples(examples: RawExamples, split_names: list[str]) -> dict[str, RawExamples]:
    if set(split_names) == {"train"}:
        return {"train": examples}
    splits = {}
    for split in dict.fromkeys(split_names):
        indices = [index for index, name in enumerate(split_names) if name == split]
        items = examples.items
        splits[split] = RawExamples(
            items[indices] if isinstance(items, np.ndarray) else cast(Items, [items[index] for index in indices]),
            [None if split == "unlabeled" else examples.labels[index] for index in indices],
            [examples.ids[index] for index in indices],
            None if examples.groups is None else [examples.groups[index] for index in indices],
        )
    return splits


def _list_paraphrase_columns(table: Table) -> list[Column]:
    return [column for column in table.columns if column.name.lower().startswith("paraphrase")]


def _collect_paraphrases(table: Table, text_column: Column, options: TableOptions) -> dict[str, list[str]]:
    paraphrases = collections.defaultdict(list)
    for column in _list_paraphrase_columns(table):
        for text, paraphrase in zip(text_column.cells, column.cells, strict=True):
            if text and paraphrase:
                paraphrases[normalize_text(text, options)].append(normalize_text(paraphrase, options))
    return dict(paraphrases)
