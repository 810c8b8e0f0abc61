"""FreeMatch (Wang et al., ICLR 2023, arXiv:2205.07246)."""

from dataclasses import replace

import keras
import pydantic
import tensorflow as tf

from tfssl.objectives import losses
from tfssl.objectives.base import BuildContext, Logs, Step
from tfssl.objectives.consistency import Consistency
from tfssl.objectives.requirements import Requirements
from tfssl.settings import Fraction


@keras.saving.register_keras_serializable("tfssl")
class FreeMatch(Consistency):
    """FixMatch with a threshold for each class that follows the model's confidence, and a class fairness loss.

    It also accepts the options of `Consistency.Options`.

    Args:
        decay: The decay of the moving averages from which the thresholds are computed.
        fairness_weight: The factor on the fairness loss.
        highest_threshold: The upper limit of the thresholds. The authors use 0.95 on SVHN.
    """

    class Options(Consistency.Options):
        """The keyword arguments of `FreeMatch`."""

        decay: Fraction = 0.999
        fairness_weight: pydantic.NonNegativeFloat = 0.01
        highest_threshold: Fraction = 1

    options: Options

    def get_requirements(self) -> Requirements:
        return replace(super().get_requirements(), uses_all_reduce=True)

    def attach(self, parts: BuildContext) -> None:
        super().attach(parts)
        self.mean_confidence = self.add_state("mean_confidence", (), 1 / parts.class_count)
        self.mean_probabilities = self.add_class_distribution("mean_probabilities", parts)
        self.label_histogram = self.add_class_distribution("label_histogram", parts)

    def compute_thresholds(self) -> tf.Tensor:
        """Returns the current threshold of each class."""
        global_threshold = tf.minimum(self.mean_confidence.value, self.options.highest_threshold)
        return global_threshold * self.mean_probabilities.value / tf.reduce_max(self.mean_probabilities.value)

    def targets(self, clean_logits: tf.Tensor, step: Step) -> tuple[tf.Tensor, tf.Tensor]:
        probabilities = tf.nn.softmax(clean_logits)
        labels = losses.hard_labels(clean_logits)
        confidences = tf.reduce_max(probabilities, -1)
        for variable, values in (
            (self.mean_confidence, confidences),
            (self.mean_probabilities, probabilities),
            (self.label_histogram, labels),
        ):
            losses.update_moving_average(variable, step.compute_global_mean(variable.name, values), self.options.decay)
        return labels, tf.cast(confidences >= tf.linalg.matvec(labels, self.compute_thresholds()), tf.float32)

    def compute_auxiliary_losses(self, step: Step, weights: tf.Tensor) -> Logs:
        logits = step.outputs["augmented"].logits
        batch_probabilities = tf.reduce_sum(weights[:, None] * tf.nn.softmax(logits), 0)
        batch_histogram = tf.reduce_sum(weights[:, None] * losses.hard_labels(logits), 0)
        expected_ratios = _compute_normalized_ratios(self.mean_probabilities.value, self.label_histogram.value)
        batch_ratios = _compute_normalized_ratios(batch_probabilities, batch_histogram)
        fairness = tf.reduce_sum(expected_ratios * tf.math.log(batch_ratios + 1e-12))
        return {"loss/fairness": tf.where(tf.reduce_any(weights > 0), self.options.fairness_weight * fairness, 0.0)}


def _compute_normalized_ratios(probabilities: tf.Tensor, histogram: tf.Tensor) -> tf.Tensor:
    ratios = tf.math.divide_no_nan(probabilities, histogram)
    return tf.math.divide_no_nan(ratios, tf.reduce_sum(ratios))
