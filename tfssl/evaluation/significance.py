"""Statistical comparison of models, from which test examples each classified correctly."""

import math
from typing import Literal, NotRequired, TypedDict

import numpy as np
from scipy import stats

from tfssl.evaluation.metrics import AccuracyMetrics

_SIGNIFICANCE_LEVEL = 0.05
_POWER = 0.8
_BOOTSTRAP_COUNT = 500


class PairedComparison(TypedDict):
    """The difference in accuracy between a method and a baseline.

    Attributes:
        gain: The method's accuracy minus the baseline's.
        gain_interval: The lower and upper confidence bound of `gain`.
        verdict: `unclear` if the interval contains 0.
        more_test_labels: For an `unclear` verdict, the number of additional test examples that would decide it with a
            power of 80%. It is `None` if no number would, because the gain is 0 or below the variation between seeds.
    """

    gain: float
    gain_interval: list[float]
    verdict: Literal["better", "worse", "unclear"]
    more_test_labels: NotRequired[int | None]


def compare_paired_accuracy(method: np.ndarray, baseline: np.ndarray, method_count: int = 1) -> PairedComparison:
    """Compares a method with a baseline on the same test examples.

    The interval covers the sampling of the test set and, with two seeds or more, the variation between seeds.

    Args:
        method: Whether the method is correct, of shape `[seed_count, example_count]`.
        baseline: Whether the baseline is correct, of the same shape.
        method_count: The number of methods that are compared with this baseline. Their intervals have a joint
            coverage of 95%.

    Returns:
        The comparison.
    """
    differences = method.astype(float) - baseline
    seed_count, example_count = differences.shape
    gain = float(differences.mean())
    # Half a disagreement in each direction preserves the coverage when the two models rarely disagree.
    sampling_variance = (np.sum((differences.mean(0) - gain) ** 2) + 1) / example_count**2
    seed_variance = differences.mean(1).var(ddof=1) / seed_count if seed_count > 1 else 0
    # This is Cochran and Cox's quantile. Welch's gives too many false positives with two or three seeds.
    degrees_of_freedom = [example_count - 1, max(seed_count - 1, 1)]
    quantiles = stats.t.ppf(1 - _SIGNIFICANCE_LEVEL / 2 / method_count, degrees_of_freedom)
    quantile = np.average(quantiles, weights=[sampling_variance, seed_variance])
    margin = float(quantile * math.sqrt(sampling_variance + seed_variance))
    interval = [max(gain - margin, -1), min(gain + margin, 1)]
    if abs(gain) > margin:
        return {"gain": gain, "gain_interval": interval, "verdict": "better" if gain > 0 else "worse"}

    max_sampling_variance = (gain / (quantile + stats.norm.ppf(_POWER))) ** 2 - seed_variance
    more_test_labels = None
    if max_sampling_variance > 0:
        more_test_labels = math.ceil(example_count * sampling_variance / max_sampling_variance) - example_count
    return {"gain": gain, "gain_interval": interval, "verdict": "unclear", "more_test_labels": more_test_labels}


def compute_chance_upper_bound(class_counts: np.ndarray) -> float:
    """Returns the accuracy that random training labels can reach by correlating with the classes by chance.

    A larger test set does not reduce this effect, since it comes from the training labels.

    Args:
        class_counts: The number of training labels of each class.
    """
    label_count = class_counts.sum()
    chance_accuracy = np.sum((class_counts / label_count) ** 2)
    standard_error = math.sqrt(chance_accuracy * (1 - chance_accuracy) / label_count)
    return float(chance_accuracy + stats.norm.ppf(1 - _SIGNIFICANCE_LEVEL / 2) * standard_error)


def estimate_selected_accuracy(correct: np.ndarray) -> AccuracyMetrics:
    """Estimates the accuracy of the best of several models, without the upward bias of selecting it.

    The best model is selected on a bootstrap sample and evaluated on the other examples (Tsamardinos et al., 2018).

    Args:
        correct: Whether each model is correct, of shape `[model_count, example_count]`.

    Returns:
        The estimate and its 95% interval.
    """
    example_count = correct.shape[1]
    rng = np.random.default_rng(0)
    accuracies = []
    for _ in range(_BOOTSTRAP_COUNT):
        multiplicities = np.bincount(rng.integers(example_count, size=example_count), minlength=example_count)
        if not multiplicities.all():
            best_model = (correct @ multiplicities).argmax()
            accuracies.append(correct[best_model, multiplicities == 0].mean())
    accuracy = min(float(np.mean(accuracies)), float(correct.mean(1).max()))
    interval = np.quantile(accuracies, [_SIGNIFICANCE_LEVEL / 2, 1 - _SIGNIFICANCE_LEVEL / 2]).tolist()
    return {"accuracy": accuracy, "accuracy_interval": interval}
