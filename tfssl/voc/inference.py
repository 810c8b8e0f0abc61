"""Evaluation and prediction with the SavedModel of a transfer run."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tfssl import files
from tfssl.data import image_io, texts
from tfssl.data.readers import dispatch, file_listing
from tfssl.data.source import TableOptions, format_names
from tfssl.errors import UserError
from tfssl.serving.saved_model import Predictor
from tfssl.voc import TASKS, Task, dataset, segmentation
from tfssl.voc.base import DISPLAY_THRESHOLD, Metrics, Prediction, PredictionRow
from tfssl.voc.samples import AnnotatedImage

_FIGURE_COUNT = 8
_FIGURE_WIDTH = 440
_logger = logging.getLogger(__name__)


def predict_samples(
    predictor: Predictor, samples: Sequence[AnnotatedImage]
) -> Iterator[tuple[AnnotatedImage, Prediction]]:
    """Yields each sample with its prediction."""
    for sample in samples:
        yield sample, _predict_image(predictor, sample.load_pixels(predictor.input_shape))


def draw_sample_predictions(
    predictor: Predictor, samples: Sequence[AnnotatedImage]
) -> list[tuple[str, np.ndarray, list[str]]]:
    """Returns, for the first samples, the id, the image with the prediction drawn on it, and the predicted classes."""
    task = _create_task(predictor)
    shape = (_FIGURE_WIDTH * task.shape[0] // task.shape[1], _FIGURE_WIDTH, 3)
    figures = []
    for sample, prediction in predict_samples(predictor, samples[:_FIGURE_COUNT]):
        rows = task.iter_prediction_rows(prediction, (1, 1))
        class_names = dict.fromkeys(row["label"] for row in rows if row["confidence"] >= DISPLAY_THRESHOLD)
        figures.append((sample.id, task.draw_predictions(sample.load_pixels(shape), prediction), list(class_names)))
    return figures


def evaluate_task(
    predictor: Predictor, data: str, train_set: str | None = None, test_set: str | None = None
) -> Metrics:
    """Returns the task's metrics on the test set of `data`, and its image count as `count`."""
    task = _create_task(predictor)
    voc_dataset = dataset.read_dataset(data, task.needs_masks, train_set, test_set, predictor.preprocessing)
    if voc_dataset.class_names != predictor.class_names:
        raise UserError(
            f"`data` has the classes {format_names(voc_dataset.class_names)}, but the model has "
            f"{format_names(predictor.class_names)}."
        )
    return task.compute_metrics(predict_samples(predictor, voc_dataset.test)) | {"count": len(voc_dataset.test)}


def predict_task(
    predictor: Predictor,
    data: Any,
    min_confidence: float | None,
    masks: Path | None,
    table: TableOptions | None = None,
) -> list[PredictionRow]:
    """Predicts the classes or objects of each image.

    Args:
        predictor: The SavedModel of a transfer run.
        data: Any source of images.
        min_confidence: The confidence from which a row is returned. The default is 0 for a segmentation, else 0.5.
        masks: For a segmentation, a new or empty directory to write the masks to.
        table: The column names and the encoding, if `data` is a table.

    Returns:
        One row for each class or object. An image that has none, or is unreadable, has one row with only its `id`.

    Raises:
        UserError: If `data` contains texts, or `masks` is not applicable or is in use.
    """
    task = _create_task(predictor)
    examples = dispatch.read_queries(data, table=table)
    if texts.are_texts(examples.items):
        raise UserError("`data` contains texts, but a transfer run needs images.")
    if masks:
        _create_mask_directory(masks, task)
    if min_confidence is None:
        min_confidence = 0 if task.needs_masks else DISPLAY_THRESHOLD
    rows: list[PredictionRow] = []
    for example_id, item in zip(examples.ids, examples.items, strict=True):
        image = _load_image(item, predictor)
        if image is None:
            rows.append(PredictionRow(id=example_id))
            continue
        prediction = _predict_image(predictor, image_io.resize_image(image, task.shape))
        all_rows = task.iter_prediction_rows(prediction, image.size)
        confident_rows = [row for row in all_rows if row["confidence"] >= min_confidence]
        rows += [PredictionRow(id=example_id) | row for row in confident_rows or [PredictionRow()]]
        if masks:
            file_name = str(example_id).replace("/", "%2F").replace("\\", "%5C")
            with files.atomic_write(masks / f"{file_name}.png") as temporary_path:
                segmentation.create_mask(prediction, image.size).save(temporary_path, "PNG")
    return rows


def _create_task(predictor: Predictor) -> Task:
    return TASKS[predictor.task](predictor.class_names, predictor.input_shape)


def _create_mask_directory(path: Path, task: Task) -> None:
    if not task.needs_masks:
        raise UserError(f"`masks` applies to a segmentation, but the task is {task.name}. Omit it.")
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UserError(f"`masks` must be a new or empty directory, but {path} is in use.")
    path.mkdir(parents=True, exist_ok=True)
    (path / file_listing.OUTPUT_MARKER).touch()


def _load_image(item: Any, predictor: Predictor) -> Image.Image | None:
    try:
        with Image.fromarray(np.squeeze(item)) if isinstance(item, np.ndarray) else image_io.open_image(item) as image:
            return image_io.normalize_image(image, predictor.preprocessing).copy()
    except image_io.DECODE_ERRORS as error:
        _logger.warning("Skipped %s: %s", item, error)
        return None


def _predict_image(predictor: Predictor, pixels: np.ndarray) -> Prediction:
    return {name: values[0] for name, values in predictor(pixels[None]).items()}
