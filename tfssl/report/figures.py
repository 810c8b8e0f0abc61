"""Figures of the features of one network, or of two side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from tfssl.data import Examples
from tfssl.evaluation import image_grid, saliency
from tfssl.report import charts

_MAX_EMBEDDING_COUNT = 300
_MIN_EMBEDDING_COUNT = 20
_ACTIVATION_IMAGE_COUNT = 8
_ATTENTION_IMAGE_COUNT = 2
_MAX_FILTER_COUNT = 64
_FILTERS_PER_ROW = 16


class ModelVisualization(NamedTuple):
    """A model to draw.

    Attributes:
        name: The title of its rows and panels.
        backbone: The backbone after pre-training, if there was any.
        classifier: The final model.
        embeddings: The embeddings of the examples, followed by those of any outliers.
    """

    name: str
    backbone: keras.Model
    classifier: keras.Model
    embeddings: np.ndarray


def sample_indices(example_count: int) -> np.ndarray:
    """Returns the indices of a fixed random sample that is small enough to draw."""
    return np.random.default_rng(0).permutation(example_count)[:_MAX_EMBEDDING_COUNT]


def save_model_figures(
    models: Sequence[ModelVisualization], examples: Examples, figure_directory: Path, class_names: Sequence[str]
) -> None:
    """Saves each figure that applies to the models, and deletes earlier versions of those that do not.

    Args:
        models: The models to draw side by side.
        examples: The examples whose embeddings the models contain.
        figure_directory: The run's directory of figures.
        class_names: The name of each class index, or an empty list if the examples have no labels.
    """
    figures = dict.fromkeys(("attention", "filters", "activation"))
    figures["tsne"] = _draw_tsne(models, examples.labels, class_names)
    convolutional_models = [model for model in models if saliency.list_convolutional_maps(model.backbone)]
    if convolutional_models and len(examples.labels):
        images, labels = examples.take(slice(_ACTIVATION_IMAGE_COUNT))
        images = np.asarray(images)
        figures["attention"] = _draw_attention(convolutional_models, images[:_ATTENTION_IMAGE_COUNT])
        figures["filters"] = _draw_filters(convolutional_models)
        if class_names:
            figures["activation"] = _draw_class_activation(convolutional_models, images, labels)
    for name, figure in figures.items():
        if figure is None:
            image_grid.get_figure_path(figure_directory, name).unlink(missing_ok=True)
        else:
            image_grid.save_figure(figure, figure_directory, name)


def _draw_attention(models: Sequence[ModelVisualization], images: np.ndarray) -> Figure:
    if images.shape[1] == images.shape[2]:
        images = np.stack([np.rot90(image, quarter_turns) for image in images for quarter_turns in range(4)])
    rows: list[image_grid.GridRow] = [("image", images, None)]
    for model in models:
        for map_name, heat_maps in saliency.compute_attention_maps(model.backbone, images).items():
            rows.append((f"{model.name}\n{map_name}", images, heat_maps))
    return image_grid.draw_grid(rows)


def _draw_filters(models: Sequence[ModelVisualization]) -> Figure | None:
    rows: list[image_grid.GridRow] = []
    for model in models:
        filters = saliency.get_first_filters(model.backbone)
        if filters is not None:
            for start in range(0, min(len(filters), _MAX_FILTER_COUNT), _FILTERS_PER_ROW):
                rows.append((model.name, filters[start : start + _FILTERS_PER_ROW], None))
    return image_grid.draw_grid(rows) if rows else None


def _draw_class_activation(
    models: Sequence[ModelVisualization], images: np.ndarray, labels: np.ndarray
) -> Figure | None:
    rows: list[image_grid.GridRow] = []
    for model in models:
        heat_maps = saliency.compute_class_activation_maps(model.classifier, images, labels)
        if heat_maps is not None:
            rows.append((model.name, images, heat_maps))
    return image_grid.draw_grid([("image", images, None), *rows]) if rows else None


def _draw_tsne(models: Sequence[ModelVisualization], labels: np.ndarray, class_names: Sequence[str]) -> Figure | None:
    example_count = len(labels)
    if example_count < _MIN_EMBEDDING_COUNT:
        return None
    classes = charts.select_colored_classes(np.bincount(labels)) if class_names else np.zeros(0, int)
    series = [
        (charts.format_class(label, class_names), color, labels == label)
        for label, color in zip(classes, charts.CLASS_COLORS, strict=False)
    ]
    if not class_names:
        series = [("examples", charts.CLASS_COLORS[0], np.ones(example_count, bool))]
    elif not np.isin(labels, classes).all():
        series.append((charts.OTHER_LABEL, charts.OTHER_COLOR, ~np.isin(labels, classes)))

    figure = Figure(figsize=(4.5 * len(models), 5.7), layout="constrained")
    for axes, model in zip(figure.subplots(1, len(models), squeeze=False)[0], models, strict=True):
        tsne = TSNE(perplexity=min(30, example_count / 3), init="random", max_iter=500, random_state=0)
        points, outlier_points = np.split(tsne.fit_transform(model.embeddings), [example_count])
        for name, color, mask in series:
            axes.scatter(*points[mask].T, color=color, s=9, label=name)
        if len(outlier_points):
            axes.scatter(*outlier_points.T, color="black", marker="x", s=10, linewidths=0.6, label="outliers")
        axes.set(title=model.name, xticks=[], yticks=[])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False, markerscale=2)
    return figure
