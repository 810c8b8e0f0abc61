"""Finds the labels that a classifier on the other labels contradicts."""

import dataclasses

import numpy as np
from scipy import special

from tfssl.propagation import baseline, folds
from tfssl.propagation.linear_head import normalize_rows

_FOLD_COUNT = 5
# Wrong labels are expected here, and this penalty keeps the classifier from fitting them.
_PENALTY = 0.4
_MIN_CONFIDENCE = 0.6
_MAX_LABEL_PROBABILITY = 0.15
_MIN_CLASS_SIZE = 3


@dataclasses.dataclass(frozen=True)
class LabelIssue:
    """A label that looks wrong: the example's index, the more likely class, and the probability of that class."""

    index: int
    predicted_label: int
    confidence: float


def find_label_issues(
    embeddings: np.ndarray, labels: np.ndarray, *, groups: np.ndarray | None = None
) -> list[LabelIssue]:
    """Finds the examples for which a cross-validated, calibrated classifier is confident of another class.

    Args:
        embeddings: The labelled embeddings, of shape `[example_count, dimension]`.
        labels: Their class indices, of shape `[example_count]`.
        groups: An id for each example. Examples with the same id are held out together.

    Returns:
        The issues, with the most confident first. Classes of fewer than 3 examples are not checked.
    """
    labels = np.asarray(labels)
    if len(np.unique(labels)) < 2:
        return []
    fold_indices = folds.assign_folds(labels, folds.encode_groups(groups, len(labels)), _FOLD_COUNT, seed=0)
    indices = np.flatnonzero((fold_indices != folds.NEVER_HELD_OUT) & (np.bincount(labels)[labels] >= _MIN_CLASS_SIZE))
    if not len(indices):
        return []

    logits = baseline.predict_held_out_logits(normalize_rows(embeddings), labels, fold_indices, _PENALTY)[indices]
    scale, _ = baseline.fit_logit_scale(logits, labels[indices])
    issues = [
        LabelIssue(int(index), int(probabilities.argmax()), float(probabilities.max()))
        for index, probabilities in zip(indices, special.softmax(scale * logits, axis=1), strict=True)
        if probabilities.max() >= _MIN_CONFIDENCE and probabilities[labels[index]] <= _MAX_LABEL_PROBABILITY
    ]
    return sorted(issues, key=lambda issue: -issue.confidence)
