"""Fits the head of a labelling session, and derives from it the next examples and the accuracy curve."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from scipy import stats

from tfssl import propagation
from tfssl.propagation.graph import EmbeddingPool
from tfssl.propagation.heads import fit_heads
from tfssl.propagation.method import build_supervision

_CANDIDATE_COUNT = 100
_CURVE_GROWTH = 1.6

type Labels = tuple[tuple[int, str], ...]  # Example indices and class names, oldest first.


class AccuracyPoint(TypedDict):
    """The accuracy on the random examples, with its 95% Wilson interval, of a head on `label_count` labels."""

    label_count: int
    accuracy: float
    interval: tuple[float, float]


@dataclasses.dataclass(frozen=True)
class Classifier:
    """A head with the names of its outputs."""

    head: propagation.LinearHead
    class_names: list[str]

    def predict_names(self, embeddings: np.ndarray) -> list[str]:
        """Returns the most likely class of each embedding."""
        return [self.class_names[index] for index in self.head.compute_logits(embeddings).argmax(axis=1)]


class Learner:
    """The computations of a session. Apart from `build_graph`, its methods must be called from one thread at a time."""

    def __init__(self, embeddings: np.ndarray, groups: np.ndarray, is_excluded: np.ndarray, seed: int) -> None:
        """Prepares the pool. The examples of the mask `is_excluded` are neither selected nor pseudo-labelled."""
        self._pool = EmbeddingPool(embeddings, propagation.PropagationOptions())
        self._groups = groups
        self._is_excluded = is_excluded
        self._seed = seed
        self._has_graph = False
        self._classifiers: dict[tuple[Labels, bool], Classifier | None] = {}

    def build_graph(self) -> None:
        """Builds the neighbour graph. Until it returns, the heads use only the labels."""
        self._has_graph = len(self._pool.embeddings) > 1 and self._pool.smoothed is not None

    def fit_classifier(self, labels: Labels) -> Classifier | None:
        """Returns the classifier of `feature_propagation`, or `None` if `labels` has fewer than two classes."""
        key = (labels, self._has_graph)
        if key not in self._classifiers:
            self._classifiers[key] = self._fit_uncached(*key)
        return self._classifiers[key]

    def select_candidates(
        self, classifier: Classifier | None, covered: Sequence[int], count: int = _CANDIDATE_COUNT
    ) -> list[int]:
        """Returns the most useful examples to label, given the `covered` ones that are labelled, skipped or shown."""
        embeddings = self._pool.embeddings
        labels = np.full(len(embeddings), -1)
        labels[[index for index in covered if not self._is_excluded[index]]] = 0
        return propagation.select_examples(
            embeddings,
            labels,
            count,
            probabilities=classifier.head.predict_probabilities(embeddings) if classifier else None,
            excluded=self._is_excluded,
            seed=self._seed + len(covered),
        ).tolist()

    def compute_curve(self, labels: Labels, test_labels: Labels, initial_count: int) -> list[AccuracyPoint]:
        """Scores the heads on growing prefixes of `labels`, all on the same `test_labels`.

        Args:
            labels: The training labels.
            test_labels: The labels of the random examples.
            initial_count: The number of leading `labels` that came with the data, which is the shortest prefix.
        """
        sizes = (round(max(initial_count, 4) * _CURVE_GROWTH**step) for step in itertools.count())
        prefixes = [labels[:size] for size in itertools.takewhile(lambda size: size < len(labels), sizes)] + [labels]
        self._classifiers = {key: value for key, value in self._classifiers.items() if key[0] in prefixes}
        if not test_labels:
            return []
        indices, names = zip(*test_labels, strict=True)
        curve = []
        for prefix in prefixes:
            classifier = self.fit_classifier(prefix)
            if classifier:
                predictions = classifier.predict_names(self._pool.embeddings[list(indices)])
                test = stats.binomtest(np.count_nonzero(np.array(predictions) == names), len(names))
                low, high = test.proportion_ci(method="wilson")
                curve.append(AccuracyPoint(label_count=len(prefix), accuracy=test.statistic, interval=(low, high)))
        return curve

    def find_issues(self, labels: Labels) -> dict[int, str]:
        """Returns the more likely class of each example whose label looks wrong, worst first."""
        indices, class_names, class_indices = _encode_labels(labels)
        issues = propagation.find_label_issues(
            self._pool.embeddings[indices], class_indices, groups=self._groups[indices]
        )
        return {int(indices[issue.index]): class_names[issue.predicted_label] for issue in issues}

    def _fit_uncached(self, labels: Labels, use_graph: bool) -> Classifier | None:
        indices, class_names, class_indices = _encode_labels(labels)
        if len(class_names) < 2:
            return None
        is_unlabeled = ~self._is_excluded & use_graph
        is_unlabeled[indices] = False
        supervision = build_supervision(self._pool, indices, class_indices, len(class_names), self._groups[indices])
        return Classifier(
            fit_heads(self._pool, supervision, np.flatnonzero(is_unlabeled), self._seed).head, class_names
        )


def _encode_labels(labels: Labels) -> tuple[np.ndarray, list[str], np.ndarray]:
    """Returns the example indices, the class names, and the class index of each example."""
    class_names, class_indices = np.unique(np.array([name for _, name in labels], object), return_inverse=True)
    return np.array([index for index, _ in labels], int), class_names.tolist(), class_indices
