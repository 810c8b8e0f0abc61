import numpy as np
import tensorflow as tf
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score

from tests.propagation.clusters import make_clusters
from tfssl.errors import UserError
from tfssl.propagation import baseline, fit_baseline_head
from tfssl.propagation.linear_head import encode_one_hot, fit_logistic_regression, normalize_rows


class LogisticRegressionTest(tf.test.TestCase):
    def test_matches_scikit_learn_with_fewer_and_more_examples_than_dimensions(self):
        for sizes in ([4, 6, 10], [20, 50, 100]):
            embeddings, labels, _ = make_clusters(sizes, noise=4)
            features = normalize_rows(embeddings)
            scaled = features / np.sqrt(features.var(axis=0, ddof=1).sum())
            reference = LogisticRegression(alpha=0.5, class_weight="balanced", tol=1e-6, max_iter=1000).fit(
                scaled, labels
            )
            head = fit_logistic_regression(features, encode_one_hot(labels, 3), penalty=0.5)
            self.assertAllClose(head.predict_probabilities(embeddings), reference.predict_proba(scaled), atol=0.01)

    def test_logits_do_not_depend_on_the_norm_of_the_embedding(self):
        embeddings, labels, _ = make_clusters([5, 5])
        head = fit_baseline_head(embeddings, labels, 2)
        self.assertAllClose(head.compute_logits(8 * embeddings), head.compute_logits(embeddings), atol=1e-4)

    def test_identical_embeddings_give_equal_probabilities(self):
        head = fit_baseline_head(np.ones((4, 3)), np.array([0, 0, 0, 1]), 2)
        self.assertAllClose(head.predict_probabilities(np.ones((1, 3))), [[0.5, 0.5]], atol=1e-3)


class BaselineTest(tf.test.TestCase):
    def test_recalls_a_rare_class(self):
        embeddings, labels, _ = make_clusters([190, 10], noise=3)
        test_embeddings, test_labels, _ = make_clusters([300, 300], noise=3, seed=1)
        predictions = fit_baseline_head(embeddings, labels, 2).compute_logits(test_embeddings).argmax(axis=1)
        self.assertGreater(recall_score(test_labels, predictions), 0.7)

    def test_noisy_classes_get_a_stronger_penalty(self):
        embeddings, labels, _ = make_clusters([50, 50], noise=5)
        penalty = baseline.choose_penalty(normalize_rows(embeddings), labels, np.arange(100))
        self.assertGreater(penalty, baseline.DEFAULT_PENALTY)

    def test_rejects_invalid_labels_and_embeddings(self):
        for embeddings, labels, message in (
            (np.eye(2), [0, 0], "at least 2 classes"),
            (np.eye(2), [0, 2], "from 0 to 1"),
            (np.eye(2), [0, 1, 1], "each of 2 embeddings"),
            (np.full((2, 2), np.nan), [0, 1], "2 embeddings contain NaN"),
        ):
            with self.assertRaisesRegex(UserError, message):
                fit_baseline_head(embeddings, labels, 2)
