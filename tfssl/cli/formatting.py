"""Formats the results of the commands as lines of text."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tfssl.evaluation.metrics import is_accuracy_misleading
from tfssl.serving.exporting import ExportReport
from tfssl.storage.comparison_directory import ComparisonDirectory
from tfssl.storage.results import ComparisonResult, TrainingResult

_PROBLEM_TITLES = {
    "unreadable": "Unreadable images or empty texts, which are skipped",
    "unmatched": "Unmatched rows, which name no file and are skipped",
    "duplicates": "Duplicates and near-duplicates, which stay on one side of every split",
    "conflicts": "Conflicting labels on the same example",
    "leaks": "Leaks of validation or test examples into the training data, from which training removes them",
    "unknown_classes": "Classes that the training labels lack",
}
_NO_LABEL = "(no label)"
_MIN_LABELS_FOR_HOLDOUT = 3


def format_check(result: Mapping[str, Any]) -> Iterator[str]:
    """Yields the class counts and the problems that `check` found."""
    counts = result["counts"]
    shape = result["input_shape"]
    kind = "images, checked at {}x{}x{}".format(*shape) if shape else "texts"
    yield f"{len(result['class_names'])} classes of {kind}"
    names = [*result["class_names"], *result["problems"]["unknown_classes"]]
    width = max(map(len, [*names, _NO_LABEL]))
    yield " " * width + "".join(f"{split:>11}" for split in counts)
    for name in (*names, None):
        cells = "".join(f"{class_counts.get(name, 0):>11}" for class_counts in counts.values())
        yield f"{name or _NO_LABEL:<{width}}{cells}"
    small_classes = [name for name in result["class_names"] if counts["train"].get(name, 0) < _MIN_LABELS_FOR_HOLDOUT]
    if small_classes:
        yield f"\nClasses with under three training labels, too few to hold one out: {', '.join(small_classes)}"
    for problem, entries in result["problems"].items():
        if entries:
            yield f"\n{_PROBLEM_TITLES[problem]}: {len(entries)}"
            yield from (f"  {entry if isinstance(entry, str) else ' = '.join(entry)}" for entry in entries)
    if not any(result["problems"].values()):
        yield "\nNo problems found."


def format_training_result(result: TrainingResult) -> Iterator[str]:
    """Yields the metrics of a training run."""
    metrics = result["metrics"]
    if "accuracy" in metrics:
        yield from _format_accuracy(metrics, result["counts"]["test"])
    if fewshot := metrics.get("fewshot"):
        task = f"{fewshot['way']}-way {fewshot['shot']}-shot on {fewshot['classes']} novel classes"
        yield f"{task}: {fewshot['accuracy']:.1%} ({_format_interval(fewshot['accuracy_interval'])})"
    for name, value in metrics.items():
        if name.startswith("held_out_"):
            yield f"{name.replace('_', ' ').capitalize()}: {value:.1%}"


def format_comparison(result: ComparisonResult) -> Iterator[str]:
    """Yields a table of the methods' gains, and the advice."""
    width = max(map(len, [*result["baselines"], *result["methods"]]))
    yield f"{'':<{width}}  accuracy   gain  95% interval    verdict"
    for name, accuracy in result["baselines"].items():
        role = f"{'':25}baseline" if name == result["baseline"]["method"] else ""
        yield f"{name:<{width}}  {accuracy:8.1%}{role}"
    for name, method in result["methods"].items():
        gain, low, high = (100 * value for value in (method["gain"], *method["gain_interval"]))
        figures = f"{method['accuracy']:8.1%}  {gain:+5.1f}  {low:+5.1f} to {high:+5.1f}"
        line = f"{name:<{width}}  {figures}  {method['verdict']}"
        if method.get("more_test_labels"):
            line += f" (about {method['more_test_labels']:,} more test labels)"
        yield line
    yield f"\n{result['advice']}"
    directory = ComparisonDirectory(Path(result["output"]))
    best = result["ship"]
    if best["recommended"]:
        yield f"Model to deploy: {directory.path / best['run']}. Expect an accuracy of {best['accuracy']:.1%}."
    yield f"Report: {directory.report_path}"


def format_export_report(path: Path, report: ExportReport) -> Iterator[str]:
    """Yields how an export differs from its model."""
    yield f"Wrote {path}. Its outputs are within {report.largest_difference:.1g} of the model's."
    if report.quantization and report.agreement is None:
        yield f"In int8, its outputs have a mean cosine similarity of {report.cosine:.3f} to the model's."
    if report.agreement is not None:
        yield f"In int8, {report.agreement:.1%} of the examples keep their label."
    if report.accuracy is not None:
        yield f"Test accuracy: {report.export_accuracy:.1%} in int8, and {report.accuracy:.1%} in float32."


def _format_accuracy(metrics: Mapping[str, Any], test_count: int) -> Iterator[str]:
    folds = metrics.get("cross_validation")
    basis = f"{folds['examples']} cross-validated labels" if folds else f"{test_count} test examples"
    yield f"Accuracy: {metrics['accuracy']:.1%} ({_format_interval(metrics['accuracy_interval'])}, {basis})"
    if "majority_rate" not in metrics:  # A result of format 1 lacks it.
        return
    yield f"Always predicting the largest class: {metrics['majority_rate']:.1%}"
    if "labels_only_accuracy" in metrics:
        yield f"Logistic regression on the labels alone: {metrics['labels_only_accuracy']:.1%}"
    if is_accuracy_misleading(metrics):
        yield (
            f"Balanced accuracy: {metrics['balanced_accuracy']:.1%}. "
            f"Worst class: {metrics['worst_class']}, with {metrics['worst_class_accuracy']:.1%}"
        )


def _format_interval(interval: list[float]) -> str:
    return "95% interval {:.1%} to {:.1%}".format(*interval)
