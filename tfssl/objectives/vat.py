"""Virtual Adversarial Training (Miyato et al., TPAMI 2018, arXiv:1704.03976)."""

import math
from dataclasses import replace

import keras
import pydantic
import tensorflow as tf

from tfssl.augment import seeds
from tfssl.objectives import losses
from tfssl.objectives.base import Logs, Objective, RawBatch, Step, Views
from tfssl.objectives.requirements import Requirements
from tfssl.settings import Fraction, Settings

_PIXEL_SCALE = 127.5  # `epsilon` and `probe` are lengths for pixels in [-1, 1].
_REFERENCE_IMAGE_SIZE = 32 * 32 * 3


@keras.saving.register_keras_serializable("tfssl")
class VAT(Objective):
    """Penalises the change of a prediction under the small perturbation of the image that changes it most.

    Args:
        weight: The factor on the divergence between the two predictions.
        entropy_weight: The factor on the entropy of the unperturbed predictions.
        epsilon: The perturbation's L2 norm on a 32x32x3 image in [-1, 1]. Other sizes get the same norm per value.
        probe: The norm of the random step at which the direction is measured. The paper's 1e-6 is lost in rounding.
        ramp: The fraction of the stage over which the factor rises from 0 to `weight`.
    """

    class Options(Settings):
        """The keyword arguments of `VAT`."""

        weight: pydantic.NonNegativeFloat = 0.3
        entropy_weight: pydantic.NonNegativeFloat = 0.06
        epsilon: pydantic.PositiveFloat = 6
        probe: pydantic.PositiveFloat = 0.2
        ramp: Fraction = 0.4

    options: Options
    needs_unlabeled = True
    needs_pixels = True
    needs_float32 = True

    def get_requirements(self) -> Requirements:
        return replace(super().get_requirements(), separate_views=("attacked",))

    def make_views(self, views: Views, draw: RawBatch) -> None:
        views["attacked"] = {"inputs": draw.augment(draw.unlabeled, "attacked")}

    def score(self, step: Step) -> Logs:
        def compute_logits(images: tf.Tensor) -> tf.Tensor:
            with keras.StatelessScope():  # Only the shared pass updates BatchNorm's moving statistics.
                return step.network(images).logits

        images = tf.cast(step.views["attacked"]["inputs"], tf.float32)
        unit_norm = _PIXEL_SCALE * math.sqrt(math.prod(images.shape[1:]) / _REFERENCE_IMAGE_SIZE)
        clean_logits = compute_logits(images)
        targets = tf.stop_gradient(tf.nn.softmax(clean_logits))
        noise = tf.random.stateless_normal(tf.shape(images), seeds.derive_seed(step.seed, "vat"))
        probe = unit_norm * self.options.probe * _normalize_per_image(noise)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(probe)
            divergences = losses.GRADIENT_SCALE * losses.kl_divergence(targets, compute_logits(images + probe))
        direction = _normalize_per_image(tape.gradient(divergences, probe))
        perturbation = tf.stop_gradient(unit_norm * self.options.epsilon * direction)
        loss = tf.reduce_mean(losses.kl_divergence(targets, compute_logits(images + perturbation)))
        return {
            "loss/consistency": self.options.weight * losses.compute_ramp(step.progress, self.options.ramp) * loss,
            "loss/entropy": self.options.entropy_weight * losses.mean_entropy(clean_logits),
        }


def _normalize_per_image(batch: tf.Tensor) -> tf.Tensor:
    # The largest value is scaled to 1 first, since the square of a confident prediction's gradient would underflow.
    batch = tf.math.divide_no_nan(batch, tf.reduce_max(tf.abs(batch), [1, 2, 3], keepdims=True))
    return tf.math.l2_normalize(batch, [1, 2, 3])
