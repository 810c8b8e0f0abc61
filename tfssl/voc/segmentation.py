"""Semantic segmentation with keras-cv's DeepLabV3+."""

from collections.abc import Iterable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

from tfssl.errors import import_extra
from tfssl.serving.export_spec import OutputDict
from tfssl.voc import feature_pyramid, metrics
from tfssl.voc.base import PALETTE, Metrics, Prediction, PredictionRow, Task
from tfssl.voc.samples import VOID, AnnotatedImage, Objects

_BATCH_NORM_MOMENTUM = 0.9  # With keras-cv's 0.99, a short run would end with stale statistics.


class Segmentation(Task):
    """The model outputs one logit for each pixel and class."""

    name = "segmentation"
    needs_masks = True

    def build_model(self, backbone: keras.Model) -> keras.Model:
        class_count = len(self.class_names)
        # keras-cv's default head upsamples 256 channels before it classifies. This order is equivalent and cheaper.
        head = keras.Sequential(
            [
                keras.layers.Conv2D(256, 1, use_bias=False),
                keras.layers.BatchNormalization(),
                keras.layers.ReLU(),
                keras.layers.Conv2D(class_count, 1),
                keras.layers.UpSampling2D(4, interpolation="bilinear"),
            ]
        )
        network = import_extra("keras_cv", "cv").models.DeepLabV3Plus(
            feature_pyramid.build_pyramid(backbone), class_count, segmentation_head=head
        )
        for layer in network._flatten_layers():
            if isinstance(layer, keras.layers.BatchNormalization):
                layer.momentum = _BATCH_NORM_MOMENTUM
        return keras.Model(network.inputs[0], network.outputs[0])

    def encode_target(self, objects: Objects, mask: Any) -> np.ndarray:
        return mask.astype(np.float32)

    def compute_loss(self, targets: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        one_hot_targets = tf.one_hot(tf.cast(targets, tf.int32), outputs.shape[-1])
        losses = tf.nn.softmax_cross_entropy_with_logits(one_hot_targets, outputs)
        weights = tf.cast(targets != VOID, tf.float32)
        return tf.math.divide_no_nan(tf.reduce_sum(weights * losses), tf.reduce_sum(weights))

    def compute_outputs(self, outputs: tf.Tensor) -> OutputDict:
        return {"probabilities": tf.nn.softmax(outputs)}

    def postprocess(self, outputs: OutputDict) -> OutputDict:
        return outputs | {"mask": tf.argmax(outputs["probabilities"], -1, tf.int32)}

    def compute_metrics(self, results: Iterable[tuple[AnnotatedImage, Prediction]]) -> Metrics:
        """Returns the mean IoU and the pixel accuracy, computed at each true mask's own size."""
        class_count = len(self.class_names)
        confusion = np.zeros((class_count, class_count), int)
        for sample, prediction in results:
            true_mask = sample.load_mask()
            predicted_mask = create_mask(prediction, true_mask.size)
            confusion += metrics.compute_confusion_matrix(
                np.asarray(true_mask), np.asarray(predicted_mask), class_count
            )
        summary = self.summarize_by_class("miou", metrics.compute_class_ious(confusion))
        return summary | {"pixel_accuracy": confusion.trace() / confusion.sum()}

    def iter_prediction_rows(self, prediction: Prediction, size: tuple[int, int]) -> Iterator[PredictionRow]:
        mask = prediction["mask"]
        for label in np.unique(mask):
            probabilities = prediction["probabilities"][mask == label, label]
            area = len(probabilities) / mask.size
            yield PredictionRow(label=self.class_names[label], confidence=float(probabilities.mean()), area=area)

    def draw_predictions(self, image: np.ndarray, prediction: Prediction) -> np.ndarray:
        return image // 2 + PALETTE[np.asarray(create_mask(prediction, image.shape[1::-1]))] // 2


def create_mask(prediction: Prediction, size: tuple[int, ...]) -> Image.Image:
    """Returns a palette image of class indices, like VOC's masks, whose width and height are `size`."""
    probabilities = tf.image.resize(prediction["probabilities"], size[::-1])
    mask = Image.fromarray(np.argmax(probabilities, -1).astype(np.uint8))
    mask.putpalette(PALETTE.tobytes())
    return mask
