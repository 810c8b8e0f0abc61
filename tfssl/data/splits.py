"""Seeded, stratified sampling of labelled examples."""

from typing import Annotated, Literal

import numpy as np
import pydantic

from tfssl.data.examples import UNLABELED
from tfssl.settings import Settings

# Version 1 assigns the holdout by position, and detects exact copies only. Runs that were started with it keep it.
SPLIT_VERSION = 2


class Imbalance(Settings):
    """A class distribution to subsample the training labels to.

    Attributes:
        kind: `long_tailed` decays exponentially with the class index. `step` reduces the second half of the classes.
        ratio: The size of the last class divided by the size of the first.
    """

    kind: Literal["long_tailed", "step"] = "long_tailed"
    ratio: Annotated[float, pydantic.Field(gt=0, le=1)] = 0.01

    def compute_class_sizes(self, max_size: int, class_count: int) -> np.ndarray:
        """Returns the number of examples to keep of each class, from `max_size` down to at least 1."""
        class_indices = np.arange(class_count)
        if self.kind == "long_tailed":
            fractions = self.ratio ** (class_indices / (class_count - 1))
        else:
            fractions = np.where(class_indices < class_count // 2, 1, self.ratio)
        return np.maximum(np.floor(max_size * fractions), 1).astype(int)


def sample_per_class(
    labels: np.ndarray, max_counts: int | np.ndarray, seed: int | None, is_eligible: np.ndarray | None = None
) -> np.ndarray:
    """Selects a limited number of labelled examples from each class.

    Args:
        labels: Class indices of shape `[example_count]`. `UNLABELED` entries do not affect the selection.
        max_counts: The limit for all classes, or an array with one limit for each class.
        seed: The random seed. If `None`, the first examples of each class are selected.
        is_eligible: A boolean mask. An ineligible example is replaced, and the rest of the selection is unchanged.

    Returns:
        A boolean mask of shape `[example_count]`.
    """
    order = np.flatnonzero(labels != UNLABELED)
    if seed is not None:
        order = np.random.default_rng(seed).permutation(order)
    if is_eligible is not None:
        order = order[is_eligible[order]]
    is_selected = np.zeros(len(labels), bool)
    for label in np.unique(labels[order]):
        max_count = max_counts if isinstance(max_counts, int) else max_counts[label]
        is_selected[order[labels[order] == label][:max_count]] = True
    return is_selected


def count_per_class(labels: np.ndarray) -> np.ndarray:
    """Returns the number of examples of each class index, up to the largest that occurs."""
    return np.bincount(labels[labels != UNLABELED])
