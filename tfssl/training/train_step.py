"""One training step of one replica: views, gradients, the optimizer, the EMA and the sums of the logs.

With XLA and one replica, all of it is one compiled program. With several replicas, the programs before and after the
all-reduce are compiled separately.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import keras
import tensorflow as tf

from tfssl.augment import seeds
from tfssl.objectives.base import Logs, Objective, Views
from tfssl.optimizers.schedules import compute_progress
from tfssl.training import distribute, gradients, moving_average
from tfssl.training.batch import Batch, Microbatch, derive_step_seed
from tfssl.training.gradients import GradientsAndLogs
from tfssl.training.log_accumulator import LogAccumulator


@dataclass(frozen=True, kw_only=True)
class TrainingState:
    """What a step reads and updates.

    Attributes:
        networks: The networks that the objectives run.
        objectives: The terms of the loss.
        weights: The trainable weights.
        optimizer: The built optimizer of `weights`.
        average: The EMA of the weights.
        step: The number of completed steps.
        total_steps: The length of the run.
        log_accumulator: The sums of the logs.
        variables: All variables of the model and of the optimizer.
    """

    networks: gradients.Networks
    objectives: Sequence[Objective]
    weights: Sequence[keras.Variable]
    optimizer: keras.optimizers.Optimizer
    average: moving_average.ExponentialMovingAverage
    step: keras.Variable
    total_steps: keras.Variable
    log_accumulator: LogAccumulator
    variables: Sequence[keras.Variable]


@dataclass(frozen=True, kw_only=True)
class StepOptions:
    """The settings of a step. `use_xla` compiles it, and the others are the arguments of `JointModel`."""

    seed: int | tf.Tensor
    ema: float | Literal["auto"]
    weight_decay: float
    clip_norm: float | None
    accumulate: int
    timing_mode: bool
    use_xla: bool


def run_train_step(state: TrainingState, batch: Batch, options: StepOptions) -> Logs:
    """Runs one step in a replica context, and returns its logs, averaged over the replicas."""
    replica_step = _ReplicaStep(state, batch, options)
    if replica_step.replica_count > 1:
        return replica_step.run_with_all_reduce(batch.tensors)
    return replica_step.compile_function(replica_step.run_locally)(batch.tensors)


class _ReplicaStep:
    """The parts of a step. Each takes the batch's tensors as an argument, so that XLA does not embed them."""

    def __init__(self, state: TrainingState, batch: Batch, options: StepOptions) -> None:
        self.state = state
        self.make_views = batch.make_views
        self.options = options
        self.replica_count = tf.distribute.get_replica_context().num_replicas_in_sync
        self.replica_index = distribute.get_replica_index()

    def compile_function[**P, R](self, function: Callable[P, R]) -> Callable[P, R]:
        return tf.function(function, jit_compile=True, autograph=False) if self.options.use_xla else function

    def run_locally(self, tensors: Any) -> Logs:
        compute_gradients = functools.partial(self.compute_gradients, tensors, replica_mean=lambda _, value: value)
        average = _average_in_loop if self.options.use_xla else _average_unrolled
        mean_gradients, logs = average(compute_gradients, self.options.accumulate)
        self.update_state(mean_gradients, logs)
        return logs

    def run_with_all_reduce(self, tensors: Any) -> Logs:
        if self.options.use_xla:
            compute_gradients = self.compile_gradient_function(tensors)
        else:
            compute_gradients = functools.partial(
                self.compute_gradients, tensors, replica_mean=lambda _, value: _all_reduce_mean(value)
            )
        local_gradients, local_logs = _densify_gradients(_average_unrolled(compute_gradients, self.options.accumulate))
        running_means = [v for objective in self.state.objectives for v in objective.get_replica_averaged_variables()]
        local_values = [tf.convert_to_tensor(variable.value) for variable in running_means]
        mean_gradients, logs, mean_values = _all_reduce_mean((local_gradients, local_logs, local_values))
        for variable, value in zip(running_means, mean_values, strict=True):
            variable.assign(value)
        self.compile_function(self.update_state)(mean_gradients, logs)
        return logs

    def compile_gradient_function(self, tensors: Any) -> Callable[[int], GradientsAndLogs]:
        """XLA cannot all-reduce, so a separate program first computes the statistics that the losses average."""
        uses_all_reduce = any(objective.get_requirements().uses_all_reduce for objective in self.state.objectives)

        @self.compile_function
        def compute_statistics(tensors: Any, index: tf.Tensor) -> dict[str, tf.Tensor]:
            views, context = self.prepare_microbatch(tensors, index)
            return gradients.compute_replica_statistics(self.state.networks, self.state.objectives, views, context)

        @self.compile_function
        def compute_with_means(tensors: Any, index: tf.Tensor, means: dict[str, tf.Tensor]) -> GradientsAndLogs:
            return self.compute_gradients(tensors, index, replica_mean=lambda key, _: means[key])

        def compute_gradients(index: int) -> GradientsAndLogs:
            index_tensor = tf.constant(index)
            statistics = compute_statistics(tensors, index_tensor) if uses_all_reduce else {}
            means = _all_reduce_mean(statistics) if statistics else {}
            return compute_with_means(tensors, index_tensor, means)

        return compute_gradients

    def prepare_microbatch(self, tensors: Any, index: int | tf.Tensor) -> tuple[Views, gradients.StepContext]:
        step = tf.convert_to_tensor(self.state.step.value)
        run_seed = tf.cast([self.options.seed, 0], tf.int64)
        seed = derive_step_seed(run_seed, step, self.replica_index)
        if self.options.accumulate > 1:
            seed = seeds.derive_seed(seed, index)
        microbatch = Microbatch(step, run_seed, seed, self.replica_index, index, self.options.accumulate)
        context = gradients.StepContext(
            progress=compute_progress(step, self.state.total_steps.value),
            seed=seed,
            static_shapes=self.options.use_xla,
            timing_mode=self.options.timing_mode,
            replica_count=self.replica_count,
        )
        return self.make_views(tensors, microbatch), context

    def compute_gradients(
        self, tensors: Any, index: int | tf.Tensor, *, replica_mean: gradients.ReplicaMean
    ) -> GradientsAndLogs:
        state = self.state
        views, context = self.prepare_microbatch(tensors, index)
        settings = gradients.LossSettings(state.weights, self.options.weight_decay, state.optimizer.scale_loss)
        return gradients.compute_gradients(state.networks, state.objectives, views, context, settings, replica_mean)

    def update_state(self, mean_gradients: list[tf.Tensor], logs: Logs) -> None:
        """Applies gradients that are equal on all replicas to this replica's variables."""
        state = self.state
        sums_logs = distribute.get_local_replica_index() == 0
        with distribute.isolate_replica(state.variables):
            if self.options.clip_norm:
                scaled_norm = state.optimizer.scale_loss(float(self.options.clip_norm))
                mean_gradients, _ = tf.clip_by_global_norm(mean_gradients, scaled_norm)
            state.optimizer.apply(mean_gradients, state.weights)
            if self.options.ema == "auto":
                decay = moving_average.get_default_decay(state.total_steps.value)
            else:
                decay = float(self.options.ema)
            state.average.update(decay, state.step.value)
            with tf.control_dependencies([logs["loss"]]):  # A new iterator reads the step to find its first batch.
                state.step.assign(state.step.value + 1)
            if sums_logs:
                state.log_accumulator.add(logs)


def _average_unrolled(compute_gradients: Callable[[int], GradientsAndLogs], count: int) -> GradientsAndLogs:
    """Averages over microbatches. Control dependencies keep the activations of only one in memory."""
    results = [compute_gradients(0)]
    if count == 1:
        return results[0]
    for index in range(1, count):
        previous_gradients, _ = results[-1]
        with tf.control_dependencies(previous_gradients):
            results.append(compute_gradients(index))
    return tf.nest.map_structure(lambda *values: tf.add_n(values) / count, *results)


def _average_in_loop(compute_gradients: Callable[[Any], GradientsAndLogs], count: int) -> GradientsAndLogs:
    """Averages over microbatches in a loop, since XLA may interleave an unrolled one and then saves no memory."""
    if count == 1:
        return compute_gradients(0)
    traced = tf.function(lambda index: _densify_gradients(compute_gradients(index)), autograph=False)
    concrete = traced.get_concrete_function(tf.TensorSpec([], tf.int32))
    zeros = tf.nest.map_structure(lambda output: tf.zeros(output.shape, output.dtype), concrete.structured_outputs)

    def add_microbatch(index: tf.Tensor, totals: GradientsAndLogs) -> tuple[tf.Tensor, GradientsAndLogs]:
        return index + 1, tf.nest.map_structure(tf.add, totals, concrete(index))

    _, totals = tf.while_loop(lambda index, _: index < count, add_microbatch, (0, zeros))
    return tf.nest.map_structure(lambda total: total / count, totals)


def _densify_gradients(results: GradientsAndLogs) -> GradientsAndLogs:
    """Converts the sparse gradients of embedding tables to tensors."""
    return tf.nest.map_structure(tf.convert_to_tensor, results)


def _all_reduce_mean(values: Any) -> Any:
    return tf.distribute.get_replica_context().all_reduce("mean", values)
