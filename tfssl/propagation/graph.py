"""The nearest-neighbour graph of a pool of embeddings, and the features that are smoothed over it."""

import functools
import math

import faiss
import numpy as np
from scipy import sparse

from tfssl.propagation.linear_head import normalize_rows, standardize_features
from tfssl.propagation.options import PropagationOptions

MAX_EXACT_SEARCH_SIZE = 15_000
_PROBED_CELL_COUNT = 16
_SMOOTHED_FRACTION = 0.8


class EmbeddingPool:
    """All examples, labelled or not, with what `feature_propagation` derives from them without labels.

    Attributes:
        embeddings: The L2-normalised embeddings, of shape `[example_count, dimension]`.
        mean: Their mean.
        scale: Their root-mean-square distance from `mean`.
        options: The settings of the graph and of the heads that are fitted on it.
    """

    def __init__(self, embeddings: np.ndarray, options: PropagationOptions) -> None:
        self.embeddings = normalize_rows(embeddings)
        _, self.mean, self.scale = standardize_features(self.embeddings)
        self.options = options

    @functools.cached_property
    def smoothed(self) -> np.ndarray:
        """The embeddings, averaged repeatedly with those of their neighbours, then standardised."""
        smoothed = self.embeddings - self.mean
        neighbor_count = min(self.options.neighbors, len(smoothed) - 1)
        transitions = build_transition_matrix(find_neighbors(normalize_rows(smoothed), neighbor_count))
        for _ in range(self.options.smoothing_steps):
            smoothed = transitions @ smoothed
        # All rows share one scale, since the directions of rows near the mean, as in a dominant class, are noise.
        return standardize_features(smoothed)[0]

    def join_features(
        self, embeddings: np.ndarray, smoothed: np.ndarray, smoothed_fraction: float = _SMOOTHED_FRACTION
    ) -> np.ndarray:
        """Concatenates normalised embeddings and their smoothed versions, which get this fraction of the variance."""
        standardized = (embeddings - self.mean) / self.scale
        return np.hstack([math.sqrt(1 - smoothed_fraction) * standardized, math.sqrt(smoothed_fraction) * smoothed])

    def get_graph_features(self, indices: np.ndarray, smoothed_fraction: float = _SMOOTHED_FRACTION) -> np.ndarray:
        """Returns the joined features of the examples at `indices`, of shape `[len(indices), 2 * dimension]`."""
        return self.join_features(self.embeddings[indices], self.smoothed[indices], smoothed_fraction)


def find_neighbors(points: np.ndarray, count: int) -> np.ndarray:
    """Finds the nearest other rows of each row by cosine similarity.

    The search is exact up to `MAX_EXACT_SEARCH_SIZE` rows. Beyond that it uses an inverted file index, which
    searches only the nearest k-means cells.

    Args:
        points: L2-normalised float32 vectors of shape `[example_count, dimension]`.
        count: The number of neighbours, below `example_count`.

    Returns:
        Indices of shape `[example_count, count]`, nearest first. If the searched cells contain too few rows, the
        last entries are -1.
    """
    example_count, dimension = points.shape
    if example_count <= MAX_EXACT_SEARCH_SIZE:
        index = faiss.index_factory(dimension, "Flat", faiss.METRIC_INNER_PRODUCT)
    else:
        index = faiss.index_factory(dimension, f"IVF{2 * math.isqrt(example_count)},Flat", faiss.METRIC_INNER_PRODUCT)
        inverted_file = faiss.extract_index_ivf(index)
        inverted_file.cp.max_points_per_centroid = 64
        inverted_file.nprobe = _PROBED_CELL_COUNT
        index.train(points)
    index.add(points)
    _, neighbors = index.search(points, count + 1)
    # Among duplicates, a row need not be its own first result.
    is_self = neighbors == np.arange(example_count)[:, None]
    return np.take_along_axis(neighbors, np.argsort(is_self, axis=1, kind="stable"), axis=1)[:, :count]


def build_transition_matrix(neighbors: np.ndarray) -> sparse.csr_array:
    """Returns the row-stochastic matrix of the symmetrised graph in which the neighbour of rank r has weight 1/r."""
    rows, ranks = np.nonzero(neighbors >= 0)
    weights = (1 / (ranks + 1)).astype(np.float32)
    adjacency = sparse.csr_array((weights, (rows, neighbors[rows, ranks])), shape=(len(neighbors), len(neighbors)))
    adjacency = adjacency + adjacency.T
    return sparse.csr_array(sparse.diags_array(1 / np.maximum(adjacency.sum(axis=1), 1e-6)) @ adjacency)
