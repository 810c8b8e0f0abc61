"""The protocols of `tfssl.evaluate`. Each is a settings class with an `evaluate` method."""

from tfssl.evaluation.base import EvaluationContext, EvaluationProtocol
from tfssl.evaluation.classifier_protocols import OOD, Accuracy, Adversarial, Affinity
from tfssl.evaluation.feature_protocols import KNN, FewLabels, Probe, Snapshots
from tfssl.evaluation.fewshot import FewShot
from tfssl.evaluation.inversion import Inversion

__all__ = ["PROTOCOLS", "EvaluationContext"]

PROTOCOLS: dict[str, type[EvaluationProtocol]] = {
    "accuracy": Accuracy,
    "probe": Probe,
    "knn": KNN,
    "snapshots": Snapshots,
    "few_labels": FewLabels,
    "fewshot": FewShot,
    "ood": OOD,
    "adversarial": Adversarial,
    "affinity": Affinity,
    "reconstruction": Inversion,
}
