"""Cross-validation folds that work from two labelled groups per class."""

import numpy as np

NEVER_HELD_OUT = -1


def encode_groups(groups: np.ndarray | None, example_count: int) -> np.ndarray:
    """Returns consecutive group indices for ids of any type. Without `groups`, each example is its own group."""
    if groups is None:
        return np.arange(example_count)
    return np.unique(groups, return_inverse=True)[1]


def assign_folds(labels: np.ndarray, groups: np.ndarray, fold_count: int, seed: int) -> np.ndarray:
    """Assigns whole groups to folds, and spreads the groups of each class evenly.

    Unlike scikit-learn's `StratifiedGroupKFold`, it accepts classes that are smaller than `fold_count`.

    Args:
        labels: Class indices of shape `[example_count]`.
        groups: Consecutive group indices of shape `[example_count]`.
        fold_count: The largest number of folds.
        seed: The random seed.

    Returns:
        The fold of each example. It is `NEVER_HELD_OUT` for a group that contains all the examples of a class.
    """
    pair_groups, pair_labels = np.unique(np.column_stack([groups, labels]), axis=0).T
    group_counts = np.bincount(pair_labels)
    # A group with several classes is stratified by its rarest class, which this order assigns last.
    order = np.argsort(-group_counts[pair_labels], kind="stable")
    strata = np.zeros(groups.max() + 1, int)
    strata[pair_groups[order]] = pair_labels[order]

    eligible = np.random.default_rng(seed).permutation(np.flatnonzero(group_counts[strata] > 1))
    eligible = eligible[np.argsort(strata[eligible], kind="stable")]
    group_folds = np.full(len(strata), NEVER_HELD_OUT)
    group_folds[eligible] = np.arange(len(eligible)) % fold_count
    return group_folds[groups]


def list_held_out_masks(folds: np.ndarray) -> list[np.ndarray]:
    """Returns a boolean mask of the held-out examples for each fold of `assign_folds` that is not empty."""
    return [folds == fold for fold in range(folds.max() + 1)]
