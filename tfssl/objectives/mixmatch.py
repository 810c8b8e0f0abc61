"""MixMatch (Berthelot et al., NeurIPS 2019, arXiv:1905.02249)."""

from dataclasses import replace

import keras
import pydantic
import tensorflow as tf

from tfssl.augment import color, mixing, seeds
from tfssl.objectives import losses
from tfssl.objectives.base import Logs, Objective, Phase, RawBatch, Step, Views
from tfssl.objectives.lorot import LoRot
from tfssl.objectives.requirements import Requirements
from tfssl.objectives.supervised import Supervised
from tfssl.settings import Fraction, Settings

_UNLABELED_VIEWS = ("first_guessed", "second_guessed")  # The names are hashed into seeds.
_MIXED_VIEWS = ("labeled", *_UNLABELED_VIEWS)


@keras.saving.register_keras_serializable("tfssl")
class MixMatch(Objective):
    """Computes a pseudo-label from two crops of each unlabelled image, then mixes all images and targets pairwise.

    Args:
        weight: The factor on the squared error of the unlabelled images' probabilities.
        temperature: A value below 1 sharpens the pseudo-labels.
        alpha: An image keeps the weight `max(x, 1 - x)`, where `x` is sampled from Beta(alpha, alpha).
        ramp: The fraction of the stage over which the factor rises from 0 to `weight`.
    """

    class Options(Settings):
        """The keyword arguments of `MixMatch`."""

        weight: pydantic.NonNegativeFloat = 100
        temperature: pydantic.PositiveFloat = 0.5
        alpha: pydantic.PositiveFloat = 0.5
        ramp: Fraction = 0.4

    options: Options
    phase = Phase.MIX
    needs_unlabeled = True
    needs_pixels = True

    def get_requirements(self) -> Requirements:
        # Mixing two images would make LoRot's label ambiguous.
        return replace(super().get_requirements(), required_objective=Supervised, excludes=(LoRot,))

    def make_views(self, views: Views, draw: RawBatch) -> None:
        for name in _UNLABELED_VIEWS:
            views[name] = {"inputs": draw.augment(draw.unlabeled, name)}
        for name in _MIXED_VIEWS:
            seed = seeds.derive_seed(draw.seed, f"mixmatch/{name}")
            weights = mixing.sample_beta(self.options.alpha, tf.shape(views[name]["inputs"])[0], seed)
            views[name]["partner_weights"] = tf.minimum(weights, 1 - weights)

    def prepare(self, step: Step) -> None:
        with keras.StatelessScope():  # These passes do not update BatchNorm's moving statistics.
            logits = [step.network(step.views[name]["inputs"]).logits for name in _UNLABELED_VIEWS]
        pseudo_labels = sharpen_probabilities(tf.add_n(list(map(tf.nn.softmax, logits))) / 2, self.options.temperature)
        views = [step.views[name] for name in _MIXED_VIEWS]
        inputs = tf.concat([tf.cast(view["inputs"], tf.float32) for view in views], 0)
        targets = tf.concat([step.views["labeled"]["targets"], pseudo_labels, pseudo_labels], 0)
        weights = tf.concat([view["partner_weights"] for view in views], 0)
        partner_indices = tf.argsort(seeds.sample_uniform(step.seed, "partners", tf.shape(weights)))
        inputs += color.broadcast_per_image(weights, tf.float32) * (tf.gather(inputs, partner_indices) - inputs)
        targets += weights[:, None] * (tf.gather(targets, partner_indices) - targets)
        sizes = [tf.shape(view["inputs"])[0] for view in views]
        for view, new_inputs, new_targets in zip(views, tf.split(inputs, sizes), tf.split(targets, sizes), strict=True):
            view.update(inputs=new_inputs, targets=new_targets)

    def score(self, step: Step) -> Logs:
        errors = [tf.nn.softmax(step.outputs[name].logits) - step.views[name]["targets"] for name in _UNLABELED_VIEWS]
        weight = self.options.weight * losses.compute_ramp(step.progress, self.options.ramp)
        return {"loss/consistency": weight * tf.reduce_mean(tf.stack(errors) ** 2)}


def sharpen_probabilities(probabilities: tf.Tensor, temperature: float) -> tf.Tensor:
    """Returns `probabilities ** (1 / temperature)`, normalised over the last axis."""
    return tf.nn.softmax(tf.math.log(probabilities + 1e-30) / temperature)
