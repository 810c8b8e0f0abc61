"""Object detection with keras-cv's RetinaNet."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from PIL import Image, ImageDraw

from tfssl.errors import import_extra
from tfssl.serving.export_spec import OutputDict
from tfssl.voc import feature_pyramid, metrics
from tfssl.voc.base import DISPLAY_THRESHOLD, PALETTE, Metrics, Prediction, PredictionRow, Task
from tfssl.voc.samples import AnnotatedImage, Objects

_STRIDES = (8, 16, 32, 64, 128)
_SCALES = (1, 1.5, 2.25)
_ASPECT_RATIOS = (0.5, 1, 2)
_BOX_VARIANCE = (0.1, 0.1, 0.2, 0.2)
_BACKGROUND = -1  # keras-cv's class for an anchor without an object.
_IGNORED = -2  # keras-cv's class for an anchor that is excluded from the loss.
_PRIOR_LOGIT = -4.6  # The initial probability that an anchor contains an object is 1%.
_BOX_COUNT_MULTIPLE = 64  # The label encoder is traced again for each box count, so the boxes are padded.
_MAX_LOG_SCALE = 5
_MAX_DETECTION_COUNT = 100
_NMS_IOU_THRESHOLD = 0.5
_MIN_SCORE = 0.01


class Detection(Task):
    """The model outputs four box offsets for each anchor, followed by one logit for each class."""

    name = "detection"

    def build_model(self, backbone: keras.Model) -> keras.Model:
        def build_head(units_per_anchor: int, bias: float) -> keras.layers.Layer:
            unit_count = units_per_anchor * len(_SCALES) * len(_ASPECT_RATIOS)
            initializer = keras.initializers.Constant(bias)
            return self._keras_cv.models.retinanet.PredictionHead(unit_count, initializer, num_conv_layers=1)

        class_count = len(self.class_names)
        heads = {"classification_head": build_head(class_count, _PRIOR_LOGIT), "box_head": build_head(4, 0)}
        network = self._keras_cv.models.RetinaNet(feature_pyramid.build_pyramid(backbone), class_count, "xyxy", **heads)
        outputs = keras.layers.Concatenate(name="anchors")([network.output["box"], network.output["classification"]])
        return keras.Model(network.inputs[0], outputs)

    def encode_target(self, objects: Objects, mask: Any) -> np.ndarray:
        """Returns each anchor's offsets and class. An anchor on a difficult object is ignored."""
        padding_count = _BOX_COUNT_MULTIPLE - len(objects.labels) % _BOX_COUNT_MULTIPLE
        boxes = np.concatenate([objects.boxes * self._box_scale, [[-2, -2, -1, -1]] * padding_count])
        labels = np.append(np.where(objects.difficult, _IGNORED, objects.labels), [_BACKGROUND] * padding_count)
        return self._encode_boxes(boxes.astype(np.float32), labels.astype(np.float32)).numpy()

    def compute_loss(self, targets: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        labels = tf.cast(targets[..., 4], tf.int32)
        focal_loss = self._keras_cv.losses.FocalLoss(from_logits=True, reduction="none")
        class_losses = focal_loss(tf.one_hot(labels, len(self.class_names)), outputs[..., 4:])
        box_losses = self._keras_cv.losses.SmoothL1Loss(reduction="none")(targets[..., :4], outputs[..., :4])
        total = tf.reduce_sum(tf.where(labels == _IGNORED, 0.0, class_losses) + tf.where(labels >= 0, box_losses, 0.0))
        return total / tf.maximum(tf.math.count_nonzero(labels >= 0, dtype=tf.float32), 1)

    def compute_outputs(self, outputs: tf.Tensor) -> OutputDict:
        top_left, bottom_right = np.split(self._anchors / self._box_scale.astype(np.float32), 2, 1)
        anchor_sizes = bottom_right - top_left
        # keras-cv's offsets are in the order y, x, height, width.
        y, x, height, width = tf.unstack(outputs[..., :4] * _BOX_VARIANCE, axis=-1)
        centers = (top_left + bottom_right) / 2 + tf.stack([x, y], -1) * anchor_sizes
        half_sizes = tf.exp(tf.minimum(tf.stack([width, height], -1), _MAX_LOG_SCALE)) * anchor_sizes / 2
        boxes = tf.clip_by_value(tf.concat([centers - half_sizes, centers + half_sizes], -1), 0, 1)
        return {"boxes": boxes, "probabilities": tf.sigmoid(outputs[..., 4:])}

    def postprocess(self, outputs: OutputDict) -> OutputDict:
        boxes, scores, labels, box_count = tf.image.combined_non_max_suppression(
            outputs["boxes"][:, :, None],
            outputs["probabilities"],
            max_output_size_per_class=_MAX_DETECTION_COUNT,
            max_total_size=_MAX_DETECTION_COUNT,
            iou_threshold=_NMS_IOU_THRESHOLD,
            score_threshold=_MIN_SCORE,
        )
        labels = tf.cast(labels, tf.int32)
        names = tf.gather(tf.constant(list(self.class_names)), labels)
        return {"probabilities": scores, "boxes": boxes, "classes": labels, "label": names, "count": box_count}

    def compute_metrics(self, results: Iterable[tuple[AnnotatedImage, Prediction]]) -> Metrics:
        results = list(results)
        class_matches = []
        for label in range(len(self.class_names)):
            ground_truth = [sample.objects.take(sample.objects.labels == label) for sample, _ in results]
            detections = [_select_detections(prediction, label) for _, prediction in results]
            class_matches.append(metrics.match_detections(ground_truth, detections))
        precisions = [metrics.compute_average_precision(*matches) for matches in class_matches]
        precisions_2007 = [metrics.compute_average_precision(*matches, eleven_points=True) for matches in class_matches]
        map_2007 = self.summarize_by_class("map", precisions_2007)["map"]
        return self.summarize_by_class("map", precisions) | {"map_2007": map_2007}

    def iter_prediction_rows(self, prediction: Prediction, size: tuple[int, int]) -> Iterator[PredictionRow]:
        """Yields boxes whose corner pixels are counted from 1, as in VOC's annotations."""
        for index in range(prediction["count"]):
            left, top, right, bottom = np.round(prediction["boxes"][index] * np.tile(size, 2)).astype(int).tolist()
            yield PredictionRow(
                label=self.class_names[prediction["classes"][index]],
                confidence=float(prediction["probabilities"][index]),
                xmin=left + 1,
                ymin=top + 1,
                xmax=right,
                ymax=bottom,
            )

    def draw_predictions(self, image: np.ndarray, prediction: Prediction) -> np.ndarray:
        canvas = Image.fromarray(image)
        drawing = ImageDraw.Draw(canvas)
        for index in np.flatnonzero(prediction["probabilities"] >= DISPLAY_THRESHOLD):
            corners = (prediction["boxes"][index] * np.tile(canvas.size, 2)).tolist()
            drawing.rectangle(corners, outline=tuple(PALETTE[prediction["classes"][index]]), width=2)
        return np.asarray(canvas)

    @property
    def _keras_cv(self) -> Any:
        return import_extra("keras_cv", "cv")

    @property
    def _box_scale(self) -> np.ndarray:
        """The factors that convert a box from fractions to pixels."""
        return np.tile(self.shape[1::-1], 2)

    @functools.cached_property
    def _anchor_generator(self) -> Any:
        """RetinaNet's anchors are four strides wide. They are smaller for images of under 512 pixels."""
        sizes = [float(np.clip(max(self.shape) / 128, 1.5, 4)) * stride for stride in _STRIDES]
        return self._keras_cv.layers.AnchorGenerator(
            "xyxy", sizes, list(_SCALES), list(_ASPECT_RATIOS), list(_STRIDES), clip_boxes=True
        )

    @functools.cached_property
    def _anchors(self) -> np.ndarray:
        with tf.init_scope():
            return np.concatenate(list(self._anchor_generator(image_shape=self.shape).values()))

    @functools.cached_property
    def _encode_boxes(self) -> Any:
        encoder = self._keras_cv.models.retinanet.LabelEncoder(
            "xyxy", self._anchor_generator, box_variance=_BOX_VARIANCE
        )

        @tf.function(autograph=False)
        def encode_boxes(boxes: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
            offsets, classes = encoder(tf.zeros([1, *self.shape]), {"boxes": boxes[None], "classes": labels[None]})
            return tf.concat([offsets[0], classes[0, :, None]], 1)

        return encode_boxes


def _select_detections(prediction: Prediction, label: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the boxes and scores of one class, without the padding."""
    is_selected = (prediction["classes"] == label) & (prediction["probabilities"] > 0)
    return prediction["boxes"][is_selected], prediction["probabilities"][is_selected]
