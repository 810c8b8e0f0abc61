"""Keeps the validation and test examples apart from the training examples, and from each other."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfssl.data.decoding import DecodedExamples
from tfssl.errors import UserError

_log = logging.getLogger(__name__)


class IdentifiedExamples(NamedTuple):
    """Decoded examples, with arrays of shape `[example_count]` that say which of them are the same.

    Attributes:
        examples: The examples.
        fingerprints: Hashes that are equal for exact copies.
        clusters: Integers that are equal for near-duplicates, also across splits.
        is_trained_on: Whether the backbone was trained on the example or on a near-duplicate of it.
    """

    examples: DecodedExamples
    fingerprints: np.ndarray
    clusters: np.ndarray
    is_trained_on: np.ndarray

    def select_examples(self, mask: np.ndarray) -> IdentifiedExamples:
        """Returns the examples for which the boolean `mask` is true."""
        return IdentifiedExamples(
            self.examples.take(mask), self.fingerprints[mask], self.clusters[mask], self.is_trained_on[mask]
        )


def find_leaks(
    train: IdentifiedExamples, evaluation_splits: Sequence[IdentifiedExamples], *, exact: bool = False
) -> np.ndarray:
    """Returns the mask of the training examples that must not be trained on.

    Those are the examples in the group of an evaluation example, and the duplicates of either.

    Args:
        train: The labelled and unlabelled training examples.
        evaluation_splits: The validation and test examples.
        exact: Whether only exact copies count as duplicates.
    """
    evaluation_groups = {group for split in evaluation_splits for group in split.examples.groups if group}
    in_group = np.array([group in evaluation_groups for group in train.examples.groups], bool)
    train_keys, *evaluation_keys = (
        split.fingerprints if exact else split.clusters for split in (train, *evaluation_splits)
    )
    return np.isin(train_keys, np.concatenate([train_keys[in_group], *evaluation_keys]))


def report_leaks(is_leaked: np.ndarray, is_labeled: np.ndarray) -> None:
    """Logs how many training examples are left out.

    Raises:
        UserError: If no labelled example remains.
    """
    cause = "duplicate a validation or test example, or share its group"
    if is_labeled.any() and is_leaked[is_labeled].all():
        raise UserError(f"All the labelled training examples {cause}. Set `val` and `test` to other examples.")
    if is_leaked.any():
        # A pool often contains the whole data set, so this is expected of unlabelled examples.
        level = logging.WARNING if is_leaked[is_labeled].any() else logging.INFO
        _log.log(level, "Left out %d training examples that %s.", is_leaked.sum(), cause)


def remove_test_duplicates(val: IdentifiedExamples, test: IdentifiedExamples) -> IdentifiedExamples:
    """Returns the validation examples that duplicate no test example, or all of them if none would remain."""
    is_duplicate = np.isin(val.clusters, test.clusters)
    if is_duplicate.all():
        _log.warning("Every validation example is also a test example, so selecting on them biases the test score.")
        return val
    if is_duplicate.any():
        _log.warning("Left out %d validation examples that duplicate a test example.", is_duplicate.sum())
    return val.select_examples(~is_duplicate)


def remove_trained_examples(split: IdentifiedExamples, split_name: str) -> IdentifiedExamples:
    """Returns the examples of a validation or test split that the backbone was not trained on."""
    if split.is_trained_on.any():
        _log.warning(
            "Left out %d of the %d examples of `%s`, because the backbone was trained on them.",
            split.is_trained_on.sum(),
            len(split.is_trained_on),
            split_name,
        )
    return split.select_examples(~split.is_trained_on)
