"""Scores both heads without a test set."""

import dataclasses

import numpy as np

from tfssl.propagation import folds
from tfssl.propagation.graph import EmbeddingPool
from tfssl.propagation.heads import Supervision, fit_heads


@dataclasses.dataclass(frozen=True)
class OutOfFoldPredictions:
    """Predictions for labelled examples by heads that saw neither them nor their groups.

    Attributes:
        indices: The examples, as increasing indices into the labelled ones. A group that contains all the examples
            of a class is never held out, and is missing here.
        probabilities: The predictions of the deployed kind of head, of shape `[len(indices), class_count]`.
        baseline_probabilities: Those of the labels-only head, of the same shape.
        fold_count: The number of folds, which is below the requested one if there are few groups.
    """

    indices: np.ndarray
    probabilities: np.ndarray
    baseline_probabilities: np.ndarray
    fold_count: int


def cross_validate_heads(
    pool: EmbeddingPool, supervision: Supervision, unlabeled_indices: np.ndarray, fold_count: int, seed: int
) -> OutOfFoldPredictions | None:
    """Repeats `fit_heads`, with its guard, for each fold. Returns `None` if no example can be held out.

    The graph uses no labels, so all folds share it. Held-out examples are nodes of it, but get no pseudo-label.
    """
    fold_indices = folds.assign_folds(supervision.labels, supervision.groups, fold_count, seed)
    masks = [mask for mask in folds.list_held_out_masks(fold_indices) if len(np.unique(supervision.labels[~mask])) > 1]
    if not masks:
        return None

    probabilities = np.zeros((len(fold_indices), supervision.class_count), np.float32)
    baseline_probabilities = np.zeros_like(probabilities)
    for is_held_out in masks:
        heads = fit_heads(pool, supervision.select_examples(~is_held_out), unlabeled_indices, seed)
        held_out = pool.embeddings[supervision.indices[is_held_out]]
        probabilities[is_held_out] = heads.head.predict_probabilities(held_out)
        baseline_probabilities[is_held_out] = heads.baseline_head.predict_probabilities(held_out)
    indices = np.flatnonzero(np.any(masks, axis=0))
    return OutOfFoldPredictions(indices, probabilities[indices], baseline_probabilities[indices], len(masks))
