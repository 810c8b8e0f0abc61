"""Selects the labelled examples that are held out as the test set when the data has none.

The unit of the split is a group, or else a cluster of near-duplicates. A hash of its name or content gives each unit
a position between 0 and 1, and each fold is a fifth of that range. A unit's fold therefore does not depend on the other
examples or on their order. Only where this would give a fold under 10% or over 30% of a class is a boundary moved.
"""

import math
import warnings

import numpy as np
from scipy import sparse
from sklearn.model_selection import StratifiedGroupKFold

from tfssl.data import lazy_images, splits
from tfssl.data.examples import UNLABELED
from tfssl.errors import UserError

FOLD_COUNT = 5
NO_FOLD = -1
_MIN_FOLD_PERCENT = 10
_MAX_FOLD_PERCENT = 30
_TOO_FEW_GROUPS = "No group can be held out without removing a whole class from training. Add groups, or set `test`."


def assign_folds(
    labels: np.ndarray, groups: np.ndarray, clusters: np.ndarray, content_keys: np.ndarray, is_excluded: np.ndarray
) -> np.ndarray:
    """Divides the labelled examples into five stratified folds. All arrays have the shape `[example_count]`.

    Args:
        labels: Class indices, or `UNLABELED`.
        groups: Group names, or an empty string for an example in no group.
        clusters: Integers that are equal for near-duplicates.
        content_keys: int64 hashes of the examples' content.
        is_excluded: True for the examples that must not be held out. Other examples replace them in fold 0.

    Returns:
        Each example's fold. It is `NO_FOLD` for an unlabelled or excluded example, and for an example without which a
        class would have no training label.

    Raises:
        UserError: If there are groups, and none can be held out.
    """
    folds = np.full(len(labels), NO_FOLD)
    indices = np.flatnonzero(labels != UNLABELED)
    if not len(indices):
        return folds
    labels = labels[indices]
    units, positions = _build_units(groups[indices], clusters[indices], content_keys[indices])
    is_unit_excluded = np.bincount(units, is_excluded[indices]) > 0
    strata = _find_rarest_classes(units, labels)
    unit_folds = np.empty(len(positions), int)
    order = np.lexsort((positions, strata))
    for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        unit_folds[members] = _assign_stratum(positions[members], is_unit_excluded[members])
    _keep_classes_in_training(unit_folds, units, labels, positions)

    if any(groups[indices]):
        # With few groups some folds are empty, and the others are renumbered from 0.
        has_fold = unit_folds != NO_FOLD
        if not has_fold.any() and not is_unit_excluded.any():
            raise UserError(_TOO_FEW_GROUPS)
        unit_folds[has_fold] = np.unique(unit_folds[has_fold], return_inverse=True)[1]
    folds[indices] = unit_folds[units]
    return folds


def merge_groups(groups: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Returns integers that are equal for the examples that are connected by their groups or by near-duplicates.

    If duplicates, such as a very common text, would connect over half of the examples, they do not connect groups.
    """
    has_group = groups.astype(bool)
    cluster_indices = np.unique(clusters, return_inverse=True)[1]
    if not has_group.any():
        return cluster_indices
    units = cluster_indices.copy()
    units[has_group] = len(groups) + np.unique(groups[has_group], return_inverse=True)[1]
    graph = sparse.coo_array((np.ones(len(units)), (units, cluster_indices)), (2 * len(groups),) * 2)
    components = sparse.csgraph.connected_components(graph, directed=False)[1][units]
    return units if np.bincount(components).max() > len(groups) / 2 else components


def get_version_1_mask(labels: np.ndarray, groups: np.ndarray, fold: int) -> np.ndarray:
    """Returns the mask of the examples that `split_version=1` holds out, which depends on their order."""
    indices = np.flatnonzero(labels != UNLABELED)
    class_sizes = splits.count_per_class(labels)
    if not any(groups[indices]):
        previous_folds, through_fold = (
            splits.sample_per_class(labels, np.round(class_sizes * end / FOLD_COUNT).astype(int), seed=0)
            for end in (fold, fold + 1)
        )
        return through_fold & ~previous_folds
    units = np.unique([groups[index] or f"\n{index}" for index in indices], return_inverse=True)[1]
    fold_count = min(FOLD_COUNT, int(units.max()) + 1, int(class_sizes.max()))
    candidates = []
    if fold_count > 1:
        splitter = StratifiedGroupKFold(fold_count, shuffle=True, random_state=0)
        with warnings.catch_warnings(action="ignore"):  # It warns of classes with fewer examples than folds.
            candidates = list(splitter.split(indices, labels[indices], units))
    class_set = set(labels[indices])
    holdouts = [test for train, test in candidates if len(test) and set(labels[indices[train]]) == class_set]
    if fold >= len(holdouts):
        raise UserError(_TOO_FEW_GROUPS)
    return np.isin(np.arange(len(labels)), indices[holdouts[fold]])


def _build_units(groups: np.ndarray, clusters: np.ndarray, content_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each example's unit index, and each unit's position between 0 and 1."""
    cluster_indices = np.unique(clusters, return_inverse=True)[1]
    cluster_keys = np.full(cluster_indices.max() + 1, np.iinfo(np.int64).max)
    np.minimum.at(cluster_keys, cluster_indices, content_keys)
    keys = cluster_keys[cluster_indices]
    has_group = groups.astype(bool)
    keys[has_group] = lazy_images.compute_fingerprints(groups[has_group])
    unit_keys, units = np.unique(keys, return_inverse=True)
    return units, _hash_to_unit_interval(unit_keys)


def _hash_to_unit_interval(keys: np.ndarray) -> np.ndarray:
    """Applies the output function of SplitMix64, since the smallest key of a cluster is not uniformly distributed."""
    values = keys.view(np.uint64)
    values = (values ^ (values >> 30)) * 0xBF58476D1CE4E5B9
    values = (values ^ (values >> 27)) * 0x94D049BB133111EB
    return ((values ^ (values >> 31)) >> 11) / 2**53


def _find_rarest_classes(units: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns, for each unit, the class of its examples that is the least frequent in the data set."""
    order = np.lexsort((labels, np.bincount(labels)[labels]))
    return labels[order][np.unique(units[order], return_index=True)[1]]


def _assign_stratum(positions: np.ndarray, is_excluded: np.ndarray) -> np.ndarray:
    """Returns the folds of one class's units, which are sorted by position."""
    ends = _choose_fold_ends(positions)
    folds = np.searchsorted(ends, np.arange(len(positions)), side="right")
    folds[is_excluded] = NO_FOLD
    folds[np.flatnonzero(~is_excluded)[: ends[0]]] = 0
    return folds


def _choose_fold_ends(positions: np.ndarray) -> list[int]:
    """Returns the index into the sorted `positions` at which each fold ends."""
    unit_count = len(positions)
    if unit_count < FOLD_COUNT:
        return [round(unit_count * (fold + 1) / FOLD_COUNT) for fold in range(FOLD_COUNT)]
    min_size = math.ceil(unit_count * _MIN_FOLD_PERCENT / 100)
    max_size = max(unit_count * _MAX_FOLD_PERCENT // 100, math.ceil(unit_count / FOLD_COUNT))
    ends = [0]
    for fold in range(FOLD_COUNT):
        later_fold_count = FOLD_COUNT - fold - 1
        min_end = max(ends[-1] + min_size, unit_count - later_fold_count * max_size)
        max_end = min(ends[-1] + max_size, unit_count - later_fold_count * min_size)
        end = int(np.searchsorted(positions, (fold + 1) / FOLD_COUNT))
        ends.append(min(max(end, min_end), max_end))
    return ends[1:]


def _keep_classes_in_training(
    unit_folds: np.ndarray, units: np.ndarray, labels: np.ndarray, positions: np.ndarray
) -> None:
    """Sets one unit of each class that lies wholly in one fold to `NO_FOLD`, in place."""
    class_sizes = np.bincount(labels)
    for fold in range(FOLD_COUNT):
        fold_sizes = np.bincount(labels[unit_folds[units] == fold], minlength=len(class_sizes))
        for label in np.flatnonzero((fold_sizes == class_sizes) & (class_sizes > 0)):
            class_units = units[labels == label]
            unit_folds[class_units[positions[class_units].argmax()]] = NO_FOLD
