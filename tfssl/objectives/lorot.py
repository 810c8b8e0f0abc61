"""Tailoring Self-Supervision for Supervised Learning (Moon et al., ECCV 2022, arXiv:2207.10023)."""

from dataclasses import replace
from typing import Literal

import keras
import pydantic
import tensorflow as tf

from tfssl.augment import rotation, seeds
from tfssl.objectives import losses
from tfssl.objectives.base import BuildContext, Logs, Objective, Phase, RawBatch, Step, Views
from tfssl.objectives.requirements import Requirements
from tfssl.objectives.supervised import Supervised
from tfssl.settings import Settings


@keras.saving.register_keras_serializable("tfssl")
class LoRot(Objective):
    """Rotates one patch of each labelled image, and predicts the rotation beside the class. The batch does not grow.

    Args:
        weight: The factor on the loss.
        variant: "i" rotates a random box (4 labels), and "e" a cell of the 2x2 grid (16 labels).
        box_per_image: For "i", sample a box for each image instead of one for the batch.
    """

    class Options(Settings):
        """The keyword arguments of `LoRot`."""

        weight: pydantic.NonNegativeFloat = 0.1
        variant: Literal["i", "e"] = "e"
        box_per_image: bool = False

    options: Options
    needs_pixels = True
    phase = Phase.PRETEXT

    def get_requirements(self) -> Requirements:
        return replace(super().get_requirements(), required_objective=Supervised)

    def attach(self, parts: BuildContext) -> None:
        if self.options.variant == "e":
            rotation.get_square_side(parts.input_shape, even=True)
        self.head = parts.add_head(16 if self.options.variant == "e" else 4, "lorot_logits")

    def make_views(self, views: Views, draw: RawBatch) -> None:
        for name, view in views.items():
            if "targets" in view:
                seed = seeds.derive_seed(draw.seed, f"lorot/{name}")
                view["inputs"], view["lorot_labels"] = rotation.lorot(
                    view["inputs"], seed, self.options.variant, self.options.box_per_image
                )

    def score(self, step: Step) -> Logs:
        names = [name for name, view in step.views.items() if "lorot_labels" in view]
        labels = tf.concat([step.views[name]["lorot_labels"] for name in names], 0)
        logits = self.head(tf.concat([step.outputs[name].features for name in names], 0))
        loss = tf.reduce_mean(losses.cross_entropy(labels, logits))
        return {"loss/lorot": self.options.weight * loss, "lorot_accuracy": losses.compute_accuracy(labels, logits)}
