"""Simulations of the statistics of `compare`."""

import numpy as np
from absl.testing import parameterized

from tests import helpers
from tfssl.evaluation.significance import compare_paired_accuracy, estimate_selected_accuracy


def simulate_models(rng, accuracies, seed_count, example_count, seed_deviation):
    """Returns the outcomes `[model_count, seed_count, example_count]` of models that find the same examples hard."""
    shape = (len(accuracies), seed_count, example_count)
    difficulties = np.where(rng.random(shape) < 0.7, rng.random(example_count), rng.random(shape))
    seed_accuracies = np.array(accuracies)[:, None] + seed_deviation * rng.standard_normal(shape[:2])
    return difficulties < seed_accuracies[..., None]


class SignificanceTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters((1, 30, 0), (1, 1000, 0), (2, 1000, 0.02), (3, 200, 0.02), (5, 1000, 0.03))
    def test_false_positive_rate_and_coverage(self, *design):
        rng = np.random.default_rng(0)
        is_false_positive = []
        is_covered = []
        for _ in range(600):
            *equal_methods, better_method, baseline = simulate_models(rng, [0.7, 0.7, 0.7, 0.75, 0.7], *design)
            verdicts = [compare_paired_accuracy(method, baseline, 3)["verdict"] for method in equal_methods]
            is_false_positive.append("better" in verdicts)
            low, high = compare_paired_accuracy(better_method, baseline)["gain_interval"]
            is_covered.append(low <= 0.05 <= high)
        self.assertLessEqual(np.mean(is_false_positive), 0.05)
        self.assertBetween(np.mean(is_covered), 0.92, 0.99)

    def test_more_test_labels_reach_the_stated_power(self):
        baseline = np.arange(100)[None] < 70
        method = np.roll(baseline, 6) | (np.arange(100) > 95)
        additional_count = compare_paired_accuracy(method, baseline)["more_test_labels"]
        samples = np.random.default_rng(0).integers(100, size=(300, 100 + additional_count))
        verdicts = [compare_paired_accuracy(method[:, indices], baseline[:, indices])["verdict"] for indices in samples]
        self.assertBetween(verdicts.count("better") / 300, 0.7, 0.92)

    def test_no_test_size_separates_equal_models(self):
        baseline = np.arange(100)[None] < 70
        self.assertIsNone(compare_paired_accuracy(baseline, baseline)["more_test_labels"])

    def test_selected_accuracy_is_unbiased(self):
        trials = np.random.default_rng(0).random((60, 6, 100)) < 0.7
        self.assertGreater(trials.mean(2).max(1).mean(), 0.74)
        self.assertNear(np.mean([estimate_selected_accuracy(trial)["accuracy"] for trial in trials]), 0.7, 0.015)
