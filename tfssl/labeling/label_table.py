"""The output table of a labelling session, which is also all of its stored state."""

import contextlib
import dataclasses
import itertools
import logging
import os
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import filelock

from tfssl import files
from tfssl.data import table_io
from tfssl.data.source import TableOptions, format_names
from tfssl.errors import UserError
from tfssl.labeling.examples import LabelingExamples

SKIPPED = ""
_logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Record:
    """The user's answer for one example.

    Attributes:
        label: A class name, or `SKIPPED`.
        is_test: Whether the example was drawn at random, and is used only for scoring.
    """

    label: str
    is_test: bool = False


@contextlib.contextmanager
def lock_output(output: Path) -> Iterator[None]:
    """Reserves `output` for this process.

    Raises:
        UserError: If `output` is no CSV path, its directory is not writable, or another session is using it.
    """
    if output.suffix.lower() != ".csv" or output.is_dir():
        raise UserError(f"`output` must be a file that ends in .csv, but is {output}.")
    lock = filelock.FileLock(output.with_name(f".{output.name}.lock"), blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UserError(f"Another labelling session is writing {output}. Use its page, or stop it first.") from None
    except OSError as error:
        raise UserError(f"Cannot write to {output.parent}: {error.strerror}. Choose another `output`.") from None
    try:
        yield
    finally:
        lock.release()


class LabelTable:
    """Reads and durably rewrites a CSV with the columns id, text or file, label, split and, optionally, group.

    Rows are matched to examples by their text or file, so the data may be reordered or extended between sessions.
    The table uses the column names and the encoding of the data, so that one `train` command can read both.

    Attributes:
        path: The CSV file.
        first_indices: For each example, the index of the first example with the same text or file.
    """

    def __init__(self, path: Path, examples: LabelingExamples, options: TableOptions) -> None:
        self.path = path
        self._examples = examples
        self._options = options
        self._cells = examples.list_input_cells(path)
        self._indices_by_cell: dict[str, int] = {}
        self.first_indices = [
            self._indices_by_cell.setdefault(_normalize_cell(cell), index) for index, cell in enumerate(self._cells)
        ]
        self._input_column = options.text_column or options.file_column or ("text" if examples.are_texts else "file")
        self._group_column = options.group_column or "group"
        self._columns = list(dict.fromkeys(["id", self._input_column, "label", "split"]))
        if any(examples.groups):
            self._columns.append(self._group_column)
        self._unmatched_rows: list[dict[str, str]] = []
        self._version = self._get_version()

    def read_records(self) -> dict[int, Record]:
        """Returns the stored records by example index, in file order. Rows of other examples stay in the file.

        Raises:
            UserError: If the file is not the output of a session on this data.
        """
        records = {}
        self._unmatched_rows = []
        for row in self._read_rows():
            index = self._indices_by_cell.get(_normalize_cell(row[self._input_column]))
            if index is None:
                self._unmatched_rows.append(row)
            else:
                records[index] = Record(row["label"], row["split"] == "test")

        unmatched = [row[self._input_column] for row in self._unmatched_rows]
        if len(unmatched) > len(records):
            raise UserError(
                f"{self.path} contains the labels of another data set: {len(unmatched)} of its rows are not in `data`, "
                f"such as {format_names(unmatched[:1])}. Choose another `output`."
            )
        if unmatched:
            _logger.warning("%s keeps rows that are missing from the data: %s.", self.path, format_names(unmatched))
        return records

    def write_records(self, records: Mapping[int, Record]) -> None:
        """Replaces the file atomically, and returns once the new content is on disk.

        Raises:
            UserError: If the file cannot be written, or another program has changed it. It is then unchanged.
        """
        if self._get_version() not in (self._version, None):
            raise UserError(f"Another program has changed {self.path}. Restart the command to continue from that file.")
        rows = itertools.chain(self._unmatched_rows, itertools.starmap(self._format_row, records.items()))
        try:
            if not self._examples.are_texts and self._examples.paths is None:
                self._write_missing_images(records)
            with _open_durably(self.path, "w", encoding=self._options.encoding or "utf-8", newline="") as file:
                cells = ([row.get(column, "") for column in self._columns] for row in rows)
                table_io.write_csv(file, itertools.chain([self._columns], cells))
        except (OSError, UnicodeEncodeError) as error:
            raise UserError(f"Cannot write {self.path}: {error}. It still contains all the earlier labels.") from None
        self._version = self._get_version()

    def _read_rows(self) -> list[dict[str, str]]:
        if not self.path.exists() or not self.path.stat().st_size:
            return []
        columns = table_io.read_table(self.path, self._options).columns
        names = [column.name for column in columns]
        if names != self._columns:
            raise UserError(
                f"{self.path} is not a label table of this data: its columns are {format_names(names)}, not "
                f"{format_names(self._columns)}. Choose another `output`."
            )
        rows = zip(*(column.cells for column in columns), strict=True)
        return [dict(zip(names, row, strict=True)) for row in rows if any(row)]

    def _format_row(self, index: int, record: Record) -> dict[str, str]:
        return {
            "id": str(self._examples.ids[index]),
            self._input_column: self._cells[index],
            "label": record.label,
            "split": "test" if record.is_test and record.label != SKIPPED else "train",
            self._group_column: self._examples.groups[index],
        }

    def _write_missing_images(self, records: Mapping[int, Record]) -> None:
        for index in records:
            path = self.path.parent / self._cells[index]
            if not path.exists():
                with _open_durably(path, "wb") as file:
                    file.write(self._examples.encode_image(index))

    def _get_version(self) -> tuple[int, int] | None:
        if not self.path.exists():
            return None
        status = self.path.stat()
        return status.st_mtime_ns, status.st_size


def _normalize_cell(cell: str) -> str:
    """Removes the differences that writing and reading a cell can introduce."""
    return " ".join(unicodedata.normalize("NFC", cell).replace("\0", "").split())


@contextlib.contextmanager
def _open_durably(path: Path, mode: str, **options: Any) -> Iterator[IO[Any]]:
    """Opens a file that replaces `path` atomically, and survives a power failure once the block has ended."""
    with files.atomic_write(path) as temporary_path, temporary_path.open(mode, **options) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    if os.name == "posix":
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
