"""Summarises a classifier's predictions on its test set, for the report."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from sklearn import metrics

from tfssl.data import Examples
from tfssl.evaluation import calibration
from tfssl.evaluation.metrics import ClassificationMetrics, compute_classification_metrics, is_accuracy_misleading
from tfssl.report import charts

_MAX_MISTAKE_COUNT = 18
_MAX_CURVE_COUNT = 5
_MAX_CONFUSION_TABLE_SIZE = 12


class ClassSummary(NamedTuple):
    """The results of one class. `precision` is `None` if the class is never predicted."""

    label: int
    name: str
    example_count: int
    correct_count: int
    recall: float
    precision: float | None
    most_confused_name: str | None


class Mistake(NamedTuple):
    """A misclassified example. `id` is its file name or id, or `None` if that is unknown."""

    id: Any
    input: Any
    label_name: str
    predicted_name: str
    confidence: float


class ErrorAnalysis(NamedTuple):
    """What the report shows of the predictions.

    Attributes:
        metrics: The classification metrics.
        is_accuracy_misleading: Whether the worst class needs a warning.
        classes: The classes that have test examples, in order of increasing recall.
        precision_recall_chart: The curves of the first few of `classes`.
        confusion_counts: The confusion matrix, with true classes as rows.
        confusion_chart: A chart of that matrix if it is too large for a table, or `None`.
        calibration_gap: The expected calibration error.
        reliability_chart: Accuracy against confidence.
        mistakes: The most confident mistakes.
    """

    metrics: ClassificationMetrics
    is_accuracy_misleading: bool
    classes: list[ClassSummary]
    precision_recall_chart: Figure
    confusion_counts: np.ndarray
    confusion_chart: Figure | None
    calibration_gap: float
    reliability_chart: Figure
    mistakes: list[Mistake]


def analyze_errors(
    test: Examples,
    probabilities: np.ndarray,
    class_names: Sequence[str],
    ids: Sequence[Any] | np.ndarray | None = None,
    *,
    is_calibration_set: bool = False,
) -> ErrorAnalysis:
    """Summarises predictions.

    Args:
        test: The examples.
        probabilities: Their predictions, of shape `[example_count, class_count]`.
        class_names: The name of each class index.
        ids: The file name or id of each example.
        is_calibration_set: Whether the temperature was fitted on these examples. The gap is then cross-fitted.

    Returns:
        The tables and charts.
    """
    probabilities = np.nan_to_num(probabilities)
    results = compute_classification_metrics(probabilities, test.labels, class_names)
    counts = metrics.confusion_matrix(test.labels, probabilities.argmax(-1), labels=range(len(class_names)))
    classes = _summarize_classes(test.labels, probabilities.argmax(-1), counts, class_names)
    weakest_labels = [summary.label for summary in classes[:_MAX_CURVE_COUNT]]
    if is_calibration_set:
        reliability = calibration.compute_cross_fitted_reliability(probabilities, test.labels)
    else:
        reliability = calibration.compute_reliability(probabilities, test.labels)
    return ErrorAnalysis(
        metrics=results,
        is_accuracy_misleading=is_accuracy_misleading(results),
        classes=classes,
        precision_recall_chart=charts.draw_precision_recall(probabilities, test.labels, weakest_labels, class_names),
        confusion_counts=counts,
        confusion_chart=charts.draw_confusion(counts) if len(counts) > _MAX_CONFUSION_TABLE_SIZE else None,
        calibration_gap=reliability.gap,
        reliability_chart=charts.draw_reliability(reliability),
        mistakes=_list_mistakes(test, probabilities, class_names, ids),
    )


def _summarize_classes(
    labels: np.ndarray, predictions: np.ndarray, counts: np.ndarray, class_names: Sequence[str]
) -> list[ClassSummary]:
    precisions, recalls, _, class_sizes = metrics.precision_recall_fscore_support(
        labels, predictions, labels=range(len(class_names)), average=None, zero_division=np.nan
    )
    error_counts = counts - np.diag(counts.diagonal())
    summaries = [
        ClassSummary(
            label=label,
            name=class_names[label],
            example_count=int(class_sizes[label]),
            correct_count=int(counts[label, label]),
            recall=float(recalls[label]),
            precision=None if np.isnan(precisions[label]) else float(precisions[label]),
            most_confused_name=class_names[error_counts[label].argmax()] if error_counts[label].any() else None,
        )
        for label in np.flatnonzero(class_sizes).tolist()
    ]
    return sorted(summaries, key=lambda summary: summary.recall)


def _list_mistakes(
    test: Examples, probabilities: np.ndarray, class_names: Sequence[str], ids: Sequence[Any] | np.ndarray | None
) -> list[Mistake]:
    predictions = probabilities.argmax(-1)
    confidences = probabilities.max(-1)
    indices = np.flatnonzero(predictions != test.labels)
    return [
        Mistake(
            id=None if ids is None else ids[index],
            input=test.inputs[index],
            label_name=class_names[test.labels[index]],
            predicted_name=class_names[predictions[index]],
            confidence=float(confidences[index]),
        )
        for index in indices[np.argsort(-confidences[indices])[:_MAX_MISTAKE_COUNT]]
    ]
