"""FixMatch (Sohn et al., NeurIPS 2020, arXiv:2001.07685)."""

import keras
import tensorflow as tf

from tfssl.objectives import losses
from tfssl.objectives.base import Step
from tfssl.objectives.consistency import Consistency
from tfssl.settings import Fraction


@keras.saving.register_keras_serializable("tfssl")
class FixMatch(Consistency):
    """Trains a strongly augmented example on its clean version's predicted class, if that is confident.

    It also accepts the options of `Consistency.Options`.

    Args:
        threshold: The confidence that a clean prediction must reach.
    """

    class Options(Consistency.Options):
        """The keyword arguments of `FixMatch`."""

        threshold: Fraction = 0.95

    options: Options

    def targets(self, clean_logits: tf.Tensor, step: Step) -> tuple[tf.Tensor, tf.Tensor]:
        is_confident = tf.reduce_max(tf.nn.softmax(clean_logits), -1) >= self.options.threshold
        return losses.hard_labels(clean_logits), tf.cast(is_confident, tf.float32)
