"""Temperature scaling (Guo et al., 2017), and the measurement of calibration."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

MIN_LABEL_COUNT = 50
_MAX_BIN_COUNT = 10
_MIN_BIN_SIZE = 20
_MAX_CROSS_FIT_VALUES = 200_000


class Reliability(NamedTuple):
    """Confidence against accuracy, in bins of equal size.

    Attributes:
        confidences: The mean confidence of each bin.
        accuracies: The accuracy of each bin.
        gap: The mean absolute difference between the two, which is the expected calibration error.
    """

    confidences: np.ndarray
    accuracies: np.ndarray
    gap: float


def fit_logit_scale(logits: np.ndarray, labels: np.ndarray) -> float:
    """Fits the factor on the logits that minimises the cross-entropy.

    Platt's smoothed targets keep the factor finite when every prediction is correct.

    Args:
        logits: Of shape `[example_count, class_count]`.
        labels: Class indices of shape `[example_count]`.

    Returns:
        The inverse of the temperature.
    """
    example_count, class_count = logits.shape
    is_label = np.arange(class_count) == labels[:, None]
    targets = np.where(is_label, example_count + 1, 1 / (class_count - 1)) / (example_count + 2)

    def compute_loss(log_scale: float) -> float:
        return -np.sum(targets * special.log_softmax(np.exp(log_scale) * logits.astype(float), -1))

    return float(np.exp(optimize.minimize_scalar(compute_loss, bounds=(-4, 4)).x))


def compute_reliability(probabilities: np.ndarray, labels: np.ndarray) -> Reliability:
    """Measures the calibration of probabilities on examples that they were not calibrated on.

    Args:
        probabilities: Of shape `[example_count, class_count]`.
        labels: Class indices of shape `[example_count]`.

    Returns:
        Up to 10 bins of at least 20 examples.
    """
    confidence = probabilities.max(-1)
    correct = probabilities.argmax(-1) == labels
    bins = np.array_split(np.argsort(confidence), np.clip(len(labels) // _MIN_BIN_SIZE, 1, _MAX_BIN_COUNT))
    confidences = np.array([confidence[indices].mean() for indices in bins])
    accuracies = np.array([correct[indices].mean() for indices in bins])
    return Reliability(confidences, accuracies, float(np.abs(confidences - accuracies).mean()))


def compute_cross_fitted_reliability(probabilities: np.ndarray, labels: np.ndarray) -> Reliability:
    """Measures the calibration of probabilities whose temperature was fitted on these same examples.

    The temperature is fitted again on each half of the examples, and measured on the other half. The halves are
    binned separately: their errors have opposite signs, and would cancel in a common bin.

    Args:
        probabilities: Of shape `[example_count, class_count]`, with at least two examples.
        labels: Class indices of shape `[example_count]`.

    Returns:
        The bins of both halves, in order of confidence.
    """
    logits = np.log(probabilities.clip(min=np.finfo(np.float32).tiny))
    halves = np.array_split(np.random.default_rng(0).permutation(len(labels)), 2)
    max_fit_count = max(MIN_LABEL_COUNT, _MAX_CROSS_FIT_VALUES // logits.shape[1])
    results = []
    for fit_indices, test_indices in (halves, halves[::-1]):
        scale = fit_logit_scale(logits[fit_indices[:max_fit_count]], labels[fit_indices[:max_fit_count]])
        results.append(compute_reliability(special.softmax(scale * logits[test_indices], -1), labels[test_indices]))
    confidences = np.concatenate([result.confidences for result in results])
    accuracies = np.concatenate([result.accuracies for result in results])
    order = np.argsort(confidences)
    return Reliability(confidences[order], accuracies[order], float(np.mean([result.gap for result in results])))
