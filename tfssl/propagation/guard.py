"""Decides from the labels how much weight the unlabelled examples get."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from tfssl.propagation import evidence
from tfssl.propagation.graph import EmbeddingPool

# The weight when the labels favour neither hypothesis. It grows as a power of the Bayes factor.
_NEUTRAL_WEIGHT = 0.1
_BAYES_FACTOR_EXPONENT = 1.5
_MAX_WEIGHT = 3.0
# Beyond this many labels per class the labels-only head catches up, and the largest weight falls in proportion.
_FULL_WEIGHT_LABEL_COUNT = 5
# A little smoothing explains almost any labels better than none. Propagation pays only where much smoothing does.
_NULL_SMOOTHED_FRACTIONS = (0.0, 0.2, 0.4)


class GuardDecision(NamedTuple):
    """The weight of the propagated head, where that of the labels-only head is 1, and a sentence that explains it."""

    weight: float
    reason: str


def weigh_propagation(
    pool: EmbeddingPool, indices: np.ndarray, labels: np.ndarray, groups: np.ndarray
) -> GuardDecision:
    """Tests whether the teacher's features explain the labels better than features that are smoothed less.

    Args:
        pool: All examples.
        indices: The indices of the labelled examples in `pool`.
        labels: Their class indices.
        groups: Their group indices.
    """
    if not pool.options.guard:
        return GuardDecision(_MAX_WEIGHT, "The guard is off, so the unlabelled examples have their full weight.")
    sample = evidence.select_evidence_examples(labels, groups)
    if np.bincount(labels[sample]).max() == 1:
        return GuardDecision(
            _NEUTRAL_WEIGHT,
            "One independent label per class cannot show whether the unlabelled examples help, so they have a low "
            "weight.",
        )

    log_bayes_factor = _compute_log_bayes_factor(pool, indices[sample], labels[sample])
    figure = f"log Bayes factor {log_bayes_factor:+.1f}"
    if log_bayes_factor <= 0:
        return GuardDecision(
            0.0,
            f"The labels do not follow the clusters of the unlabelled examples ({figure}), so the head is fitted "
            "without them.",
        )
    max_weight = _MAX_WEIGHT * min(1, _FULL_WEIGHT_LABEL_COUNT * len(np.unique(labels)) / len(labels))
    weight = math.exp(min(math.log(_NEUTRAL_WEIGHT) + _BAYES_FACTOR_EXPONENT * log_bayes_factor, math.log(max_weight)))
    return GuardDecision(
        weight,
        f"The labels follow the clusters of the unlabelled examples ({figure}), so the propagated head has "
        f"{weight / (1 + weight):.0%} of the weight.",
    )


def _compute_log_bayes_factor(pool: EmbeddingPool, indices: np.ndarray, labels: np.ndarray) -> float:
    null_evidences = [
        evidence.compute_log_evidence(pool.get_graph_features(indices, fraction), labels)
        for fraction in _NULL_SMOOTHED_FRACTIONS
    ]
    null_evidence = special.logsumexp(null_evidences) - math.log(len(null_evidences))
    return evidence.compute_log_evidence(pool.get_graph_features(indices), labels) - float(null_evidence)
