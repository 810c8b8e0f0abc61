"""Unsupervised Data Augmentation for Consistency Training (Xie et al., NeurIPS 2020, arXiv:1904.12848)."""

import keras
import pydantic
import tensorflow as tf

from tfssl.objectives import losses
from tfssl.objectives.base import Logs, Step
from tfssl.objectives.consistency import Consistency
from tfssl.settings import Fraction


@keras.saving.register_keras_serializable("tfssl")
class UDA(Consistency):
    """Trains a strongly augmented example on its clean version's sharpened prediction, if that is confident.

    It also accepts the options of `Consistency.Options`.

    Args:
        threshold: The confidence that a clean prediction must exceed. 0 keeps every example.
        temperature: A value below 1 sharpens the targets.
        entropy_weight: The factor on the entropy of the clean predictions. A positive value implies `single_pass`.
    """

    class Options(Consistency.Options):
        """The keyword arguments of `UDA`."""

        threshold: Fraction = 0.8
        temperature: pydantic.PositiveFloat = losses.UDA_TEMPERATURE
        entropy_weight: pydantic.NonNegativeFloat = 0

    options: Options

    @property
    def uses_single_pass(self) -> bool:
        return self.options.single_pass or self.options.entropy_weight > 0

    @property
    def masks_examples(self) -> bool:
        return self.options.threshold > 0

    def targets(self, clean_logits: tf.Tensor, step: Step) -> tuple[tf.Tensor, tf.Tensor]:
        return losses.sharpened_targets(clean_logits, self.options.temperature, self.options.threshold)

    def compute_auxiliary_losses(self, step: Step, weights: tf.Tensor) -> Logs:
        if not self.options.entropy_weight:
            return {}
        return {"loss/entropy": self.options.entropy_weight * losses.mean_entropy(step.outputs["clean"].logits)}
