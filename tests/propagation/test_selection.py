import numpy as np
import tensorflow as tf

from tests.propagation.clusters import make_clusters
from tfssl.propagation import find_label_issues, select_examples, selection


class SelectionTest(tf.test.TestCase):
    def test_lazy_greedy_matches_exhaustive_greedy(self):
        generator = np.random.default_rng(0)
        similarities = generator.random((40, 40))
        weights = generator.random(40)
        coverage = 0.3 * generator.random(40)
        selected = selection.maximize_coverage(similarities, coverage, weights, 6)
        for row in selected:
            self.assertEqual(row, np.argmax(np.maximum(similarities, coverage) @ weights))
            coverage = np.maximum(coverage, similarities[row])

    def test_first_selections_cover_every_cluster(self):
        embeddings, labels, _ = make_clusters([100, 60, 40, 25, 25], noise=0.5)
        self.assertCountEqual(labels[select_examples(embeddings, np.full(250, -1), 5)], range(5))

    def test_prefers_the_cluster_without_labels(self):
        embeddings, labels, _ = make_clusters([80, 80, 30], noise=0.5)
        known = np.where((np.arange(190) < 20) & (labels < 2), labels, -1)
        self.assertAllEqual(labels[select_examples(embeddings, known, 1)], [2])

    def test_prefers_the_uncertain_cluster(self):
        embeddings, labels, _ = make_clusters([50, 50], noise=0.5)
        for uncertain in (0, 1):
            probabilities = np.where((labels == uncertain)[:, None], [0.5, 0.5], [1, 0])
            selected = select_examples(embeddings, np.full(100, -1), 1, probabilities=probabilities)
            self.assertAllEqual(labels[selected], [uncertain])

    def test_returns_each_available_example_once(self):
        labels = np.where(np.arange(500) < 10, 0, -1)
        selected = select_examples(np.ones((500, 3)), labels, 1000, excluded=np.arange(500) >= 490)
        self.assertCountEqual(selected, range(10, 490))


class LabelIssuesTest(tf.test.TestCase):
    def test_finds_exactly_the_flipped_labels(self):
        embeddings, true_labels, _ = make_clusters([30, 30, 30], noise=0.7)
        labels = true_labels.copy()
        labels[:4] = (labels[:4] + 1) % 3
        issues = find_label_issues(embeddings, labels)
        self.assertEqual({issue.index: issue.predicted_label for issue in issues}, dict(enumerate(true_labels[:4])))

    def test_random_embeddings_give_no_issues(self):
        embeddings = np.random.default_rng(0).normal(size=(200, 30))
        self.assertEmpty(find_label_issues(embeddings, np.arange(200) % 2))

    def test_too_few_labels_give_no_issues(self):
        for labels in ([], [0], [0, 0], [0, 1], [0, 0, 1, 1]):
            self.assertEmpty(find_label_issues(np.eye(len(labels)), np.array(labels, int)))
