"""A labelling session: answers the page at once, and refits the head in the background."""

import collections
import logging
import threading
from collections.abc import Callable, Mapping
from typing import Self, TypedDict

from tfssl.labeling.examples import LabelingExamples
from tfssl.labeling.label_store import Edit, LabelStore
from tfssl.labeling.label_table import SKIPPED, Record
from tfssl.labeling.learner import AccuracyPoint, Classifier, Labels, Learner
from tfssl.labeling.sampling import ExampleQueue

_logger = logging.getLogger(__name__)


class ExampleView(TypedDict):
    """An example as the page shows it. A random example never has a suggestion, and an image has no text."""

    index: int
    id: str
    text: str | None
    label: str | None
    suggestion: str | None
    is_random: bool


class SessionStatus(TypedDict):
    """What the page shows beside the examples. `classes` has the name and the label count of each class."""

    classes: list[tuple[str, int]]
    label_count: int
    test_count: int
    skipped_count: int
    example_count: int
    issue_count: int
    random_fraction: float
    curve: list[AccuracyPoint]
    is_fitting: bool
    error: str | None
    train_command: str


class LabelingSession:
    """The thread-safe state behind the page. As a context manager, it runs the background threads.

    Attributes:
        examples: The examples.
    """

    def __init__(
        self, examples: LabelingExamples, store: LabelStore, train_command: str, random_fraction: float, seed: int
    ) -> None:
        self.examples = examples
        self._store = store
        self._train_command = train_command
        self._random_fraction = random_fraction
        self._queue = ExampleQueue(store.is_reserved, store.is_duplicate, random_fraction, seed)
        self._learner = Learner(examples.embeddings, store.group_indices, store.is_reserved | store.is_duplicate, seed)
        self._candidates = self._learner.select_candidates(None, list(store.records))
        self._classifier: Classifier | None = None
        self._curve: list[AccuracyPoint] = []
        self._issues: dict[int, str] = {}
        self._reviewed: set[int] = set()
        self._error: str | None = None

        self._condition = threading.Condition()
        self._is_outdated = True
        self._is_fitting = False
        self._is_closed = False
        self._refit_thread = threading.Thread(target=self._refit_until_closed, daemon=True)

    def __enter__(self) -> Self:
        threading.Thread(target=self._run_logged, args=[self._build_graph], daemon=True).start()
        self._refit_thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()
        self._refit_thread.join()

    def get_status(self) -> SessionStatus:
        """Returns the counts and the accuracy curve."""
        with self._condition:
            records = self._store.records
            counts = collections.Counter(record.label for record in records.values())
            return SessionStatus(
                classes=[(name, counts[name]) for name in self._store.class_names],
                label_count=len(records) - counts[SKIPPED],
                test_count=len(_list_labels(records, is_test=True)),
                skipped_count=counts[SKIPPED],
                example_count=int((~self._store.is_duplicate).sum()),
                issue_count=len(self._get_open_issues()),
                random_fraction=self._random_fraction,
                curve=self._curve,
                is_fitting=self._is_outdated or self._is_fitting,
                error=self._error,
                train_command=self._train_command,
            )

    def list_next_examples(self, count: int) -> list[ExampleView]:
        """Returns the next examples to label, with the latest head's suggestions. It never waits for a refit."""
        with self._condition:
            records = self._store.records
            labeled = (index for index in records.keys() - self._store.initial_indices if records[index].label)
            indices = self._queue.list_next(count, self._candidates, records, labeled)
            if self._classifier is None:
                return [self._describe_example(index, None) for index in indices]
            suggestions = self._classifier.predict_names(self.examples.embeddings[indices])
            return list(map(self._describe_example, indices, suggestions, strict=True))

    def list_issues(self, count: int) -> list[ExampleView]:
        """Returns training examples whose labels look wrong. Test labels are exempt, to keep the score unbiased."""
        with self._condition:
            return [self._describe_example(index, name) for index, name in self._get_open_issues()[:count]]

    def apply_edit(self, edit: Edit) -> Edit:
        """Stores an edit, and returns the edit that undoes it."""
        with self._condition:
            self._store.apply_edit(edit)
            reopened = [change.index for change in reversed(edit.changes) if change.label is None]
            self._queue.update_offered(self._store.records, reopened)
            self._reviewed.update(change.index for change in edit.changes if change.label == change.previous)
            self._request_refit()
            return edit.build_inverse()

    def add_class(self, name: str) -> Edit:
        """Adds a class, and returns the edit that removes it."""
        return self.apply_edit(Edit(add_classes=(self._store.normalize_class_name(name),)))

    def rename_class(self, old_name: str, new_name: str) -> Edit:
        """Renames a class or merges it into another, and returns the edit that undoes this."""
        with self._condition:
            return self.apply_edit(self._store.build_rename_edit(old_name, new_name))

    def refit_head(self) -> None:
        """Updates the head, the candidates, the curve and the label issues, in the order of their urgency."""
        with self._condition:
            self._is_outdated = False
            records = self._store.records
            covered = [*records, *self._queue.offered]
        labels = _list_labels(records, is_test=False)
        self._classifier = self._learner.fit_classifier(labels)
        self._candidates = self._learner.select_candidates(self._classifier, covered)
        test_labels = _list_labels(records, is_test=True)
        self._curve = self._learner.compute_curve(labels, test_labels, len(self._store.initial_indices))
        if not self._is_outdated:
            self._issues = self._learner.find_issues(labels)

    def _describe_example(self, index: int, suggestion: str | None) -> ExampleView:
        is_random = bool(self._store.is_reserved[index])
        return ExampleView(
            index=index,
            id=str(self.examples.ids[index]),
            text=self.examples.inputs[index] if self.examples.are_texts else None,
            label=self._store.get_label(index),
            suggestion=suggestion if suggestion in self._store.class_names and not is_random else None,
            is_random=is_random,
        )

    def _get_open_issues(self) -> list[tuple[int, str]]:
        return [
            (index, name)
            for index, name in self._issues.items()
            if index not in self._reviewed and self._store.get_label(index) not in (None, SKIPPED, name)
        ]

    def _request_refit(self) -> None:
        with self._condition:
            self._is_outdated = True
            self._condition.notify_all()

    def _build_graph(self) -> None:
        self._learner.build_graph()
        self._request_refit()

    def _refit_until_closed(self) -> None:
        while True:
            with self._condition:
                self._is_fitting = False
                self._condition.wait_for(lambda: self._is_outdated or self._is_closed)
                if self._is_closed:
                    return
                self._is_fitting = True
            self._run_logged(self.refit_head)

    def _run_logged(self, function: Callable[[], None]) -> None:
        """Reports a failure of a background computation. Labelling and saving do not depend on it."""
        try:
            function()
        except Exception as error:
            _logger.exception("Fitting the head failed.")
            self._error = f"Fitting the head failed ({error!r}). Labels are still saved."


def _list_labels(records: Mapping[int, Record], is_test: bool) -> Labels:
    return tuple((index, item.label) for index, item in records.items() if item.label and item.is_test == is_test)
