"""Exploring Simple Siamese Representation Learning (Chen and He, CVPR 2021, arXiv:2011.10566)."""

from dataclasses import replace

import keras
import pydantic
import tensorflow as tf

from tfssl.augment.siamese import SiameseView
from tfssl.backbones import layers
from tfssl.objectives import losses
from tfssl.objectives.base import BuildContext, Logs, Objective, RawBatch, Step, Views
from tfssl.objectives.requirements import Requirements
from tfssl.settings import Settings

_VIEW_NAMES = ("first_twin", "second_twin")  # The names are hashed into seeds.


@keras.saving.register_keras_serializable("tfssl")
class SimSiam(Objective):
    """Trains each of two views of an image to predict the other's projection.

    Args:
        weight: The factor on the loss.
        units: The width of the projector's three layers. The predictor's hidden layer has a quarter of it.
        view: The augmentation of the two views, which follows the weak crop and flip.
    """

    class Options(Settings):
        """The keyword arguments of `SimSiam`."""

        weight: pydantic.NonNegativeFloat = 1
        units: int = pydantic.Field(2048, ge=4)
        view: SiameseView = SiameseView()

    options: Options
    needs_pixels = True
    needs_unlabeled = True

    def get_requirements(self) -> Requirements:
        return replace(super().get_requirements(), needs_labels=False, separate_views=_VIEW_NAMES)

    def attach(self, parts: BuildContext) -> None:
        units = self.options.units
        self.project = parts.add_projection_head(units)
        inputs = keras.Input((units,))
        hidden = layers.apply_norm_relu(layers.apply_dense(layers.apply_norm_relu(inputs), units))
        projections = layers.apply_batch_norm(layers.apply_dense(hidden, units))
        predictions = layers.apply_dense(layers.apply_norm_relu(layers.apply_dense(projections, units // 4)), units)
        self.predictor = keras.Model(inputs, (projections, predictions), name="predictor")

    def make_views(self, views: Views, draw: RawBatch) -> None:
        images = draw.augment(draw.unlabeled, "plain")
        for name in _VIEW_NAMES:
            views[name] = {"inputs": draw.augment(images, name, self.options.view)}

    def score(self, step: Step) -> Logs:
        features = [step.network(step.views[name]["inputs"]).features for name in _VIEW_NAMES]
        first_projections, first_predictions = self._run_predictor(features[0])
        second_projections, second_predictions = self._run_predictor(features[1])
        first_loss = losses.negative_cosine_similarity(first_predictions, second_projections)
        second_loss = losses.negative_cosine_similarity(second_predictions, first_projections)
        return {"loss/simsiam": self.options.weight * (first_loss + second_loss) / 2}

    def _run_predictor(self, features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        projections, predictions = self.predictor(self.project(features), training=True)
        return tf.cast(projections, tf.float32), tf.cast(predictions, tf.float32)
