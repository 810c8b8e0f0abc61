"""Supervised Contrastive Learning (Khosla et al., NeurIPS 2020, arXiv:2004.11362)."""

from dataclasses import replace

import keras
import pydantic
import tensorflow as tf

from tfssl.augment import StrongAugmentation
from tfssl.objectives import losses
from tfssl.objectives.base import BuildContext, Logs, Objective, RawBatch, Step, Views
from tfssl.objectives.requirements import Requirements
from tfssl.objectives.supervised import Supervised
from tfssl.settings import Settings

_SECOND_VIEW = "twin"  # The name is hashed into seeds.


@keras.saving.register_keras_serializable("tfssl")
class SupervisedContrastive(Objective):
    """Pulls together the projections of two views of the labelled examples of one class, within each replica.

    Args:
        weight: The factor on the loss.
        temperature: The divisor of the cosines.
        units: The width of the projector's two layers.
        augment: The strong augmentation of the second view. By default it gets only the weak one.
    """

    class Options(Settings):
        """The keyword arguments of `SupervisedContrastive`."""

        weight: pydantic.NonNegativeFloat = 1
        temperature: pydantic.PositiveFloat = 0.1
        units: pydantic.PositiveInt = 128
        augment: StrongAugmentation | None = None

    options: Options

    def get_requirements(self) -> Requirements:
        return replace(super().get_requirements(), required_objective=Supervised)

    def attach(self, parts: BuildContext) -> None:
        self.hidden = parts.add_head(self.options.units, "projector_hidden")
        self.projector = keras.layers.Dense(self.options.units, dtype="float32", name="projector")
        self.projector.build((None, self.options.units))

    def make_views(self, views: Views, draw: RawBatch) -> None:
        inputs = draw.augment(draw.labeled, _SECOND_VIEW, self.options.augment)
        views[_SECOND_VIEW] = {"inputs": inputs, "targets": draw.targets}

    def score(self, step: Step) -> Logs:
        features = tf.concat([step.outputs[name].features for name in ("labeled", _SECOND_VIEW)], 0)
        targets = tf.concat([step.views[name]["targets"] for name in ("labeled", _SECOND_VIEW)], 0)
        projections = self.projector(tf.nn.relu(self.hidden(features)))
        loss = losses.supervised_contrastive(projections, targets, self.options.temperature)
        return {"loss/contrastive": self.options.weight * loss}
