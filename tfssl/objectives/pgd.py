"""Adversarial training with projected gradient descent (Madry et al., ICLR 2018, arXiv:1706.06083)."""

from collections.abc import Callable
from dataclasses import replace

import keras
import pydantic
import tensorflow as tf

from tfssl.augment import seeds
from tfssl.objectives import losses
from tfssl.objectives.base import Objective, Phase, Step
from tfssl.objectives.requirements import Requirements
from tfssl.objectives.supervised import Supervised
from tfssl.settings import Settings


class Attack(Settings):
    """An L-infinity attack by projected gradient ascent.

    Attributes:
        epsilon: The largest change of a pixel, in levels out of 255.
        step_size: The change in one iteration, in the same unit.
        steps: The number of iterations.
    """

    epsilon: pydantic.NonNegativeFloat = 8
    step_size: pydantic.PositiveFloat = 2
    steps: pydantic.PositiveInt = 10

    def __call__(self, loss: Callable[[tf.Tensor], tf.Tensor], images: tf.Tensor, seed: seeds.Seed) -> tf.Tensor:
        """Returns float32 images within `epsilon` of `images` that increase `loss`, from a random start."""
        clean_images = tf.cast(images, tf.float32)
        lower_bounds = tf.maximum(clean_images - self.epsilon, 0)
        upper_bounds = tf.minimum(clean_images + self.epsilon, 255)

        def ascend_gradient(current_images: tf.Tensor) -> tuple[tf.Tensor]:
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(current_images)
                value = loss(current_images)
            next_images = current_images + self.step_size * tf.sign(tape.gradient(value, current_images))
            return (tf.clip_by_value(next_images, lower_bounds, upper_bounds),)

        noise = seeds.sample_uniform(seed, "start", tf.shape(clean_images), -self.epsilon, self.epsilon)
        initial_images = tf.clip_by_value(clean_images + noise, lower_bounds, upper_bounds)
        return tf.while_loop(lambda _: True, ascend_gradient, (initial_images,), maximum_iterations=self.steps)[0]


@keras.saving.register_keras_serializable("tfssl")
class PGD(Objective):
    """Trains on labelled images that are perturbed to increase the sum of all losses, including LoRot's.

    Its keyword arguments are the attributes of `Attack`.
    """

    Options = Attack
    options: Attack
    needs_pixels = True
    needs_float32 = True
    phase = Phase.ATTACK

    def get_requirements(self) -> Requirements:
        return replace(super().get_requirements(), required_objective=Supervised)

    def prepare(self, step: Step) -> None:
        def compute_loss(images: tf.Tensor) -> tf.Tensor:
            with keras.StatelessScope():  # BatchNorm uses the batch's statistics, and keeps its moving ones.
                return losses.GRADIENT_SCALE * step.with_inputs("labeled", images).forward()["loss"]

        view = step.views["labeled"]
        view["inputs"] = self.options(compute_loss, view["inputs"], step.seed)
