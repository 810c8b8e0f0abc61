"""SoftMatch (Chen et al., ICLR 2023, arXiv:2301.10921)."""

from dataclasses import replace

import keras
import pydantic
import tensorflow as tf

from tfssl.objectives import losses
from tfssl.objectives.base import BuildContext, Step
from tfssl.objectives.consistency import Consistency
from tfssl.objectives.requirements import Requirements
from tfssl.settings import Fraction


@keras.saving.register_keras_serializable("tfssl")
class SoftMatch(Consistency):
    """FixMatch with a truncated Gaussian of the confidence as each example's weight, instead of a threshold.

    An example of confidence `c` has the weight `exp(-min(c - mean, 0)**2 / (2 * variance / sigma_count**2))`, where
    `mean` and `variance` are moving averages of the batches' confidences. It also accepts the options of
    `Consistency.Options`.

    Args:
        decay: The decay of the moving averages. Use a lower value in a run of a few thousand steps.
        sigma_count: The divisor of the Gaussian's standard deviation.
        uniform_alignment: Divide the probabilities by their moving average before the confidence is taken, which
            raises the weights of rarely predicted classes. The pseudo-labels do not change. The average is that of the
            previous steps, whereas the authors' code includes the current batch.
    """

    class Options(Consistency.Options):
        """The keyword arguments of `SoftMatch`."""

        decay: Fraction = 0.999
        sigma_count: pydantic.PositiveFloat = 2
        uniform_alignment: bool = True

    options: Options

    @property
    def masks_examples(self) -> bool:
        return False

    def get_requirements(self) -> Requirements:
        return replace(super().get_requirements(), uses_all_reduce=True)

    def attach(self, parts: BuildContext) -> None:
        super().attach(parts)
        self.confidence_mean = self.add_state("confidence_mean", (), 1 / parts.class_count)
        self.confidence_variance = self.add_state("confidence_variance", (), 1)
        self.mean_probabilities = self.add_class_distribution("mean_probabilities", parts)

    def targets(self, clean_logits: tf.Tensor, step: Step) -> tuple[tf.Tensor, tf.Tensor]:
        probabilities = tf.nn.softmax(clean_logits)
        if self.options.uniform_alignment:
            batch_mean = step.compute_global_mean("mean_probabilities", probabilities)
            probabilities = tf.nn.softmax(clean_logits - tf.math.log(self.mean_probabilities.value + 1e-6))
            losses.update_moving_average(self.mean_probabilities, batch_mean, self.options.decay)
        confidences = tf.reduce_max(probabilities, -1)
        self._update_confidence_moments(confidences, step)
        deviations = tf.minimum(confidences - self.confidence_mean.value, 0)
        variance = tf.maximum(self.confidence_variance.value, 1e-12) / self.options.sigma_count**2
        return losses.hard_labels(clean_logits), tf.exp(-(deviations**2) / (2 * variance))

    def _update_confidence_moments(self, confidences: tf.Tensor, step: Step) -> None:
        mean = step.compute_global_mean("confidence_mean", confidences)
        mean_square = step.compute_global_mean("confidence_mean_square", confidences**2)
        count = tf.cast(step.replica_count * tf.size(confidences), tf.float32)
        unbiased_variance = (mean_square - mean**2) * count / tf.maximum(count - 1, 1)
        losses.update_moving_average(self.confidence_mean, mean, self.options.decay)
        losses.update_moving_average(self.confidence_variance, unbiased_variance, self.options.decay)
