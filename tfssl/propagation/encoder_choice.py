"""Chooses among encoders from their embeddings of the labelled examples alone."""

from collections.abc import Mapping

import numpy as np

from tfssl.propagation import baseline, evidence, folds
from tfssl.propagation.linear_head import normalize_rows

_MIN_LOG_BAYES_FACTOR = 3.0
_FOLD_COUNT = 5
_PENALTY = 0.4


def choose_encoder(candidates: Mapping[str, np.ndarray], labels: np.ndarray, groups: np.ndarray | None = None) -> str:
    """Chooses the encoder whose embeddings explain the labels best.

    To replace the default, an encoder needs both clearly more evidence and a lower cross-validated loss. The loss
    alone is too noisy on few labels, and the evidence alone favours embeddings with few effective dimensions.

    Args:
        candidates: For each encoder's name, its embeddings of the labelled examples. The first is the default.
        labels: Class indices of shape `[example_count]`.
        groups: An id for each example. Near-duplicates have the same id.

    Returns:
        A key of `candidates`.

    Raises:
        UserError: If `labels` contains fewer than two classes, or an embedding is not finite.
    """
    labels = np.asarray(labels)
    for embeddings in candidates.values():
        baseline.validate_labeled_embeddings(embeddings, labels, labels.max(initial=0) + 1)
    group_indices = folds.encode_groups(groups, len(labels))
    indices = evidence.select_evidence_examples(labels, group_indices)
    labels = labels[indices]
    features = {name: normalize_rows(embeddings[indices]) for name, embeddings in candidates.items()}

    default = next(iter(candidates))
    evidences = {name: evidence.compute_log_evidence(rows, labels) for name, rows in features.items()}
    challengers = [name for name in candidates if evidences[name] - evidences[default] > _MIN_LOG_BAYES_FACTOR]
    fold_indices = folds.assign_folds(labels, group_indices[indices], _FOLD_COUNT, seed=0)
    if not challengers or (fold_indices == folds.NEVER_HELD_OUT).all():
        return default
    return min(
        [default, *challengers],
        key=lambda name: baseline.compute_held_out_loss(features[name], labels, fold_indices, _PENALTY),
    )
