"""Prototypical Networks for Few-shot Learning (Snell et al., NeurIPS 2017, arXiv:1703.05175)."""

from dataclasses import replace

import keras
import pydantic
import tensorflow as tf

from tfssl.backbones.heads import Similarity
from tfssl.objectives import losses
from tfssl.objectives.base import BuildContext, Logs, Objective, RawBatch, Step, Views
from tfssl.objectives.requirements import Requirements
from tfssl.settings import Settings


@keras.saving.register_keras_serializable("tfssl")
class Prototype(Objective):
    """Classifies each query of an episode by the nearest mean of a class's support. It trains on `model.episodes`.

    Args:
        weight: The factor on the loss.
        head: "cosine" uses ten times the cosine as the logit, and "euclidean" the negative squared distance.
        projection: The width of a linear layer between the backbone and the comparison. 0 omits the layer.
        train_projection: If true, that layer trains and is part of the model's embedding. If false, it is a fixed
            random map that only the loss uses.
    """

    class Options(Settings):
        """The keyword arguments of `Prototype`."""

        weight: pydantic.NonNegativeFloat = 1
        head: Similarity = "cosine"
        projection: pydantic.NonNegativeInt = 0
        train_projection: bool = True

    options: Options

    def get_requirements(self) -> Requirements:
        return replace(super().get_requirements(), needs_episodes=True)

    def attach(self, parts: BuildContext) -> None:
        parts.similarity = self.options.head
        self.project = parts.add_projection_head(self.options.projection) if self.options.projection else None
        if self.project and self.options.train_projection:
            parts.embedding = self.project(parts.embedding)
        elif self.project:
            self.project.trainable = False

    def make_views(self, views: Views, draw: RawBatch) -> None:
        views["episode"] = {"inputs": draw.augment(draw.labeled, "episode"), **draw.episode}

    def score(self, step: Step) -> Logs:
        features = step.outputs["episode"].features
        embeddings = self.project(features) if self.project else features
        loss, accuracy = compute_episode_loss(embeddings, step.views["episode"], self.options.head)
        return {"loss/prototype": self.options.weight * loss, "episode_accuracy": accuracy}


def compute_episode_loss(
    embeddings: tf.Tensor, view: dict[str, tf.Tensor], similarity: Similarity
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the mean loss and the accuracy of the queries of the episode `view`."""
    support_classes = view["classes"] * view["is_support"][:, None]
    prototypes = tf.matmul(support_classes / tf.reduce_sum(support_classes, 0), embeddings, transpose_a=True)
    logits = losses.prototype_logits(embeddings, prototypes, similarity)
    is_correct = tf.cast(tf.argmax(logits, -1) == tf.argmax(view["classes"], -1), tf.float32)
    is_query = 1 - view["is_support"]
    weights = is_query / tf.reduce_sum(is_query)
    return tf.reduce_sum(weights * losses.cross_entropy(view["classes"], logits)), tf.reduce_sum(weights * is_correct)
