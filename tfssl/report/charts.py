"""The charts of a report. Each has a legend, in which a class has the same number as in the report's tables."""

import functools
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn import metrics

from tfssl.evaluation.calibration import Reliability

type Logs = Sequence[Mapping[str, Any]]

CLASS_COLORS = ("C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9", "navy")
OTHER_COLOR = "0.8"
OTHER_LABEL = "other classes"
_MAX_NAME_LENGTH = 22
_MAX_MARKED_POINTS = 10
# Sizes in inches.
_FIGURE_WIDTH = 4.4
_AXES_HEIGHT = 2.5
_AXIS_LABEL_HEIGHT = 0.55
_LEGEND_ROW_HEIGHT = 0.22


def draw_training_curves(logs: Logs, class_names: Sequence[str] = ()) -> dict[str, Figure]:
    """Returns the charts of the records of metrics.jsonl, by title."""
    log_names = list(dict.fromkeys(name for record in logs for name in record))
    names_by_title = {
        "Losses": [name for name in log_names if name.startswith("loss/")],
        "Accuracy during training": [name for name in log_names if name.endswith("accuracy")],
        "Fraction of the examples in the loss": [
            name for name in log_names if name.endswith("_rate") and name != "learning_rate"
        ],
    }
    figures = {title: _draw_lines(logs, names) for title, names in names_by_title.items() if names}
    pseudo_label_logs = [record for record in logs if "pseudo_label_counts" in record]
    if pseudo_label_logs:
        figures["Pseudo-labels by class"] = _draw_pseudo_labels(pseudo_label_logs, class_names)
    return figures


def draw_precision_recall(
    probabilities: np.ndarray, labels: np.ndarray, classes: Sequence[int], class_names: Sequence[str]
) -> Figure:
    """Draws each class's one-against-rest curve, and marks the precision and recall of the model's predictions.

    Args:
        probabilities: Of shape `[example_count, class_count]`.
        labels: Class indices of shape `[example_count]`.
        classes: The indices of up to ten classes to draw. Each must occur in `labels`.
        class_names: The name of each class index.

    Returns:
        The chart.
    """
    axes = _create_axes("recall", "precision", len(classes) + 1)
    precisions, recalls, _, _ = metrics.precision_recall_fscore_support(
        labels, probabilities.argmax(-1), labels=classes, average=None, zero_division=np.nan
    )
    for index, label in enumerate(classes):
        precision, recall, _ = metrics.precision_recall_curve(labels == label, probabilities[:, label])
        color = CLASS_COLORS[index]
        axes.plot(recall, precision, color=color, drawstyle="steps-post", label=format_class(label, class_names))
        axes.plot(recalls[index], precisions[index], "o", color=color, markeredgecolor="black")
    axes.plot([], [], "o", color="white", markeredgecolor="black", label="the model's predictions")
    _use_percent_axes(axes)
    return _add_legend(axes)


def draw_reliability(reliability: Reliability) -> Figure:
    """Draws accuracy against confidence."""
    axes = _create_axes("confidence", "accuracy", 2)
    axes.plot(reliability.confidences, reliability.accuracies, marker="o", label="the model")
    axes.plot([0, 1], [0, 1], color="0.6", linestyle=":", label="perfect calibration")
    _use_percent_axes(axes)
    return _add_legend(axes)


def draw_confusion(counts: np.ndarray) -> Figure:
    """Draws a confusion matrix of shape `[class_count, class_count]`, with each row normalised."""
    figure = Figure(figsize=(5.4, 4.4))
    axes = figure.add_axes((0.12, 0.12, 0.68, 0.83), xlabel="predicted class", ylabel="true class")
    end = len(counts) + 0.5
    fractions = counts / counts.sum(1, keepdims=True).clip(min=1)
    image = axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, extent=(0.5, end, end, 0.5))
    axes.locator_params(integer=True)
    color_axes = figure.add_axes((0.82, 0.12, 0.03, 0.83))
    figure.colorbar(image, color_axes, label="fraction of the true class", format=ticker.PercentFormatter(1))
    return figure


def select_colored_classes(class_sizes: np.ndarray) -> np.ndarray:
    """Returns the indices of the largest non-empty classes, at most one for each of `CLASS_COLORS`."""
    largest = np.argsort(-class_sizes, kind="stable")[: len(CLASS_COLORS)]
    return np.sort(largest[class_sizes[largest] > 0])


def format_class(label: int, class_names: Sequence[str]) -> str:
    """Returns a class's legend entry: its number, and its name unless the font lacks one of its characters."""
    name = class_names[label] if label < len(class_names) else ""
    if not name or not set(map(ord, name)) <= _get_font_characters():
        return f"class {label + 1}"
    if len(name) > _MAX_NAME_LENGTH:
        name = name[: _MAX_NAME_LENGTH - 1] + "…"
    return f"{label + 1}. {name}".replace("$", r"\$")


@functools.cache
def _get_font_characters() -> set[int]:
    return set(font_manager.get_font(font_manager.findfont(font_manager.FontProperties())).get_charmap())


def _draw_lines(logs: Logs, names: Sequence[str]) -> Figure:
    axes = _create_axes("step", "", len(names))
    for name in names:
        records = [record for record in logs if name in record]
        axes.plot(
            [record["step"] for record in records],
            [record[name] for record in records],
            label=textwrap.shorten(name.removeprefix("loss/").replace("_", " "), 30, placeholder="…"),
            marker="o" if len(records) < _MAX_MARKED_POINTS else "",
        )
    return _add_legend(axes)


def _draw_pseudo_labels(logs: Logs, class_names: Sequence[str]) -> Figure:
    counts = np.array([record["pseudo_label_counts"] for record in logs])
    fractions = counts / counts.sum(1, keepdims=True).clip(min=1e-9)
    classes = select_colored_classes(fractions.sum(0) + 1e-9)
    bands = list(fractions[:, classes].T)
    labels = [format_class(label, class_names) for label in classes]
    if len(classes) < counts.shape[1]:
        bands.append(np.delete(fractions, classes, axis=1).sum(1))
        labels.append(OTHER_LABEL)
    axes = _create_axes("step", "", len(labels))
    axes.stackplot([record["step"] for record in logs], bands, labels=labels, colors=[*CLASS_COLORS, OTHER_COLOR])
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    return _add_legend(axes)


def _create_axes(x_label: str, y_label: str, legend_entry_count: int) -> Axes:
    """Returns the axes of a new figure that has space for a two-column legend below them."""
    bottom = _AXIS_LABEL_HEIGHT + _LEGEND_ROW_HEIGHT * math.ceil(legend_entry_count / 2) + 0.1
    height = bottom + _AXES_HEIGHT + 0.1
    figure = Figure(figsize=(_FIGURE_WIDTH, height), dpi=130)
    axes = figure.add_axes((0.16, bottom / height, 0.79, _AXES_HEIGHT / height), xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _use_percent_axes(axes: Axes) -> None:
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.03))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(ticker.PercentFormatter(1))


def _add_legend(axes: Axes) -> Figure:
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.legend(loc="lower center", ncols=2, frameon=False, fontsize=9, handlelength=1.2, columnspacing=1)
    return figure
