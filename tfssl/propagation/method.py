"""`feature_propagation`: a semi-supervised linear head on frozen features."""

import dataclasses

import numpy as np

from tfssl.errors import UserError
from tfssl.propagation import baseline, class_names, folds
from tfssl.propagation.cross_validation import OutOfFoldPredictions, cross_validate_heads
from tfssl.propagation.graph import EmbeddingPool
from tfssl.propagation.heads import FittedHeads, Supervision, fit_heads
from tfssl.propagation.options import PropagationOptions


@dataclasses.dataclass(frozen=True)
class PropagationResult(FittedHeads):
    """The heads of `FittedHeads`, with their predictions.

    Attributes:
        pseudo_labels: The probabilities of `head` for the unlabelled examples, of shape
            `[unlabeled_count, class_count]`.
        out_of_fold: The cross-validated predictions, or `None` if none were requested or possible.
    """

    pseudo_labels: np.ndarray
    out_of_fold: OutOfFoldPredictions | None


def feature_propagation(
    labeled: np.ndarray,
    labels: np.ndarray,
    unlabeled: np.ndarray | None,
    class_count: int,
    *,
    groups: np.ndarray | None = None,
    class_name_embeddings: np.ndarray | None = None,
    options: PropagationOptions | None = None,
    fold_count: int = 0,
    seed: int = 0,
) -> PropagationResult:
    """Fits a class-balanced linear head on labelled and unlabelled embeddings.

    It assumes nothing about the class frequencies of the unlabelled examples.

    Args:
        labeled: Embeddings of shape `[labeled_count, dimension]`.
        labels: Their class indices, of shape `[labeled_count]`.
        unlabeled: Embeddings of shape `[unlabeled_count, dimension]`, or `None`.
        class_count: The number of outputs. A class with no label is never predicted.
        groups: An id for each labelled example. Examples with the same id are never split across folds.
        class_name_embeddings: The embeddings of `describe_class_name(name)`, of shape `[class_count, dimension]`.
        options: The settings. `None` selects the defaults.
        fold_count: The number of cross-validation folds, or 0 for none.
        seed: The seed for the folds, and for sampling from a large pool.

    Returns:
        The head to deploy, the labels-only head, and their predictions.

    Raises:
        UserError: If `labels` contains fewer than two classes, an embedding is not finite, or `fold_count` is 1.
    """
    labels = np.asarray(labels)
    baseline.validate_labeled_embeddings(labeled, labels, class_count)
    if fold_count < 0 or fold_count == 1:
        raise UserError(f"`fold_count` must be 0, or at least 2, but is {fold_count}.")
    if unlabeled is None or not len(unlabeled):
        unlabeled = labeled[:0]
    baseline.validate_finite(unlabeled)

    pool = EmbeddingPool(np.concatenate([labeled, unlabeled]), options or PropagationOptions())
    supervision = build_supervision(pool, np.arange(len(labels)), labels, class_count, groups, class_name_embeddings)
    unlabeled_indices = np.arange(len(labels), len(pool.embeddings))
    heads = fit_heads(pool, supervision, unlabeled_indices, seed)
    out_of_fold = None
    if fold_count:
        out_of_fold = cross_validate_heads(pool, supervision, unlabeled_indices, fold_count, seed)
    pseudo_labels = heads.head.predict_probabilities(unlabeled)
    return PropagationResult(**vars(heads), pseudo_labels=pseudo_labels, out_of_fold=out_of_fold)


def build_supervision(
    pool: EmbeddingPool,
    indices: np.ndarray,
    labels: np.ndarray,
    class_count: int,
    groups: np.ndarray | None = None,
    class_name_embeddings: np.ndarray | None = None,
) -> Supervision:
    """Describes the `labels` of the examples at `indices` of `pool`, and chooses the penalty for them."""
    group_indices = folds.encode_groups(groups, len(labels))
    penalty = baseline.choose_penalty(pool.embeddings[indices], labels, group_indices)
    name_directions = None
    if class_name_embeddings is not None and pool.options.class_names:
        name_directions = class_names.compute_name_directions(class_name_embeddings)
    return Supervision(indices, labels, group_indices, class_count, penalty, name_directions)
