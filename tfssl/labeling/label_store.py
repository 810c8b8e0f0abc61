"""The labels and classes of a session, which change only through reversible edits."""

from collections.abc import Iterable
from typing import Annotated

import numpy as np
import pydantic

from tfssl.data.readers import labels as label_rules
from tfssl.data.source import TableOptions, sort_naturally
from tfssl.errors import UserError
from tfssl.labeling import sampling
from tfssl.labeling.examples import LabelingExamples
from tfssl.labeling.label_table import SKIPPED, LabelTable, Record
from tfssl.settings import Settings

_MAX_CLASS_NAME_LENGTH = 200


class LabelChange(Settings):
    """A new value for one example. A value is a class name, `SKIPPED`, or `None` for no answer.

    Attributes:
        index: The example.
        previous: The value that the page showed. The change is rejected if another tab has replaced it.
        label: The new value.
    """

    index: Annotated[int, pydantic.Field(ge=0, strict=True)]
    previous: str | None = None
    label: str | None


class Edit(Settings):
    """Changes that are stored together or not at all. A class that still has labels is not removed."""

    changes: tuple[LabelChange, ...] = ()
    add_classes: tuple[str, ...] = ()
    remove_classes: tuple[str, ...] = ()

    def build_inverse(self) -> Edit:
        """Returns the edit that undoes this one."""
        changes = (LabelChange(index=item.index, previous=item.label, label=item.previous) for item in self.changes)
        return Edit(changes=tuple(changes)[::-1], add_classes=self.remove_classes, remove_classes=self.add_classes)


class LabelStore:
    """Keeps the labels in memory and in a `LabelTable`. It is not thread-safe.

    Attributes:
        records: The answers by example index, oldest first. An edit replaces the dictionary and never mutates it.
        class_names: All classes, including those that have no label yet.
        initial_indices: The examples that have a label in the data itself.
        is_duplicate: A mask of the examples that repeat an earlier one, and are never shown.
        group_indices: The group of each example. An example that is in no group has an index of its own.
        is_reserved: A mask of the examples from which the random test examples are drawn. None is ever trained on.
    """

    def __init__(
        self,
        table: LabelTable,
        examples: LabelingExamples,
        options: TableOptions,
        class_names: Iterable[str],
        random_fraction: float,
        seed: int,
    ) -> None:
        self._table = table
        self._options = options
        initial = {table.first_indices[index]: Record(name) for index, name in enumerate(examples.labels) if name}
        stored = table.read_records()
        self.records = initial | {index: item for index, item in stored.items() if item.label or index not in initial}
        self.initial_indices = frozenset(initial)
        self.is_duplicate = np.array(table.first_indices) != np.arange(len(examples.ids))
        self.group_indices = sampling.encode_groups(examples.groups)
        self.is_reserved = sampling.reserve_test_examples(self.group_indices, self.records, random_fraction, seed)

        used_names = sort_naturally(record.label for record in self.records.values() if record.label)
        self.class_names = list(dict.fromkeys([*map(self.normalize_class_name, class_names), *used_names]))
        self._validate_class_names(self.class_names)

    def normalize_class_name(self, name: str) -> str:
        """Returns `name` as the table reader will spell it."""
        return label_rules.normalize_names([name], self._options)[0]

    def get_label(self, index: int) -> str | None:
        """Returns the class name of an example, `SKIPPED`, or `None` if it has no answer."""
        return self.records[index].label if index in self.records else None

    def build_rename_edit(self, old_name: str, new_name: str) -> Edit:
        """Returns the edit that renames a class, or that merges it into `new_name` if that class exists."""
        new_name = self.normalize_class_name(new_name)
        if old_name not in self.class_names:
            raise UserError(f"There is no class {old_name!r}. Another tab may have renamed it.")
        changes = tuple(
            LabelChange(index=index, previous=old_name, label=new_name)
            for index, record in self.records.items()
            if record.label == old_name
        )
        added = () if new_name in self.class_names else (new_name,)
        return Edit(changes=changes, add_classes=added, remove_classes=() if new_name == old_name else (old_name,))

    def apply_edit(self, edit: Edit) -> None:
        """Writes an edit to disk, and only then applies it in memory.

        Raises:
            UserError: If the edit is invalid, conflicts with an earlier one, or cannot be written.
        """
        # A renamed class keeps its position, and so its keyboard shortcut.
        positions = [index for index, name in enumerate(self.class_names) if name in edit.remove_classes]
        position = min(positions, default=len(self.class_names))
        added_names = [name for name in dict.fromkeys(edit.add_classes) if name not in self.class_names]
        class_names = [*self.class_names[:position], *added_names, *self.class_names[position:]]
        records = dict(self.records)
        for change in edit.changes:
            self._validate_change(change, class_names)
            if change.label is None:
                records.pop(change.index, None)
            else:
                records[change.index] = Record(change.label, bool(self.is_reserved[change.index]))
        unused_names = set(edit.remove_classes) - {record.label for record in records.values()}
        class_names = [name for name in class_names if name not in unused_names]
        if edit.add_classes:
            self._validate_class_names(class_names)

        if records != self.records:
            self._table.write_records(records)
        self.records = records
        self.class_names = class_names

    def _validate_change(self, change: LabelChange, class_names: list[str]) -> None:
        if change.index >= len(self.is_duplicate) or self.is_duplicate[change.index]:
            raise UserError(f"There is no example with the index {change.index}.")
        if change.label not in (None, SKIPPED, *class_names):
            raise UserError(f"There is no class {change.label!r}. Another tab may have renamed it.")
        current = self.get_label(change.index)
        # A request that is repeated, because its response was lost, finds its own label.
        if current != change.previous and current != change.label:
            described = f"the label {current!r}" if current else "no label"
            raise UserError(f"Another tab has changed this example, which now has {described}. Nothing was saved.")

    def _validate_class_names(self, class_names: list[str]) -> None:
        for name in class_names:
            if not 0 < len(name) <= _MAX_CLASS_NAME_LENGTH or name != self.normalize_class_name(name):
                raise UserError(
                    f"A class name must have 1 to {_MAX_CLASS_NAME_LENGTH} characters and single spaces between its "
                    f"words, but is {name[:_MAX_CLASS_NAME_LENGTH]!r}."
                )
        markers = label_rules.find_markers(class_names, self._options)
        if markers:
            raise UserError(f'{min(markers)!r} means "unlabelled" in a table. Choose another class name.')
        label_rules.validate_distinct_spellings(class_names, "The class list")
