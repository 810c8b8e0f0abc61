"""Multi-label classification: which classes an image contains."""

from collections.abc import Iterable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfssl.backbones import heads, probe_heads
from tfssl.serving.export_spec import OutputDict
from tfssl.voc import metrics
from tfssl.voc.base import Metrics, Prediction, PredictionRow, Task
from tfssl.voc.samples import AnnotatedImage, Objects

_IGNORED = -1  # The target of a class that has only difficult objects in an image.


class Classification(Task):
    """Max pooling, two dense layers and one sigmoid for each class."""

    name = "classification"
    needs_cv = False

    def build_model(self, backbone: keras.Model) -> keras.Model:
        class_count = len(self.class_names)
        pooled = keras.layers.GlobalMaxPooling2D(name="anywhere")(backbone.outputs[0])
        features = probe_heads.apply_top_layers(pooled, "nonlinear", class_count)
        return keras.Model(backbone.inputs[0], heads.build_linear_head(class_count, "class_logits")(features))

    def encode_target(self, objects: Objects, mask: Any) -> np.ndarray:
        target = np.zeros(len(self.class_names), np.float32)
        target[objects.labels] = _IGNORED
        target[objects.labels[~objects.difficult]] = 1
        return target

    def compute_loss(self, targets: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        losses = tf.nn.sigmoid_cross_entropy_with_logits(targets, outputs)
        return tf.reduce_sum(tf.where(targets == _IGNORED, 0.0, losses), -1)

    def compute_outputs(self, outputs: tf.Tensor) -> OutputDict:
        return {"probabilities": tf.sigmoid(outputs)}

    def compute_metrics(self, results: Iterable[tuple[AnnotatedImage, Prediction]]) -> Metrics:
        results = list(results)
        targets = np.array([self.encode_target(sample.objects, None) for sample, _ in results])
        probabilities = np.array([prediction["probabilities"] for _, prediction in results])
        precisions = []
        for class_targets, scores in zip(targets.T, probabilities.T, strict=True):
            is_counted = class_targets != _IGNORED
            is_positive = class_targets[is_counted] == 1
            precisions.append(metrics.compute_average_precision(is_positive, scores[is_counted], is_positive.sum()))
        return self.summarize_by_class("map", precisions)

    def iter_prediction_rows(self, prediction: Prediction, size: tuple[int, int]) -> Iterator[PredictionRow]:
        probabilities = prediction["probabilities"]
        for label in np.argsort(-probabilities):
            yield PredictionRow(label=self.class_names[label], confidence=float(probabilities[label]))
