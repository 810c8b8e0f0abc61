import numpy as np
import tensorflow as tf

from tests.propagation.clusters import make_clusters, mask_first_per_class
from tfssl.errors import UserError
from tfssl.propagation import feature_propagation, folds


class FoldsTest(tf.test.TestCase):
    def test_groups_are_never_split(self):
        generator = np.random.default_rng(0)
        for seed in range(20):
            groups = folds.encode_groups(generator.integers(12, size=40), 40)
            fold_indices = folds.assign_folds(generator.integers(4, size=40), groups, 5, seed)
            self.assertLen(set(zip(groups, fold_indices, strict=True)), groups.max() + 1)

    def test_each_class_is_spread_evenly(self):
        labels = np.repeat([0, 1, 2], [10, 2, 5])
        fold_indices = folds.assign_folds(labels, np.arange(17), 5, seed=0)
        for label in range(3):
            self.assertLessEqual(np.ptp(np.bincount(fold_indices[labels == label], minlength=5)), 1)


class CrossValidationTest(tf.test.TestCase):
    def test_separable_classes_are_predicted_by_both_heads(self):
        embeddings, labels, _ = make_clusters([60, 60, 60], noise=0.5)
        mask = mask_first_per_class(labels, 2)
        predictions = feature_propagation(
            embeddings[mask], labels[mask], embeddings[~mask], 3, fold_count=5
        ).out_of_fold
        self.assertAllEqual(predictions.probabilities.argmax(axis=1), labels[mask])
        self.assertAllEqual(predictions.baseline_probabilities.argmax(axis=1), labels[mask])

    def test_duplicates_in_one_group_do_not_leak_random_labels(self):
        generator = np.random.default_rng(0)
        embeddings = np.tile(generator.normal(size=(60, 100)), (3, 1))
        labels = np.tile(np.arange(60) % 2, 3)
        groups = np.array([f"group {index % 60}" for index in range(180)])
        unlabeled = generator.normal(size=(100, 100))
        result = feature_propagation(embeddings, labels, unlabeled, 2, groups=groups, fold_count=5)
        self.assertLess(np.mean(result.out_of_fold.probabilities.argmax(axis=1) == labels), 0.7)

    def test_the_only_example_of_a_class_is_not_scored(self):
        result = feature_propagation(np.eye(5), [0, 0, 1, 2, 2], None, 3, fold_count=5)
        self.assertAllEqual(result.out_of_fold.indices, [0, 1, 3, 4])
        self.assertEqual(result.out_of_fold.fold_count, 4)

    def test_one_label_per_class_has_no_predictions(self):
        self.assertIsNone(feature_propagation(np.eye(2), [0, 1], None, 2, fold_count=5).out_of_fold)

    def test_rejects_one_fold(self):
        with self.assertRaisesRegex(UserError, "`fold_count`"):
            feature_propagation(np.eye(2), [0, 1], None, 2, fold_count=1)
