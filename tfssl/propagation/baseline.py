"""The labels-only head: a class-balanced logistic regression whose penalty is chosen by cross-validation."""

import numpy as np
from scipy import special

from tfssl.errors import UserError
from tfssl.propagation import folds
from tfssl.propagation.linear_head import LinearHead, encode_one_hot, fit_logistic_regression, normalize_rows

DEFAULT_PENALTY = 0.05
_PENALTIES = (DEFAULT_PENALTY, 0.4, 3.0)
# With fewer labels, the penalty hardly changes the predictions, and cross-validation cannot rank the values.
_MIN_LABELS_PER_CLASS_FOR_TUNING = 10
_TUNING_FOLD_COUNT = 3
_LOGIT_SCALES = np.geomspace(0.25, 32, 22, dtype=np.float32)


def fit_baseline_head(
    embeddings: np.ndarray, labels: np.ndarray, class_count: int, *, groups: np.ndarray | None = None
) -> LinearHead:
    """Fits the labels-only head, with equal weight for every class.

    Args:
        embeddings: The labelled embeddings, of shape `[example_count, dimension]`.
        labels: Their class indices, of shape `[example_count]`.
        class_count: The number of outputs. A class with no example is never predicted.
        groups: An id for each example. Examples with the same id stay in one fold while the penalty is chosen.

    Returns:
        The head.

    Raises:
        UserError: If `labels` contains fewer than two classes, or an embedding is not finite.
    """
    labels = np.asarray(labels)
    validate_labeled_embeddings(embeddings, labels, class_count)
    features = normalize_rows(embeddings)
    penalty = choose_penalty(features, labels, folds.encode_groups(groups, len(labels)))
    return fit_logistic_regression(features, encode_one_hot(labels, class_count), penalty)


def validate_labeled_embeddings(embeddings: np.ndarray, labels: np.ndarray, class_count: int) -> None:
    """Raises `UserError` unless a classifier with `class_count` outputs can be fitted to these examples."""
    if len(embeddings) != len(labels):
        raise UserError(
            f"`labels` must have one entry for each of {len(embeddings)} embeddings, but has {len(labels)}."
        )
    present = np.unique(labels)
    if len(present) < 2:
        raise UserError(f"`labels` must contain at least 2 classes, but contains {len(present)}. Label a second class.")
    if present[0] < 0 or present[-1] >= class_count:
        raise UserError(f"`labels` must be from 0 to {class_count - 1}, but range from {present[0]} to {present[-1]}.")
    validate_finite(embeddings)


def validate_finite(embeddings: np.ndarray) -> None:
    """Raises `UserError` if an embedding contains NaN or infinity."""
    invalid_count = np.count_nonzero(~np.isfinite(embeddings).all(axis=1))
    if invalid_count:
        raise UserError(f"{invalid_count} embeddings contain NaN or infinity. Check the weights of the `backbone`.")


def choose_penalty(features: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> float:
    """Returns the penalty with the lowest cross-validated loss, or `DEFAULT_PENALTY` if there are few labels.

    The penalties are tried in increasing order until the loss rises.
    """
    if len(labels) < _MIN_LABELS_PER_CLASS_FOR_TUNING * len(np.unique(labels)):
        return DEFAULT_PENALTY
    fold_indices = folds.assign_folds(labels, groups, _TUNING_FOLD_COUNT, seed=0)
    if (fold_indices == folds.NEVER_HELD_OUT).all():
        return DEFAULT_PENALTY

    best_penalty = DEFAULT_PENALTY
    best_loss = np.inf
    for penalty in _PENALTIES:
        loss = compute_held_out_loss(features, labels, fold_indices, penalty)
        if loss >= best_loss:
            break
        best_penalty = penalty
        best_loss = loss
    return best_penalty


def compute_held_out_loss(features: np.ndarray, labels: np.ndarray, fold_indices: np.ndarray, penalty: float) -> float:
    """Returns the cross-validated loss of `fit_logit_scale`. At least one example must have a fold."""
    is_scored = fold_indices != folds.NEVER_HELD_OUT
    logits = predict_held_out_logits(features, labels, fold_indices, penalty)
    return fit_logit_scale(logits[is_scored], labels[is_scored])[1]


def predict_held_out_logits(
    features: np.ndarray, labels: np.ndarray, fold_indices: np.ndarray, penalty: float
) -> np.ndarray:
    """Returns the logits of each example from a head that was fitted on the other folds, or zeros if it has no fold."""
    targets = encode_one_hot(labels, labels.max() + 1)
    logits = np.zeros_like(targets)
    for is_held_out in folds.list_held_out_masks(fold_indices):
        if not is_held_out.all():
            head = fit_logistic_regression(features[~is_held_out], targets[~is_held_out], penalty)
            logits[is_held_out] = head.compute_logits(features[is_held_out])
    return logits


def fit_logit_scale(logits: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Returns the factor on `logits` with the lowest class-balanced cross-entropy, and that cross-entropy.

    The loss at the best factor measures how well the logits separate the classes, regardless of their calibration.
    """
    weights = 1 / np.bincount(labels)[labels]
    true_logits = logits[np.arange(len(labels)), labels]
    losses = [
        np.average(special.logsumexp(scale * logits, axis=1) - scale * true_logits, weights=weights)
        for scale in _LOGIT_SCALES
    ]
    return float(_LOGIT_SCALES[np.argmin(losses)]), float(min(losses))
