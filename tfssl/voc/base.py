"""The interface of a transfer task."""

import abc
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypedDict

import keras
import matplotlib
import numpy as np
import tensorflow as tf

from tfssl.data.examples import Shape
from tfssl.serving.export_spec import ExportSpec, OutputDict
from tfssl.voc.samples import AnnotatedImage, Objects

DISPLAY_THRESHOLD = 0.5  # The confidence from which a class or a box is shown.
PALETTE = np.resize(matplotlib.colormaps["tab10"](range(10), bytes=True)[:, :3], (256, 3))  # RGB by class index.

type Prediction = dict[str, np.ndarray]  # The SavedModel's outputs for one image.
type Metrics = dict[str, Any]  # Each value is a number, or a number for each class name.


class PredictionRow(TypedDict, total=False):
    """One class or object that `predict` reports. An image without any has one row with only its `id`."""

    id: str | int
    label: str
    confidence: float
    xmin: int
    ymin: int
    xmax: int
    ymax: int
    area: float


@dataclass
class Task(abc.ABC):
    """A head, a loss, the export's outputs and the metrics.

    Attributes:
        name: The value of `task` that selects it.
        needs_cv: Whether the head comes from keras-cv.
        needs_masks: Whether the labels are masks instead of boxes.
        class_names: The classes.
        shape: The height, width and channel count of the input images.
    """

    name: ClassVar[str]
    needs_cv: ClassVar[bool] = True
    needs_masks: ClassVar[bool] = False

    class_names: Sequence[str]
    shape: Shape

    @abc.abstractmethod
    def build_model(self, backbone: keras.Model) -> keras.Model:
        """Returns a model with one output, which `compute_loss` and `compute_outputs` receive."""

    @abc.abstractmethod
    def encode_target(self, objects: Objects, mask: Any) -> np.ndarray:
        """Returns the target of one training image."""

    @abc.abstractmethod
    def compute_loss(self, targets: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        """Returns the loss of a batch."""

    @abc.abstractmethod
    def compute_outputs(self, outputs: tf.Tensor) -> OutputDict:
        """Returns the numeric outputs of every export format."""

    def postprocess(self, outputs: OutputDict) -> OutputDict:
        """Returns the outputs of the SavedModel, given those of `compute_outputs`."""
        return outputs

    @abc.abstractmethod
    def compute_metrics(self, results: Iterable[tuple[AnnotatedImage, Prediction]]) -> Metrics:
        """Returns the metrics of a test set."""

    @abc.abstractmethod
    def iter_prediction_rows(self, prediction: Prediction, size: tuple[int, int]) -> Iterator[PredictionRow]:
        """Yields each class or object of `prediction`, for an image whose width and height are `size`."""

    def draw_predictions(self, image: np.ndarray, prediction: Prediction) -> np.ndarray:
        """Returns the RGB `image` with `prediction` drawn on it."""
        return image

    def build_export_spec(self, model: keras.Model) -> ExportSpec:
        """Returns the description from which every format is exported."""
        return ExportSpec(model, self.class_names, self.compute_outputs, self.postprocess, task=self.name)

    def summarize_by_class(self, metric_name: str, class_values: Iterable[float]) -> Metrics:
        """Returns a metric's mean and its value for each class, omitting the classes whose value is NaN."""
        pairs = zip(self.class_names, class_values, strict=True)
        values = {name: float(value) for name, value in pairs if not np.isnan(value)}
        return {metric_name: float(np.mean(list(values.values()) or [0])), f"{metric_name}_by_class": values}
