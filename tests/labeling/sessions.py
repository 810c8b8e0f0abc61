"""Small labelling sessions on synthetic embeddings."""

import csv
import dataclasses

import numpy as np

from tests import helpers
from tests.propagation.clusters import make_clusters
from tfssl.data.source import TableOptions
from tfssl.labeling.examples import LabelingExamples
from tfssl.labeling.label_store import Edit, LabelChange, LabelStore
from tfssl.labeling.label_table import LabelTable
from tfssl.labeling.session import LabelingSession

CLASS_NAMES = ("cat", "dog", "bird")
EMBEDDINGS, _CLASS_INDICES, _ = make_clusters([40, 40, 40], noise=0.5)
TRUE_LABELS = [CLASS_NAMES[index] for index in _CLASS_INDICES]


def make_examples(**fields):
    """Returns 120 unlabelled texts in three well-separated classes, with any `fields` replaced."""
    texts = np.array([f"text {index}" for index in range(120)], object)
    examples = LabelingExamples(np.arange(120), texts, None, np.full(120, None), np.full(120, ""), EMBEDDINGS)
    return dataclasses.replace(examples, **fields)


def make_edit(index, label, previous=None):
    return Edit(changes=(LabelChange(index=index, label=label, previous=previous),))


def answer_examples(session, count):
    """Gives the next `count` examples their true labels, and returns them as the page displays them."""
    views = []
    for _ in range(count):
        [example] = session.list_next_examples(1)
        session.apply_edit(make_edit(example["index"], TRUE_LABELS[example["index"]]))
        views.append(example)
    return views


class SessionTestCase(helpers.TestCase):
    def setUp(self):
        super().setUp()
        self.output = self.create_temp_directory() / "labels.csv"

    def open_store(self, examples=None, class_names=CLASS_NAMES, options=None):
        examples = examples or make_examples()
        options = options or TableOptions()
        return LabelStore(LabelTable(self.output, examples, options), examples, options, class_names, 0.2, seed=0)

    def open_session(self, examples=None, class_names=CLASS_NAMES):
        """Returns a session whose background threads are not running."""
        examples = examples or make_examples()
        return LabelingSession(examples, self.open_store(examples, class_names), "tfssl train", 0.2, seed=0)

    def read_rows(self):
        with self.output.open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    def read_labels(self):
        return [row["label"] for row in self.read_rows()]
