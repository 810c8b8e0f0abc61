"""Writes self-contained HTML files. The templates escape all text."""

import base64
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from tfssl import files
from tfssl.data import Examples
from tfssl.evaluation import image_grid
from tfssl.report import charts
from tfssl.report.error_analysis import analyze_errors
from tfssl.storage.run_directory import RunDirectory
from tfssl.voc.base import PALETTE

_HEAT_MAP_LEGEND = "Black is the lowest value of each map, and yellow the highest."
# The title and the caption of each figure that a run can save, in the order of the report.
_FIGURE_DESCRIPTIONS = {
    "tsne": ("t-SNE of the embeddings", "Examples that the model finds similar are close together."),
    "activation": ("Class activation maps", f"The evidence for each image's true class. {_HEAT_MAP_LEGEND}"),
    "attention": ("Attention", f"The strength of the activations at each depth. {_HEAT_MAP_LEGEND}"),
    "filters": ("First-layer filters", "Grey is a weight of zero."),
    "views": ("Training views", "Each row is one view of a training batch, after augmentation."),
    "rebuilt": ("Reconstructions", "Held-out images and the decoder's outputs."),
    "reconstruction": ("Reconstructions from each depth", "Each row is one decoder."),
}
_TEXT_VIEWS_NAME = "views.json"
_IMAGES_PER_VIEW = 8
_TEXTS_PER_VIEW = 3
_MAX_VIEW_TEXT_LENGTH = 1000
_THUMBNAIL_SIZE = 128
_MAX_LOSSLESS_SIZE = 64


def write_page(path: Path, template_name: str, **variables: Any) -> None:
    """Renders a template of this package with `variables`, and writes the result to `path` atomically."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader("tfssl.report"), autoescape=True, trim_blocks=True)
    environment.filters |= {
        "percent": "{:.1%}".format,
        "thousands": "{:,}".format,
        "points": lambda gain: f"{100 * gain:+.1f}",
        "data_url": _encode_data_url,
    }
    page = environment.get_template(template_name).render(**variables)
    with files.atomic_write(path) as temporary_path:
        temporary_path.write_text(page, "utf-8", "backslashreplace")


def write_run_report(
    run: RunDirectory,
    result: Mapping[str, Any],
    test: Examples | None,
    probabilities: np.ndarray | None,
    test_ids: Sequence[Any] | np.ndarray | None = None,
) -> None:
    """Writes the report of a training run, which includes the figures that the run has saved.

    Args:
        run: The run.
        result: The content of its result.json.
        test: The examples that it was evaluated on, or `None`.
        probabilities: Their predictions, of shape `[example_count, class_count]`, or `None`.
        test_ids: The file name or id of each of those examples.
    """
    analysis = None
    if test and probabilities is not None:
        calibration = result.get("calibration")
        is_calibration_set = calibration is not None and calibration["on"] == "held-out"
        analysis = analyze_errors(
            test, probabilities, result["class_names"], test_ids, is_calibration_set=is_calibration_set
        )
    figure_paths = {name: image_grid.get_figure_path(run.figure_directory, name) for name in _FIGURE_DESCRIPTIONS}
    text_views_path = run.figure_directory / _TEXT_VIEWS_NAME
    write_page(
        run.report_path,
        "run.html",
        **result,
        analysis=analysis,
        curves=charts.draw_training_curves(run.read_metrics(), result["class_names"]),
        figures=[(*_FIGURE_DESCRIPTIONS[name], path) for name, path in figure_paths.items() if path.exists()],
        text_views=json.loads(text_views_path.read_bytes()) if text_views_path.exists() else {},
    )


def write_transfer_report(
    run: RunDirectory, result: Mapping[str, Any], samples: Sequence[tuple[str, np.ndarray, Sequence[str]]]
) -> None:
    """Writes the report of a transfer run.

    Args:
        run: The run.
        result: The content of its result.json.
        samples: For some test images: the name, the image with its predictions drawn on it, and the predicted classes.
    """
    saved_samples = []
    for index, (name, image, predicted_names) in enumerate(samples):
        path = image_grid.get_figure_path(run.figure_directory, f"found_{index}")
        with files.atomic_write(path) as temporary_path:
            Image.fromarray(image).save(temporary_path, "png")
        saved_samples.append((name, path, predicted_names))
    curves = charts.draw_training_curves(run.read_metrics())
    write_page(run.report_path, "transfer.html", **result, curves=curves, samples=saved_samples, colors=PALETTE)


def save_view_samples(figure_directory: Path, views: Mapping[str, np.ndarray]) -> None:
    """Saves a few images or texts of each view of a training batch. Views of embeddings are not saved."""
    ranks = {inputs.ndim for inputs in views.values()}
    if ranks == {4}:
        figure = image_grid.draw_grid([(name, images[:_IMAGES_PER_VIEW], None) for name, images in views.items()])
        image_grid.save_figure(figure, figure_directory, "views")
    elif ranks == {1}:
        samples = {
            name: [text.decode(errors="replace")[-_MAX_VIEW_TEXT_LENGTH:] for text in texts[:_TEXTS_PER_VIEW]]
            for name, texts in views.items()
        }
        with files.atomic_write(figure_directory / _TEXT_VIEWS_NAME) as temporary_path:
            temporary_path.write_text(json.dumps(samples))


def _encode_data_url(source: Path | Figure | np.ndarray) -> str:
    """Encodes a saved figure, a chart or a uint8 example image for the `src` attribute of an `img` element."""
    content = io.BytesIO()
    if isinstance(source, Figure):
        image_format = "png"
        source.savefig(content, format=image_format)
    elif isinstance(source, Path):
        image_format = "jpeg"
        with Image.open(source) as saved_figure:
            saved_figure.convert("RGB").save(content, image_format, quality=88)
    else:
        image = Image.fromarray(source.squeeze(-1) if source.shape[-1] == 1 else source)
        image.thumbnail((_THUMBNAIL_SIZE, _THUMBNAIL_SIZE))
        image_format = "jpeg" if max(image.size) > _MAX_LOSSLESS_SIZE else "png"
        image.save(content, image_format)
    return f"data:image/{image_format};base64,{base64.b64encode(content.getvalue()).decode()}"
