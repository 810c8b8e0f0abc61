"""The forward and backward pass of one microbatch on one replica."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import keras
import tensorflow as tf

from tfssl.backbones import fused_batch_norm, graph_utils
from tfssl.objectives.base import Logs, NetworkOutputs, Objective, Step, Views, cast_inputs
from tfssl.optimizers.weight_decay import compute_l2_penalty
from tfssl.training.batch import InputKind

type GradientsAndLogs = tuple[list[tf.Tensor], Logs]
type ReplicaMean = Callable[[str, tf.Tensor], tf.Tensor]


class Networks:
    """The networks that a step runs, with fused BatchNorm kernels. They share the layers that they are built from.

    Args:
        backbone: The network that is trained.
        head: The classification head, or `None` for a feature extractor.
        teachers: Frozen networks.
        intermediate_layer_names: The layers of `backbone` whose outputs some objective reads.
        input_kind: What the inputs of the views contain.
    """

    def __init__(
        self,
        backbone: keras.Model,
        head: keras.layers.Layer | None,
        teachers: Sequence[keras.Model],
        intermediate_layer_names: Collection[str],
        input_kind: InputKind,
    ) -> None:
        self._backbone = fused_batch_norm.with_fused_batch_norm(
            graph_utils.with_intermediate_outputs(backbone, intermediate_layer_names)
        )
        self._head = head
        self._teachers = list(map(fused_batch_norm.with_fused_batch_norm, teachers))
        self._input_kind = input_kind

    def run_student(self, inputs: tf.Tensor) -> NetworkOutputs:
        """Runs the backbone and the head in training mode, and returns float32 features and logits."""
        if self._input_kind is InputKind.EMBEDDINGS:
            outputs = {graph_utils.OUTPUT: inputs}
        else:
            outputs = self._backbone(cast_inputs(inputs), training=True)
        features = tf.cast(outputs.pop(graph_utils.OUTPUT), tf.float32)
        logits = self._head(features) if self._head else features[:, :0]
        return NetworkOutputs(features, logits, outputs)

    def run_teachers(self, inputs: tf.Tensor) -> tf.Tensor:
        """Returns the concatenated float32 features of the teachers, without a gradient."""
        features = [teacher(cast_inputs(inputs), training=False) for teacher in self._teachers]
        return tf.stop_gradient(tf.cast(tf.concat(features, -1), tf.float32))

    def compute_regularization_loss(self) -> tf.Tensor:
        """Returns the sum of the losses that the backbone's layers declare."""
        return sum(tf.cast(loss, tf.float32) for loss in self._backbone.losses)


@dataclass(frozen=True)
class StepContext:
    """What the objectives know about the step, apart from its views. See `objectives.base.Step`."""

    progress: tf.Tensor
    seed: tf.Tensor
    static_shapes: bool
    timing_mode: bool
    replica_count: int


@dataclass(frozen=True)
class LossSettings:
    """What is differentiated, and with respect to what.

    Attributes:
        weights: The trainable weights.
        weight_decay: The coefficient of their L2 penalty.
        scale_loss: The loss scaling of the optimizer.
    """

    weights: Sequence[keras.Variable]
    weight_decay: float
    scale_loss: Callable[[tf.Tensor], tf.Tensor]


def compute_gradients(
    networks: Networks,
    objectives: Sequence[Objective],
    views: Views,
    context: StepContext,
    settings: LossSettings,
    replica_mean: ReplicaMean,
) -> GradientsAndLogs:
    """Returns the gradients of the scaled loss with respect to `settings.weights`, and the float32 logs."""

    def differentiate_loss(step: Step) -> GradientsAndLogs:
        with tf.GradientTape() as tape:
            logs = step.forward()
            logs["loss"] += networks.compute_regularization_loss()
            logs["loss"] += compute_l2_penalty(settings.weights, settings.weight_decay)
            scaled_loss = settings.scale_loss(logs["loss"])
        sources = [weight.value for weight in settings.weights]
        gradients = tape.gradient(scaled_loss, sources, unconnected_gradients="zero")
        return gradients, {name: tf.cast(value, tf.float32) for name, value in logs.items()}

    step = _create_step(networks, objectives, views, context, replica_mean)
    step.prepare()
    return step.call_with_unmasked_examples(differentiate_loss)


def compute_replica_statistics(
    networks: Networks, objectives: Sequence[Objective], views: Views, context: StepContext
) -> dict[str, tf.Tensor]:
    """Returns this replica's value of each statistic that a loss averages over replicas. No variable changes."""
    return _create_step(networks, objectives, views, context, lambda _, value: value).collect_replica_statistics()


def _create_step(
    networks: Networks, objectives: Sequence[Objective], views: Views, context: StepContext, replica_mean: ReplicaMean
) -> Step:
    return Step(
        objectives,
        networks.run_student,
        views,
        context.progress,
        context.seed,
        static_shapes=context.static_shapes,
        timing_mode=context.timing_mode,
        replica_mean=replica_mean,
        replica_count=context.replica_count,
        compute_teacher_features=networks.run_teachers,
    )
