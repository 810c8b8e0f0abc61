"""Chooses the examples to label next, by uncertainty-weighted kernel herding (UHerding)."""

import heapq

import numpy as np

from tfssl.propagation.baseline import validate_finite
from tfssl.propagation.linear_head import normalize_rows

# Each round selects from a new random sample of the pool, so its time and memory do not grow with the pool.
_SAMPLE_SIZE = 3000
_SELECTIONS_PER_ROUND = 200
_CHUNK_SIZE = 4096
_KERNEL_SHARPNESS = 2.0
# Every example has this weight besides its uncertainty, since a head on few labels can be confidently wrong.
_BASE_WEIGHT = 0.3


def select_examples(
    embeddings: np.ndarray,
    labels: np.ndarray,
    count: int,
    *,
    probabilities: np.ndarray | None = None,
    excluded: np.ndarray | None = None,
    seed: int = 0,
) -> np.ndarray:
    """Selects unlabelled examples that are typical of the uncertain regions that no label is near.

    An example's coverage is its largest kernel similarity to a labelled or selected example. Each step selects the
    example that adds the most coverage, summed over the pool with more weight on uncertain examples.

    Args:
        embeddings: All examples, of shape `[example_count, dimension]`.
        labels: Class indices of shape `[example_count]`, with -1 for an unlabelled example.
        count: The number of examples to select.
        probabilities: A head's predictions, of shape `[example_count, class_count]`. Without them, all examples are
            equally uncertain.
        excluded: A boolean mask of further examples that must not be selected.
        seed: The seed for sampling from a large pool.

    Returns:
        The indices of `count` examples, or of all that can be selected, with the most useful first.

    Raises:
        UserError: If an embedding is not finite.
    """
    validate_finite(embeddings)
    is_covered = np.asarray(labels) >= 0
    is_available = ~is_covered
    if excluded is not None:
        is_available &= ~excluded
    count = min(count, int(is_available.sum()))
    generator = np.random.default_rng(seed)

    selected: list[int] = []
    while len(selected) < count:
        sample = generator.permutation(np.flatnonzero(is_available))[:_SAMPLE_SIZE]
        covered = np.flatnonzero(is_covered)
        mean = normalize_rows(embeddings[np.concatenate([sample, covered[:_SAMPLE_SIZE]])]).mean(axis=0)
        points = _center_embeddings(embeddings[sample], mean)
        coverage = np.zeros(len(sample), np.float32)
        for start in range(0, len(covered), _CHUNK_SIZE):
            centers = _center_embeddings(embeddings[covered[start : start + _CHUNK_SIZE]], mean)
            coverage = np.maximum(coverage, _apply_kernel((points @ centers.T).max(axis=1)))
        weights = np.ones(len(sample), np.float32)
        if probabilities is not None:
            weights = _BASE_WEIGHT + compute_uncertainty(probabilities[sample])

        round_count = min(count - len(selected), _SELECTIONS_PER_ROUND)
        chosen = sample[maximize_coverage(_apply_kernel(points @ points.T), coverage, weights, round_count)]
        is_covered[chosen] = True
        is_available[chosen] = False
        selected.extend(chosen)
    return np.array(selected, int)


def compute_uncertainty(probabilities: np.ndarray) -> np.ndarray:
    """Returns 1 minus the margin between the two largest probabilities of each row."""
    top_two = np.sort(probabilities, axis=1)[:, -2:]
    return (1 - np.ptp(top_two, axis=1)).astype(np.float32)


def maximize_coverage(similarities: np.ndarray, coverage: np.ndarray, weights: np.ndarray, count: int) -> list[int]:
    """Greedily selects the `count` rows of `similarities` that most increase the weighted sum of `coverage`.

    A row's gain can only fall as others are selected, so only the row at the top of the heap is recomputed.
    """
    gains = np.maximum(similarities - coverage, 0) @ weights
    heap = [(-float(gain), row) for row, gain in enumerate(gains)]
    heapq.heapify(heap)
    selected: list[int] = []
    while len(selected) < count:
        _, row = heapq.heappop(heap)
        entry = (-float(np.maximum(similarities[row] - coverage, 0) @ weights), row)
        if heap and entry > heap[0]:
            heapq.heappush(heap, entry)
        else:
            selected.append(row)
            coverage = np.maximum(coverage, similarities[row])
    return selected


def _center_embeddings(embeddings: np.ndarray, mean: np.ndarray) -> np.ndarray:
    return normalize_rows(normalize_rows(embeddings) - mean)


def _apply_kernel(cosines: np.ndarray) -> np.ndarray:
    return np.exp(_KERNEL_SHARPNESS * (cosines - 1))
