"""Unsupervised Representation Learning by Predicting Image Rotations (Gidaris et al., ICLR 2018, arXiv:1803.07728)."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

import keras
import numpy as np
import pydantic
import tensorflow as tf

from tfssl.augment import rotation, seeds
from tfssl.objectives import losses
from tfssl.objectives.base import BuildContext, Logs, Objective, Phase, RawBatch, Step, Views
from tfssl.objectives.requirements import Requirements
from tfssl.objectives.supervised import Supervised
from tfssl.settings import Settings

_MIN_GAIN_OVER_CHANCE = 0.2  # A fraction of the range between chance accuracy and 1.
_TRIVIAL_ACCURACY = 0.99


@keras.saving.register_keras_serializable("tfssl")
class Rotation(Objective):
    """Predicts the angle by which a whole image was rotated. As the only objective, it is RotNet's pretraining.

    Args:
        weight: The factor on the loss.
        angles: "4" (multiples of 90 degrees), "8" (multiples of 45 degrees), "0,180" or "90,270".
        all_angles: Use every image at every angle, as the paper does, instead of at one random angle.
        images: Which images to rotate. "unlabeled" takes the unlabelled batch, which is sampled from all images.
            The other values are the LoRot paper's baselines: "labeled_copy" rotates a copy of the labelled view,
            Rot(PT), and "labeled" rotates that view itself, Rot(MT), or with a weight of 0 Rot(DA).
    """

    class Options(Settings):
        """The keyword arguments of `Rotation`."""

        weight: pydantic.NonNegativeFloat = 1
        angles: Annotated[rotation.AngleSet, pydantic.BeforeValidator(str)] = "4"
        all_angles: bool = True
        images: Literal["unlabeled", "labeled_copy", "labeled"] = "unlabeled"

    options: Options
    needs_pixels = True
    phase = Phase.PRETEXT

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.needs_unlabeled = self.options.images == "unlabeled"
        self.angle_count = len(rotation.ANGLES[self.options.angles])
        self.view_name = "labeled" if self.options.images == "labeled" else "rotated"

    def get_requirements(self) -> Requirements:
        if self.needs_unlabeled:
            return replace(super().get_requirements(), needs_labels=False)
        return replace(super().get_requirements(), required_objective=Supervised)

    def attach(self, parts: BuildContext) -> None:
        rotation.get_square_side(parts.input_shape)
        self.head = parts.add_head(self.angle_count, "rotation_logits")

    def make_views(self, views: Views, draw: RawBatch) -> None:
        images = draw.augment(draw.unlabeled, "rotated") if self.needs_unlabeled else views["labeled"]["inputs"]
        if self.options.all_angles and self.view_name == "rotated":
            images, labels = rotation.rotate(images, self.options.angles)
        else:
            labels = seeds.sample_integers(draw.seed, "angle", [tf.shape(images)[0]], self.angle_count)
            images = rotation.rotate_by_label(images, labels, self.options.angles)
        if self.view_name == "labeled":
            views["labeled"].update(inputs=images, rotation_labels=labels)
        else:
            views["rotated"] = {"inputs": images, "rotation_labels": labels}

    def score(self, step: Step) -> Logs:
        labels = step.views[self.view_name]["rotation_labels"]
        logits = self.head(step.outputs[self.view_name].features)
        return {
            "loss/rotation": self.options.weight * tf.reduce_mean(losses.cross_entropy(labels, logits)),
            "rotation_accuracy": losses.compute_accuracy(labels, logits),
        }

    def assess(self, embed: Callable[[np.ndarray], np.ndarray], images: np.ndarray) -> dict[str, float]:
        if not self.options.weight:
            return {}
        rotated_images, labels = rotation.rotate(images, self.options.angles)
        accuracy = losses.compute_accuracy(labels, self.head(embed(rotated_images.numpy())))
        return {"held_out_rotation_accuracy": float(accuracy)}

    def notes(self, last_logs: Mapping[str, Any]) -> list[str]:
        accuracy = last_logs.get("held_out_rotation_accuracy")
        if accuracy is None:
            return []
        chance_accuracy = 1 / self.angle_count
        if accuracy <= chance_accuracy + _MIN_GAIN_OVER_CHANCE * (1 - chance_accuracy):
            return [
                f"Rotation accuracy on held-out images is {accuracy:.0%}, near chance ({chance_accuracy:.0%}), so this "
                "loss taught the network little. Either the run was too short, or these images have no natural "
                "orientation: then use uda."
            ]
        if accuracy >= _TRIVIAL_ACCURACY:
            return [
                f"Rotation accuracy on held-out images is {accuracy:.0%}. A task this easy is often solved by a fixed "
                "cue, such as one camera's lighting, and then gives no signal about the objects. If these images have "
                "no natural orientation, use uda."
            ]
        return []
