import numpy as np
import tensorflow as tf
from absl.testing import parameterized

from tfssl.engine.comparison_summary import summarize_outcomes


class ComparisonSummaryTest(tf.test.TestCase, parameterized.TestCase):
    @parameterized.parameters((10, "unclear", False), (1000, "better", True))
    def test_gain_within_chance_is_not_recommended(self, labels_per_class, verdict, is_recommended):
        correct_counts = {"supervised": 800, "supervised_strong": 900, "uda": 1400}
        outcomes = {name: np.arange(10_000)[None] < count for name, count in correct_counts.items()}
        summary = summarize_outcomes(outcomes, ["supervised", "supervised_strong"], np.full(10, labels_per_class))
        self.assertEqual(summary["baseline"]["method"], "supervised_strong")
        self.assertEqual(summary["methods"]["uda"]["verdict"], verdict)
        self.assertEqual(summary["ship"]["recommended"], is_recommended)
