import numpy as np
from absl.testing import parameterized

from tests import helpers
from tfssl.evaluation import metrics


def compute_metrics(class_sizes, correct_counts):
    labels = np.repeat(np.arange(len(class_sizes)), class_sizes)
    is_correct = np.concatenate(
        [np.arange(size) < count for size, count in zip(class_sizes, correct_counts, strict=True)]
    )
    predictions = np.where(is_correct, labels, (labels + 1) % len(class_sizes))
    return metrics.compute_classification_metrics(np.eye(len(class_sizes))[predictions], labels, "abcdefgh")


class MetricsTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters((0, 5), (7, 10), (1540, 2000), (30, 30))
    def test_interval_bounds_solve_the_wilson_equation(self, correct_count, count):
        bounds = np.array(metrics.compute_accuracy(np.arange(count) < correct_count)["accuracy_interval"])
        self.assertLess(*bounds)
        self.assertAllClose((correct_count / count - bounds) ** 2, 1.959964**2 * bounds * (1 - bounds) / count)

    def test_rare_class_that_is_never_predicted(self):
        results = compute_metrics([99, 0, 1], [99, 0, 0])
        expected = {
            "accuracy": 0.99,
            "majority_rate": 0.99,
            "balanced_accuracy": 0.5,
            "worst_class": "c",
            "worst_class_accuracy": 0,
            "per_class_accuracy": {"a": 1, "c": 0},
        }
        self.assertEqual({key: results[key] for key in expected}, expected)

    @parameterized.parameters(
        ([50, 50], [45, 40], False), ([80, 20], [78, 16], True), ([50] * 4, [50, 50, 50, 30], True)
    )
    def test_misleading_accuracy(self, class_sizes, correct_counts, expected):
        self.assertEqual(metrics.is_accuracy_misleading(compute_metrics(class_sizes, correct_counts)), expected)

    def test_auroc_counts_a_tie_as_half(self):
        self.assertAllClose(metrics.compute_outlier_metrics(np.array([3, 2, 1]), np.array([2, 0.5]))["auroc"], 0.75)

    def test_threshold_at_95_percent_of_the_inliers(self):
        results = metrics.compute_outlier_metrics(np.arange(100), np.array([3, 4, 5, 6]))
        self.assertEqual((results["threshold_at_95_tpr"], results["fpr_at_95_tpr"]), (5, 0.5))
