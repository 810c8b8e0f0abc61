"""Fits the labels-only head and the propagated head on a pool whose graph may be reused."""

import dataclasses
from typing import Self

import numpy as np
from scipy import special

from tfssl.propagation import class_names, guard
from tfssl.propagation.graph import EmbeddingPool
from tfssl.propagation.linear_head import LinearHead, encode_one_hot, fit_logistic_regression

MIN_UNLABELED_COUNT = 20
# Every example shapes the graph, but a linear student gains nothing from more pseudo-labels than this.
_MAX_STUDENT_EXAMPLE_COUNT = 40_000
_SHARPENING = 3.0
_LABELED_EXAMPLE_WEIGHT = 5.0
_STUDENT_PENALTY = 0.1
_STUDENT_ITERATIONS = 25


@dataclasses.dataclass(frozen=True)
class Supervision:
    """What is known about the classes of an `EmbeddingPool`.

    Attributes:
        indices: The indices of the labelled examples in the pool.
        labels: Their class indices.
        groups: Their group indices.
        class_count: The number of outputs of the heads.
        penalty: The L2 penalty of the regressions on the labels.
        name_directions: The result of `compute_name_directions`, or `None` if the names have no embeddings.
    """

    indices: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    class_count: int
    penalty: float
    name_directions: np.ndarray | None = None

    def select_examples(self, mask: np.ndarray) -> Self:
        """Returns a copy with only the labelled examples for which `mask` is true."""
        return dataclasses.replace(self, indices=self.indices[mask], labels=self.labels[mask], groups=self.groups[mask])

    def fit_head(self, features: np.ndarray, name_features: np.ndarray | None = None) -> LinearHead:
        """Fits a regression on the `features` of the labelled examples, and on one extra row for each class name."""
        labels = self.labels
        if name_features is not None:
            present = np.unique(labels)
            features = np.vstack([features, name_features[present]])
            labels = np.concatenate([labels, present])
        return fit_logistic_regression(features, encode_one_hot(labels, self.class_count), self.penalty)


@dataclasses.dataclass(frozen=True)
class FittedHeads:
    """The head to deploy, the labels-only head, and what distinguishes them.

    Attributes:
        head: The head to deploy. It equals `baseline_head` if it uses neither unlabelled examples nor class names.
        baseline_head: The labels-only head.
        uses_unlabeled: Whether the unlabelled examples contribute to `head`.
        uses_class_names: Whether the embeddings of the class names contribute to `head`.
        reason: One sentence that explains `uses_unlabeled`.
    """

    head: LinearHead
    baseline_head: LinearHead
    uses_unlabeled: bool
    uses_class_names: bool
    reason: str


def fit_heads(pool: EmbeddingPool, supervision: Supervision, unlabeled_indices: np.ndarray, seed: int) -> FittedHeads:
    """Fits both heads.

    Args:
        pool: All examples.
        supervision: The labels, of at least two classes.
        unlabeled_indices: The examples of `pool` that get pseudo-labels.
        seed: The seed for sampling from a large pool.
    """
    labeled = pool.embeddings[supervision.indices]
    baseline_head = supervision.fit_head(labeled)
    head = baseline_head
    directions = supervision.name_directions
    if directions is not None and class_names.names_agree_with_labels(directions, labeled, supervision.labels):
        head = supervision.fit_head(labeled, class_names.compute_name_embeddings(directions, pool))
    else:
        directions = None

    if len(unlabeled_indices) < MIN_UNLABELED_COUNT:
        decision = guard.GuardDecision(
            0.0,
            f"There are {len(unlabeled_indices)} unlabelled examples, and propagation needs {MIN_UNLABELED_COUNT}, "
            "so the head is fitted without them.",
        )
    else:
        decision = guard.weigh_propagation(pool, supervision.indices, supervision.labels, supervision.groups)
    if decision.weight > 0:
        sample = np.random.default_rng(seed).permutation(unlabeled_indices)[:_MAX_STUDENT_EXAMPLE_COUNT]
        head = _average_heads(head, _fit_student(pool, supervision, directions, sample), decision.weight)
    return FittedHeads(head, baseline_head, decision.weight > 0, directions is not None, decision.reason)


def _fit_student(
    pool: EmbeddingPool, supervision: Supervision, name_directions: np.ndarray | None, unlabeled_indices: np.ndarray
) -> LinearHead:
    """Fits a teacher on the graph features, and distils its pseudo-labels into a head that needs no graph."""
    name_features = None
    if name_directions is not None:
        name_features = class_names.compute_name_graph_features(name_directions, pool)
    teacher = supervision.fit_head(pool.get_graph_features(supervision.indices), name_features)
    logits = pool.get_graph_features(unlabeled_indices) @ teacher.kernel + teacher.bias
    # A class with no label must get exactly no weight, or class balancing would amplify its rounding errors.
    logits[:, np.bincount(supervision.labels, minlength=supervision.class_count) == 0] = -np.inf
    targets = np.vstack(
        [
            _LABELED_EXAMPLE_WEIGHT * encode_one_hot(supervision.labels, supervision.class_count),
            special.softmax(_SHARPENING * logits, axis=1),
        ]
    )
    features = pool.embeddings[np.concatenate([supervision.indices, unlabeled_indices])]
    return fit_logistic_regression(features, targets, _STUDENT_PENALTY, _STUDENT_ITERATIONS)


def _average_heads(first: LinearHead, second: LinearHead, second_weight: float) -> LinearHead:
    fraction = second_weight / (1 + second_weight)
    return LinearHead(
        (1 - fraction) * first.kernel + fraction * second.kernel, (1 - fraction) * first.bias + fraction * second.bias
    )
