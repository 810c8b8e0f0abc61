import numpy as np
from scipy.special import softmax

from tests import helpers
from tfssl.evaluation import calibration


def sample_calibrated_logits(rng, example_count):
    logits = 2 * rng.standard_normal((example_count, 5))
    return logits, np.argmax(logits + rng.gumbel(size=logits.shape), -1)


class CalibrationTest(helpers.TestCase):
    def test_fit_recovers_the_true_scale(self):
        logits, labels = sample_calibrated_logits(np.random.default_rng(0), 4000)
        self.assertNear(calibration.fit_logit_scale(4 * logits, labels), 0.25, 0.015)

    def test_gap_detects_overconfidence(self):
        logits, labels = sample_calibrated_logits(np.random.default_rng(0), 4000)
        self.assertLess(calibration.compute_reliability(softmax(logits, -1), labels).gap, 0.03)
        self.assertGreater(calibration.compute_reliability(softmax(4 * logits, -1), labels).gap, 0.15)

    def test_cross_fitted_gap_does_not_understate_the_gap_on_new_examples(self):
        rng = np.random.default_rng(0)
        gaps = []
        for _ in range(150):
            logits, labels = sample_calibrated_logits(rng, 50)
            new_logits, new_labels = sample_calibrated_logits(rng, 50)
            scale = calibration.fit_logit_scale(logits, labels)
            probabilities = softmax(scale * logits, -1)
            fitted = calibration.compute_reliability(probabilities, labels)
            cross_fitted = calibration.compute_cross_fitted_reliability(probabilities, labels)
            new = calibration.compute_reliability(softmax(scale * new_logits, -1), new_labels)
            gaps.append([fitted.gap, cross_fitted.gap, new.gap])
        fitted_gap, cross_fitted_gap, new_gap = np.mean(gaps, 0)
        self.assertLess(fitted_gap, 0.8 * new_gap)
        self.assertBetween(cross_fitted_gap / new_gap, 0.95, 1.35)
