"""Decides from the models' test outcomes whether a method beat the labels alone, and which model to deploy."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfssl.evaluation import significance

_CHANCE_ADVICE = (
    "No model is clearly better than chance. Train for longer, start from a pretrained backbone, or add labels."
)


def summarize_outcomes(
    outcomes: Mapping[str, np.ndarray], baselines: Sequence[str], class_counts: np.ndarray
) -> dict[str, Any]:
    """Compares each method with the best baseline.

    Args:
        outcomes: For each method and baseline, whether it classified each test example correctly, as a boolean array
            of shape `[seed_count, test_example_count]`.
        baselines: The keys of `outcomes` that use the labels alone.
        class_counts: The number of training labels of each class.

    Returns:
        The keys of comparison.json that describe the outcome. `ship["recommended"]` is false if no model beat chance.
    """
    chance_bound = significance.compute_chance_upper_bound(class_counts)
    accuracies = {name: float(is_correct.mean()) for name, is_correct in outcomes.items()}
    baseline = max(baselines, key=accuracies.__getitem__)
    method_names = [name for name in outcomes if name not in baselines]
    methods = {}
    for name in method_names:
        comparison = significance.compare_paired_accuracy(outcomes[name], outcomes[baseline], len(method_names))
        methods[name] = {"accuracy": accuracies[name], **comparison}
        if max(accuracies[name], accuracies[baseline]) <= chance_bound:
            methods[name] |= {"verdict": "unclear", "more_test_labels": None}
    best = max(outcomes, key=accuracies.__getitem__)
    beats_chance = accuracies[best] > chance_bound
    estimate = significance.estimate_selected_accuracy(np.stack([correct.mean(0) for correct in outcomes.values()]))
    return {
        "advice": _write_advice(best, baseline, methods) if beats_chance else _CHANCE_ADVICE,
        "baseline": {"method": baseline, "accuracy": accuracies[baseline]},
        "baselines": {name: accuracies[name] for name in baselines},
        "methods": methods,
        "ship": {"method": best, "recommended": beats_chance, **estimate},
        "test_examples": outcomes[best].shape[1],
    }


def _write_advice(best: str, baseline: str, methods: Mapping[str, Mapping[str, Any]]) -> str:
    if best not in methods:
        return f"No method beat the labels alone, so use {baseline}."
    comparison = methods[best]
    gain = f"{100 * comparison['gain']:.1f} points"
    if comparison["verdict"] == "better":
        return f"Use {best}: it beat the labels alone by {gain}."
    label_count = comparison.get("more_test_labels")
    remedy = f"about {float(f'{label_count:.2g}'):,.0f} more test labels" if label_count else "more seeds"
    return f"{best} is ahead of the labels alone by {gain}, which may be chance: {remedy} would decide it."
