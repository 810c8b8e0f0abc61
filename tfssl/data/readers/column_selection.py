"""Selects the column of a table that has each role: text or file, label, id, group and split."""

import logging
import os
from dataclasses import dataclass
from typing import Literal

from tfssl.data.readers import file_listing
from tfssl.data.source import TableOptions, format_names
from tfssl.data.tables import headers
from tfssl.data.tables.base import Column, Table
from tfssl.errors import UserError

# Whether the labels of a table must be found, are read if present, or are not read.
type LabelPolicy = Literal["required", "optional", "ignored"]

_MAX_LISTED_COLUMNS = 30
# Label Studio adds these columns to every CSV and JSON-MIN export.
_ANNOTATION_METADATA = {"annotationid", "annotator", "createdat", "updatedat", "leadtime"}
_logger = logging.getLogger(__name__)


@dataclass
class ColumnSelector:
    """Assigns the columns of one table to roles. A column has at most one role, apart from being the id."""

    table: Table
    options: TableOptions
    label_policy: LabelPolicy

    def __post_init__(self) -> None:
        self._selected: list[Column] = []

    def select_input(self) -> tuple[Column, Literal["text", "file"]]:
        """Returns the input column and its role."""
        if self.options.text_column and self.options.file_column:
            raise UserError("Set only one of `text_column` and `file_column`: a model reads either texts or images.")
        role = self._choose_input_role()
        column = self.select_column(role)
        if column is None:
            raise self.make_error(f"no column {headers.get_requested_name(role, self.options)!r}", f"`{role}_column`")
        return column, role

    def select_column(self, role: str) -> Column | None:
        """Returns the column that the options name for `role`, or else the one with a conventional name."""
        requested_name = headers.get_requested_name(role, self.options)
        candidates = self.find_named(requested_name) if requested_name else []
        if requested_name and not candidates and role not in ("text", "file"):
            self._report_absent_column(role, requested_name)
        candidates = candidates or self._find_conventional(role)
        if len(candidates) > 1:
            if len({headers.normalize_name(column.name) for column in candidates}) == 1:
                name = candidates[0].name.lower()
                raise UserError(f"{self.table.path} has two columns named {name!r}. Rename or remove one.")
            names = format_names(column.name for column in candidates)
            remedy = "Rename all but one" if role == "split" else f"Set `{role}_column` to one of them"
            raise UserError(f"{self.table.path} has several possible {role} columns: {names}. {remedy}.")
        if not candidates:
            return None
        column = candidates[0]
        if column.error:
            raise UserError(column.error)
        if column not in self.find_named(requested_name or "", *headers.PRIMARY_NAMES[role]):
            _logger.info("%s: using %r as the %s column.", self.table.path, column.name, role)
        self._selected.append(column)
        return column

    def find_named(self, *names: str) -> list[Column]:
        """Returns the columns that have one of `names`."""
        keys = set(map(headers.normalize_name, names)) - {""}
        return [column for column in self.table.columns if headers.normalize_name(column.name) in keys]

    def list_unused(self) -> list[Column]:
        """Returns the non-empty columns that have no role and are neither paraphrases nor annotation metadata."""
        return [
            column
            for column in self.table.columns
            if column not in self._selected
            and any(column.cells)
            and headers.normalize_name(column.name) not in _ANNOTATION_METADATA
            and not column.name.lower().startswith("paraphrase")
        ]

    def make_error(self, problem: str, parameters: str, alternative: str = "") -> UserError:
        """Returns an error that states `problem`, lists the columns, and names the parameters that select one."""
        names = format_names((column.name for column in self.table.columns), _MAX_LISTED_COLUMNS)
        return UserError(
            f"{self.table.path} has {problem}. Its columns are {names}. Set {parameters} to one of them{alternative}."
        )

    def _choose_input_role(self) -> Literal["text", "file"]:
        if self.options.text_column or self.options.file_column:
            role: Literal["text", "file"] = "text" if self.options.text_column else "file"
            requested_name = self.options.text_column or self.options.file_column or ""
            # Another table of the command, such as one that `suggest` wrote, may use the primary name instead.
            if self.find_named(requested_name) or (self.label_policy != "required" and self.find_named(role)):
                return role
            raise self.make_error(f"no column {requested_name!r}", f"`{role}_column`")
        text_columns = self._find_conventional("text")
        file_columns = self._find_conventional("file")
        if not text_columns and not file_columns:
            alternative = ', or to a position such as "#1" if the table has no header'
            raise self.make_error("no column of texts or files", "`text_column` or `file_column`", alternative)
        if not text_columns:
            return "file"
        return self._choose_between(text_columns[0], file_columns)

    def _choose_between(self, text_column: Column, file_columns: list[Column]) -> Literal["text", "file"]:
        image_columns = [column for column in file_columns if any(_list_image_names(column))]
        if self.options.reader_version == 1:
            return "file" if image_columns else "text"
        is_primary_text = text_column in self.find_named("text")
        if (
            image_columns
            and not is_primary_text
            and image_columns[0] in self.find_named(*headers.PRIMARY_NAMES["file"])
        ):
            return "file"  # The other column is a remark, such as "comment".
        if image_columns or (file_columns and not is_primary_text):
            raise UserError(
                f"{self.table.path} has texts in {text_column.name!r} and file names in {file_columns[0].name!r}. "
                "Set `text_column` to read the texts, or `file_column` to read the files."
            )
        if 2 * len(_list_image_names(text_column)) > sum(map(bool, text_column.cells)):
            raise UserError(
                f"The column {text_column.name!r} of {self.table.path} contains image file names. Set `file_column` "
                "to it to read the images, or `text_column` to classify the names as texts."
            )
        return "text"

    def _find_conventional(self, role: str) -> list[Column]:
        reserved = self.find_named(
            *(headers.get_requested_name(other, self.options) or "" for other in ("text", "file", "label", "group"))
        )
        synonyms = headers.SYNONYMS[role] if self.options.reader_version > 1 else ()
        for names in (*([name] for name in headers.PRIMARY_NAMES[role]), synonyms):
            columns = [column for column in self.find_named(*names) if role == "id" or column not in reserved]
            if columns:
                return columns
        return self._find_file_ids() if role == "file" else []

    def _find_file_ids(self) -> list[Column]:
        """Returns the id column of a table that has only ids and labels, where the ids can only name files."""
        label_names = (*headers.PRIMARY_NAMES["label"], *headers.SYNONYMS["label"], self.options.label_column or "")
        columns = self.find_named("id")
        has_other_columns = len(self.find_named("id", "split", "group", *label_names)) < len(self.table.columns)
        return [] if has_other_columns else columns

    def _report_absent_column(self, role: str, name: str) -> None:
        if self.label_policy == "required":
            raise self.make_error(f"no column {name!r}", f"`{role}_column`")
        if role == "id":
            _logger.warning("%s has no column %r, so `id_column` does not apply to it.", self.table.path, name)


def _list_image_names(column: Column) -> list[str]:
    suffixes = file_listing.get_image_suffixes()
    return [cell for cell in column.cells if os.path.splitext(cell[-8:])[1].lower() in suffixes]
