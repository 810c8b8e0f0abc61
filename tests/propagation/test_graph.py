from unittest import mock

import numpy as np
import tensorflow as tf
from sklearn.neighbors import NearestNeighbors

from tests.propagation.clusters import make_clusters
from tfssl.propagation import graph
from tfssl.propagation.linear_head import normalize_rows


class GraphTest(tf.test.TestCase):
    def test_exact_search_matches_scikit_learn(self):
        points = normalize_rows(np.random.default_rng(0).normal(size=(60, 8)))
        expected = NearestNeighbors(n_neighbors=5, metric="cosine").fit(points).kneighbors(return_distance=False)
        self.assertAllEqual(graph.find_neighbors(points, 5), expected)

    def test_approximate_search_finds_most_neighbors(self):
        points = normalize_rows(make_clusters([350] * 20, noise=0.7, dimension=16)[0] - 2)
        exact = graph.find_neighbors(points, 5)
        with mock.patch.object(graph, "MAX_EXACT_SEARCH_SIZE", 100):
            approximate = graph.find_neighbors(points, 5)
        self.assertGreater((exact[:, :, None] == approximate[:, None]).any(axis=2).mean(), 0.95)

    def test_a_duplicate_is_never_its_own_neighbor(self):
        neighbors = graph.find_neighbors(normalize_rows(np.ones((30, 4))), 3)
        self.assertFalse((neighbors == np.arange(30)[:, None]).any())

    def test_transitions_are_symmetrized_inverse_ranks(self):
        transitions = graph.build_transition_matrix(np.array([[1, 2], [0, -1], [1, 0]]))
        adjacency = np.array([[0, 2, 1], [2, 0, 1], [1, 1, 0]])
        self.assertAllClose(transitions.toarray(), adjacency / adjacency.sum(axis=1, keepdims=True))
