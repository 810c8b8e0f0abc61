"""Semi-supervised learning and label selection on frozen features, as pure functions of NumPy arrays."""

from tfssl.propagation.baseline import fit_baseline_head
from tfssl.propagation.class_names import describe_class_name
from tfssl.propagation.cross_validation import OutOfFoldPredictions
from tfssl.propagation.encoder_choice import choose_encoder
from tfssl.propagation.label_issues import LabelIssue, find_label_issues
from tfssl.propagation.linear_head import LinearHead
from tfssl.propagation.method import PropagationResult, feature_propagation
from tfssl.propagation.options import PropagationOptions
from tfssl.propagation.selection import select_examples

__all__ = [
    "LabelIssue",
    "LinearHead",
    "OutOfFoldPredictions",
    "PropagationOptions",
    "PropagationResult",
    "choose_encoder",
    "describe_class_name",
    "feature_propagation",
    "find_label_issues",
    "fit_baseline_head",
    "select_examples",
]
