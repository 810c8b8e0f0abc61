"""The fusion distillation of Conditional Self-Supervised Learning for Few-Shot Classification (An et al., 2021)."""

from dataclasses import replace
from typing import Literal

import keras
import pydantic
import tensorflow as tf

from tfssl.errors import UserError
from tfssl.objectives.base import PROJECTION_HEAD, BuildContext, Logs, Objective, Phase, Step
from tfssl.objectives.prototype import Prototype, compute_episode_loss
from tfssl.objectives.requirements import Requirements
from tfssl.settings import Settings

Power = Literal["elementwise", "matrix"]


@keras.saving.register_keras_serializable("tfssl")
class Fusion(Objective):
    """A second prototype loss, on features that are propagated over the frozen teachers' graph of the episode.

    Args:
        weight: The factor on the loss.
        power: How `alpha * I + graph` is raised to the power `gamma`. The authors' code does it element by element.
        gamma: The exponent.
    """

    class Options(Settings):
        """The keyword arguments of `Fusion`."""

        weight: pydantic.NonNegativeFloat = 1
        power: Power = "elementwise"
        gamma: pydantic.PositiveInt = 2

    options: Options
    phase = Phase.PRETEXT  # It runs after Prototype, whose projection it shares.

    def get_requirements(self) -> Requirements:
        return replace(super().get_requirements(), needs_episodes=True, required_objective=Prototype)

    def attach(self, parts: BuildContext) -> None:
        if not parts.teachers:
            raise UserError("Fusion needs teachers, but `teachers` is empty. Pass the networks of earlier stages.")
        self.project = parts.heads.get(PROJECTION_HEAD)
        self.alpha = self.add_weight(name="alpha", shape=(), initializer="ones")

    def score(self, step: Step) -> Logs:
        view = step.views["episode"]
        graph = build_similarity_graph(step.compute_teacher_features(view["inputs"]))
        features = step.outputs["episode"].features
        features = propagate_features(features, graph, self.alpha.value, self.options.gamma, self.options.power)
        loss, _ = compute_episode_loss(self.project(features) if self.project else features, view, "cosine")
        return {"loss/fusion": self.options.weight * loss}


def build_similarity_graph(features: tf.Tensor) -> tf.Tensor:
    """Returns the cosines between different examples, normalised by both degrees. An isolated node has only zeros."""
    unit_features = tf.math.l2_normalize(features, -1)
    # Features that do not end in a ReLU can have negative cosines, which would give negative degrees.
    edges = tf.nn.relu(tf.matmul(unit_features, unit_features, transpose_b=True)) * (1 - tf.eye(tf.shape(features)[0]))
    scale = tf.math.reciprocal_no_nan(tf.sqrt(tf.reduce_sum(edges, -1)))
    return scale[:, None] * edges * scale


def propagate_features(features: tf.Tensor, graph: tf.Tensor, alpha: tf.Tensor, gamma: int, power: Power) -> tf.Tensor:
    """Returns the product of `(alpha * I + graph) ** gamma` and `features`."""
    matrix = alpha * tf.eye(tf.shape(graph)[0]) + graph
    if power == "elementwise":
        return matrix**gamma @ features
    for _ in range(gamma):
        features = matrix @ features
    return features
