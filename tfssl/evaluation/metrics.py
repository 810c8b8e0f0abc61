"""Metrics of predictions, as NumPy functions."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np
from scipy import stats
from sklearn import metrics

_BALANCED_ACCURACY_MARGIN = 0.03
_WORST_CLASS_MARGIN = 0.2


class AccuracyMetrics(TypedDict):
    """An accuracy, and the lower and upper bound of its 95% confidence interval."""

    accuracy: float
    accuracy_interval: list[float]


class ClassificationMetrics(AccuracyMetrics):
    """The metrics of a classifier. Classes without a test example are not included.

    Attributes:
        majority_rate: The accuracy of always predicting the most frequent class of the test set.
        balanced_accuracy: The mean of `per_class_accuracy`.
        per_class_accuracy: The recall of each class, by name.
        worst_class: The name of the class with the lowest recall.
        worst_class_accuracy: The recall of `worst_class`.
    """

    majority_rate: float
    balanced_accuracy: float
    per_class_accuracy: dict[str, float]
    worst_class: str
    worst_class_accuracy: float


class OutlierMetrics(TypedDict):
    """The metrics of outlier detection, with inliers as the positive class."""

    auroc: float
    fpr_at_95_tpr: float
    threshold_at_95_tpr: float


def compute_accuracy(correct: np.ndarray) -> AccuracyMetrics:
    """Returns the mean of a boolean array, with Wilson's interval, which is also valid for small test sets."""
    interval = stats.binomtest(int(np.sum(correct)), len(correct)).proportion_ci(method="wilson")
    return {"accuracy": float(np.mean(correct)), "accuracy_interval": [float(interval.low), float(interval.high)]}


def compute_mean_accuracy(accuracies: np.ndarray) -> AccuracyMetrics:
    """Returns the mean accuracy of episodes, with the normal 95% interval that few-shot papers report."""
    mean = float(np.mean(accuracies))
    margin = 1.96 * float(np.std(accuracies)) / math.sqrt(len(accuracies))
    return {"accuracy": mean, "accuracy_interval": [mean - margin, mean + margin]}


def compute_classification_metrics(
    probabilities: np.ndarray, labels: np.ndarray, class_names: Sequence[str]
) -> ClassificationMetrics:
    """Computes the metrics of predicting the most probable class.

    Args:
        probabilities: Predictions of shape `[example_count, class_count]`.
        labels: Class indices of shape `[example_count]`.
        class_names: The name of each class index.

    Returns:
        The metrics.
    """
    predictions = probabilities.argmax(-1)
    classes, class_sizes = np.unique(labels, return_counts=True)
    recalls = metrics.recall_score(labels, predictions, labels=classes, average=None)
    return {
        **compute_accuracy(predictions == labels),
        "majority_rate": float(class_sizes.max() / len(labels)),
        "balanced_accuracy": float(recalls.mean()),
        "worst_class": class_names[classes[recalls.argmin()]],
        "worst_class_accuracy": float(recalls.min()),
        "per_class_accuracy": {
            class_names[label]: float(recall) for label, recall in zip(classes, recalls, strict=True)
        },
    }


def is_accuracy_misleading(results: Mapping[str, Any]) -> bool:
    """Returns whether the balanced accuracy and the worst class should be shown beside the accuracy.

    That is the case if the balanced accuracy differs from it by 3 points or more, or the worst class is 20 points or
    more below it.

    Args:
        results: `ClassificationMetrics`, or the `metrics` of a result.json.
    """
    accuracy = results["accuracy"]
    return (
        abs(accuracy - results["balanced_accuracy"]) >= _BALANCED_ACCURACY_MARGIN
        or accuracy - min(results["per_class_accuracy"].values()) >= _WORST_CLASS_MARGIN
    )


def compute_outlier_metrics(inlier_scores: np.ndarray, outlier_scores: np.ndarray) -> OutlierMetrics:
    """Measures how well a score that is high for inliers separates them from outliers."""
    is_inlier = np.repeat([True, False], [len(inlier_scores), len(outlier_scores)])
    scores = np.concatenate([inlier_scores, outlier_scores])
    false_positive_rates, true_positive_rates, thresholds = metrics.roc_curve(
        is_inlier, scores, drop_intermediate=False
    )
    index_at_95 = np.searchsorted(true_positive_rates, 0.95)
    return {
        "auroc": float(metrics.auc(false_positive_rates, true_positive_rates)),
        "fpr_at_95_tpr": float(false_positive_rates[index_at_95]),
        "threshold_at_95_tpr": float(thresholds[index_at_95]),
    }
