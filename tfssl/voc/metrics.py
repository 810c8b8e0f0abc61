"""PASCAL VOC's metrics. The metric of a class that the test set lacks is NaN."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import precision_recall_curve

from tfssl.voc.samples import VOID, Objects

_MIN_MATCH_IOU = 0.5


class DetectionMatches(NamedTuple):
    """The detections of one class, as `compute_average_precision` accepts them."""

    is_true_positive: np.ndarray
    scores: np.ndarray
    positive_count: int


def compute_average_precision(
    is_true_positive: np.ndarray, scores: np.ndarray, positive_count: int, eleven_points: bool = False
) -> float:
    """Returns the area under the interpolated precision-recall curve, or its mean at 11 recalls as in VOC 2007."""
    if not np.any(is_true_positive):
        return 0.0 if positive_count else np.nan
    precision, recall, _ = precision_recall_curve(is_true_positive, scores)
    precision = np.maximum.accumulate(precision[:-1])
    recall = recall[:-1] * np.sum(is_true_positive) / positive_count
    if eleven_points:
        return float(np.mean([precision[recall >= point - 1e-9].max(initial=0) for point in np.linspace(0, 1, 11)]))
    return float(precision @ -np.diff(recall, append=0))


def match_detections(
    ground_truth: Sequence[Objects], detections: Sequence[tuple[np.ndarray, np.ndarray]]
) -> DetectionMatches:
    """Matches each image's detected boxes and scores of one class to its objects.

    An object matches only its highest-scoring box. A box on a difficult object is neither a true nor a false positive.
    """
    is_true_positive = []
    counted_scores = []
    for objects, (boxes, scores) in zip(ground_truth, detections, strict=True):
        matched_indices = set()
        for index in np.argsort(-scores, kind="stable"):
            ious = compute_iou(boxes[index], objects.boxes)
            best_index = ious.argmax() if ious.max(initial=0) >= _MIN_MATCH_IOU else None
            if best_index is None or not objects.difficult[best_index]:
                is_true_positive.append(best_index is not None and best_index not in matched_indices)
                counted_scores.append(scores[index])
                matched_indices.add(best_index)
    positive_count = sum(int(np.count_nonzero(~objects.difficult)) for objects in ground_truth)
    return DetectionMatches(np.array(is_true_positive), np.array(counted_scores), positive_count)


def compute_iou(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Returns the intersection over union of `box` with each of `boxes`."""
    intersections = (np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])).clip(min=0).prod(1)
    unions = np.prod(box[2:] - box[:2]) + np.prod(boxes[:, 2:] - boxes[:, :2], 1) - intersections
    return intersections / unions


def compute_confusion_matrix(true_mask: np.ndarray, predicted_mask: np.ndarray, class_count: int) -> np.ndarray:
    """Returns the pixel counts by true and predicted class, without void pixels."""
    is_counted = true_mask != VOID
    cell_indices = true_mask[is_counted].astype(int) * class_count + predicted_mask[is_counted]
    return np.bincount(cell_indices, minlength=class_count**2).reshape(class_count, -1)


def compute_class_ious(confusion_matrix: np.ndarray) -> np.ndarray:
    """Returns each class's intersection over union."""
    unions = confusion_matrix.sum(0) + confusion_matrix.sum(1) - confusion_matrix.diagonal()
    return confusion_matrix.diagonal() / np.where(unions, unions, np.nan)
