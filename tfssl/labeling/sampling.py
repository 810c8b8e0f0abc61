"""Decides which examples the page shows next: the head's choices, mixed with a random sample for scoring."""

import itertools
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from tfssl.labeling.label_table import SKIPPED, Record


def encode_groups(groups: np.ndarray) -> np.ndarray:
    """Returns consecutive group indices. Each example with an empty group id gets an index of its own."""
    indices: dict[str | int, int] = {}
    return np.array([indices.setdefault(group or index, len(indices)) for index, group in enumerate(groups)])


def reserve_test_examples(groups: np.ndarray, records: Mapping[int, Record], fraction: float, seed: int) -> np.ndarray:
    """Sets aside a random `fraction` of the groups, before any example is chosen.

    A sample of what the selection leaves over would lack the typical examples, and so would not be uniform.

    Args:
        groups: Consecutive group indices.
        records: The earlier answers. A labelled example keeps its split, and its group follows it.
        fraction: The fraction of the groups to reserve.
        seed: The random seed.

    Returns:
        A boolean mask of the reserved examples.
    """
    group_count = groups.max() + 1
    is_group_reserved = np.random.default_rng(seed).permutation(group_count) < round(fraction * group_count)
    labeled = [index for index, record in records.items() if record.label != SKIPPED]
    splits = [records[index].is_test for index in labeled]
    is_group_reserved[groups[labeled]] = splits
    is_reserved = is_group_reserved[groups]
    is_reserved[labeled] = splits
    return is_reserved


class ExampleQueue:
    """The examples that are offered next. An example stays at the front until it has an answer."""

    def __init__(self, is_reserved: np.ndarray, is_duplicate: np.ndarray, random_fraction: float, seed: int) -> None:
        self._is_reserved = is_reserved
        self._random_fraction = random_fraction
        # `reserve_test_examples` uses the stream of `seed` itself.
        order = np.random.default_rng([seed, 1]).permutation(np.flatnonzero(~is_duplicate))
        self._test_order = order[is_reserved[order]].tolist()
        self._train_order = order[~is_reserved[order]].tolist()
        self.offered: list[int] = []

    def update_offered(self, answered: Collection[int], reopened: Iterable[int]) -> None:
        """Removes the `answered` examples, and puts those whose answer was undone first."""
        self.offered = [index for index in dict.fromkeys([*reopened, *self.offered]) if index not in answered]

    def list_next(
        self, count: int, candidates: Iterable[int], answered: Collection[int], labeled: Iterable[int]
    ) -> list[int]:
        """Returns up to `count` examples without an answer.

        Args:
            count: The number of examples.
            candidates: The examples that the selection rule prefers, best first. Random ones follow them.
            answered: The examples that are labelled or skipped.
            labeled: The examples that the user has labelled, of which the random fraction is kept.
        """

        def is_open(index: int) -> bool:
            return index not in answered and index not in self.offered

        test_stream = filter(is_open, self._test_order)
        train_stream = filter(is_open, itertools.chain(candidates, self._train_order))
        counted = [*labeled, *self.offered]
        test_count = int(self._is_reserved[counted].sum())
        for total in range(len(counted) + 1, len(counted) + 1 + count - len(self.offered)):
            is_test_due = test_count + 1 <= self._random_fraction * total + 1e-9
            streams = (test_stream, train_stream) if is_test_due else (train_stream, test_stream)
            index = next(itertools.chain(*streams), None)
            if index is None:
                break
            self.offered.append(index)
            test_count += int(self._is_reserved[index])
        return self.offered[:count]
