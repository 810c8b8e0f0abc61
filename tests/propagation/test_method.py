import numpy as np
import tensorflow as tf
from sklearn.metrics import balanced_accuracy_score

from tests.propagation.clusters import make_clusters, mask_first_per_class
from tfssl.propagation import PropagationOptions, describe_class_name, feature_propagation, fit_baseline_head


def fit_on_clusters(sizes, labels_per_class, seed=0, **kwargs):
    embeddings, labels, _ = make_clusters(sizes, noise=2, seed=seed)
    mask = mask_first_per_class(labels, labels_per_class)
    return feature_propagation(embeddings[mask], labels[mask], embeddings[~mask], len(sizes), **kwargs)


def compute_mean_gain(sizes, labels_per_class, **kwargs):
    embeddings, labels, _ = make_clusters([200] * len(sizes), noise=2, seed=99)
    gains = []
    for seed in range(4):
        result = fit_on_clusters(sizes, labels_per_class, seed, **kwargs)
        baseline_score, score = (
            balanced_accuracy_score(labels, head.compute_logits(embeddings).argmax(axis=1))
            for head in (result.baseline_head, result.head)
        )
        gains.append(score - baseline_score)
    return np.mean(gains)


def fit_on_labels_across_clusters(**kwargs):
    """The classes differ in one feature, and the clusters in all the others."""
    embeddings, _, _ = make_clusters([40] * 12, noise=0.7)
    labels = np.arange(len(embeddings)) % 2
    embeddings[:, 0] += labels
    return feature_propagation(embeddings[:200], labels[:200], embeddings[200:], 2, **kwargs)


class GainTest(tf.test.TestCase):
    def test_gains_on_a_balanced_pool(self):
        self.assertGreater(compute_mean_gain([150] * 4, 2), 0.05)

    def test_gains_on_a_skewed_pool(self):
        self.assertGreater(compute_mean_gain([400, 200, 100, 40], 2), 0.03)

    def test_gains_with_one_label_per_class(self):
        self.assertGreater(compute_mean_gain([150] * 4, 1), 0.03)

    def test_pseudo_labels_keep_the_class_frequencies_of_the_pool(self):
        pseudo_labels = fit_on_clusters([505, 55], 5).pseudo_labels
        self.assertNear(pseudo_labels.argmax(axis=1).mean(), 50 / 550, 0.05)


class GuardTest(tf.test.TestCase):
    def test_falls_back_when_the_labels_cut_across_the_clusters(self):
        result = fit_on_labels_across_clusters()
        self.assertFalse(result.uses_unlabeled)
        self.assertIn("do not follow the clusters", result.reason)
        self.assertAllEqual(result.head.kernel, result.baseline_head.kernel)

    def test_can_be_turned_off(self):
        self.assertTrue(fit_on_labels_across_clusters(options=PropagationOptions(guard=False)).uses_unlabeled)

    def test_without_a_pool_the_head_is_the_baseline(self):
        embeddings, labels, _ = make_clusters([5, 5])
        for unlabeled in (None, np.empty(0)):
            result = feature_propagation(embeddings, labels, unlabeled, 2)
            self.assertAllEqual(result.head.kernel, fit_baseline_head(embeddings, labels, 2).kernel)
            self.assertEqual(result.pseudo_labels.shape, (0, 2))


class EdgeCaseTest(tf.test.TestCase):
    def test_a_class_without_labels_is_never_predicted(self):
        embeddings, labels, centers = make_clusters([60, 60, 60], noise=1)
        mask = mask_first_per_class(labels, 4) & (labels != 1)
        result = feature_propagation(embeddings[mask], labels[mask], embeddings, 3, class_name_embeddings=centers)
        self.assertTrue(result.uses_unlabeled)
        self.assertLess(result.pseudo_labels[:, 1].max(), 1e-12)

    def test_duplicate_and_zero_embeddings_give_finite_weights(self):
        unlabeled = np.repeat(np.vstack([np.eye(4), np.zeros((1, 4))]), 30, axis=0)
        result = feature_propagation(np.eye(4), [0, 0, 1, 1], unlabeled, 2, options=PropagationOptions(guard=False))
        self.assertAllEqual(result.head.compute_logits(np.eye(4)).argmax(axis=1), [0, 0, 1, 1])

    def test_is_deterministic(self):
        self.assertAllEqual(fit_on_clusters([80, 80], 5).head.kernel, fit_on_clusters([80, 80], 5).head.kernel)


class ClassNamesTest(tf.test.TestCase):
    def test_meaningful_names_add_accuracy(self):
        centers = make_clusters([1] * 4)[2]
        gain = compute_mean_gain([2] * 4, 2, class_name_embeddings=centers)
        self.assertGreater(gain, 0.05)

    def test_meaningless_names_are_ignored(self):
        names = np.random.default_rng(0).normal(size=(20, 48))
        self.assertFalse(fit_on_clusters([3] * 20, 3, class_name_embeddings=names).uses_class_names)

    def test_identifiers_become_words(self):
        descriptions = [describe_class_name(name) for name in ("card_arrival", "CardArrival", "sci/tech", "-")]
        self.assertEqual(descriptions, ["card arrival", "Card Arrival", "sci tech", "-"])
