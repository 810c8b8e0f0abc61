"""Compares feature spaces by how well they explain the labels, with no held-out examples."""

import numpy as np
from scipy import linalg, special

from tfssl.propagation.linear_head import encode_one_hot

_MAX_EXAMPLE_COUNT = 1000
_NOISE_VARIANCES = np.array([0.1, 0.5, 2.0, 8.0])


def select_evidence_examples(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns the indices of up to 1,000 examples with at most one for each pair of group and class.

    Near-duplicates with the same label would count as evidence for any features that keep them close.
    """
    _, indices = np.unique(np.column_stack([groups, labels]), axis=0, return_index=True)
    shuffled = np.random.default_rng(0).permutation(indices)
    # The first occurrences of all classes come first, then the second occurrences, so no class is left out.
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    occurrences = np.arange(len(by_class)) - np.searchsorted(labels[by_class], labels[by_class])
    return by_class[np.argsort(occurrences, kind="stable")][:_MAX_EXAMPLE_COUNT]


def compute_log_evidence(features: np.ndarray, labels: np.ndarray) -> float:
    """Computes the log marginal likelihood of the one-hot labels under Bayesian linear regression on `features`.

    The bias is projected out, the overall scale is set to its most likely value, and the noise variance is averaged
    over a grid. The difference between two feature spaces, on the same labels, is a log Bayes factor.

    Args:
        features: Features of shape `[example_count, dimension]`, of any mean and scale.
        labels: Class indices of at least two classes, of shape `[example_count]`.
    """
    classes, class_indices = np.unique(labels, return_inverse=True)
    contrasts = linalg.helmert(len(labels))
    centered = contrasts @ features
    variances, directions = np.linalg.eigh(centered @ centered.T)
    variances = variances.clip(min=0) / max(variances.mean(), 1e-12)
    energies = np.sum((directions.T @ (contrasts @ encode_one_hot(class_indices, len(classes)))) ** 2, axis=1)

    totals = variances + _NOISE_VARIANCES[:, None]
    deviances = len(variances) * np.log(np.mean(energies / totals, axis=1)) + np.log(totals).sum(axis=1)
    return float(special.logsumexp(-(len(classes) - 1) / 2 * deviances))
