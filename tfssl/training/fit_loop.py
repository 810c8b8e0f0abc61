"""The loop of `JointModel.fit`.

Keras's own loop runs a fixed number of steps in each call, so it overshoots the end of an epoch, and it copies the logs
to the host after each call. This one stops exactly where an epoch ends or a callback asks, and reads the logs only for
callbacks that take them.
"""

import sys
import warnings
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tfssl.errors import UserError
from tfssl.training.device_batches import DeviceBatches
from tfssl.training.log_accumulator import LogAccumulator

_LEARNING_RATE_CALLBACKS = (keras.callbacks.ReduceLROnPlateau, keras.callbacks.LearningRateScheduler)
_BATCH_HOOKS = ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")


class StepRunner:
    """Runs any number of steps in one call of a traced function, which it reuses from one `fit` to the next.

    Args:
        train_step: The step of one replica.
        strategy: The strategy that the model was built in.
        run_eagerly: Whether to run without tracing.
    """

    def __init__(self, train_step: Callable[[Any], Any], strategy: tf.distribute.Strategy, run_eagerly: bool) -> None:
        self._train_step = train_step
        self._strategy = strategy
        self._run_eagerly = run_eagerly
        self._device_batches: DeviceBatches | None = None
        self._functions: dict[bool, Callable[..., None]] = {}

    def start_stream(self, batches: Any, uses_loop: bool) -> Callable[[int], None]:
        """Returns a function that trains on the next so many batches.

        Args:
            batches: A `DeviceBatches`, or a dataset of views, which may be distributed.
            uses_loop: Whether the function may be asked for more than one step.
        """
        device_batches = batches if isinstance(batches, DeviceBatches) else None
        if device_batches is not self._device_batches:  # Its `make_views` is part of the trace.
            self._device_batches = device_batches
            self._functions = {}
        if uses_loop not in self._functions:
            self._functions[uses_loop] = self._build_function(device_batches, uses_loop)
        function = self._functions[uses_loop]
        if device_batches and device_batches.arrays:
            source = self._copy_to_replicas(device_batches.arrays)
        else:
            source = self._create_iterator(device_batches.samples if device_batches else batches)
        if uses_loop:
            return lambda step_count: function(source, tf.constant(step_count))
        return lambda _: function(source)

    def _build_function(self, device_batches: DeviceBatches | None, uses_loop: bool) -> Callable[..., None]:
        is_resident = bool(device_batches and device_batches.arrays)

        @tf.autograph.experimental.do_not_convert
        def run_replica(tensors: Any) -> None:
            self._train_step(device_batches.bind(tensors) if device_batches else tensors)

        def run_step(source: Any) -> None:
            self._strategy.run(run_replica, (source if is_resident else next(source),))

        def run_steps(source: Any, step_count: tf.Tensor) -> None:
            # The loop is outside XLA, where a trip count that varies would make each iteration wait for the device.
            def run_iteration(index: tf.Tensor) -> tuple[tf.Tensor]:
                run_step(source)
                return (index + 1,)

            tf.while_loop(lambda index: index < step_count, run_iteration, (0,), parallel_iterations=1)

        function = run_steps if uses_loop else run_step
        return function if self._run_eagerly else tf.function(function, autograph=False)

    def _copy_to_replicas(self, arrays: dict[str, tf.Tensor]) -> Any:
        if self._strategy.num_replicas_in_sync == 1:
            return arrays
        copies = []
        for device in self._strategy.extended.worker_devices:
            with tf.device(device):
                copies.append(tf.nest.map_structure(tf.identity, arrays))
        return self._strategy.experimental_distribute_values_from_function(
            lambda context: copies[context.replica_id_in_sync_group % len(copies)]
        )

    def _create_iterator(self, dataset: Any) -> Any:
        if not isinstance(dataset, tf.distribute.DistributedDataset):
            dataset = self._strategy.experimental_distribute_dataset(dataset)
        return iter(dataset)


@dataclass(frozen=True, kw_only=True)
class EpochPlan:
    """The epochs of one `fit`.

    Attributes:
        epochs: The index after the last epoch.
        initial_epoch: The index of the first epoch.
        steps_per_epoch: The length of each epoch.
        steps_per_execution: The largest number of steps in one call.
        validation_freq: Validate after every so many epochs, or after these epochs, counted from 1.
    """

    epochs: int
    initial_epoch: int
    steps_per_epoch: int
    steps_per_execution: int
    validation_freq: int | Container[int]

    def is_validated(self, epoch: int) -> bool:
        """Returns whether validation follows the epoch with this index."""
        if isinstance(self.validation_freq, int):
            return (epoch + 1) % self.validation_freq == 0
        return epoch + 1 in self.validation_freq


def create_callback_list(callbacks: Any, model: keras.Model, **params: Any) -> keras.callbacks.CallbackList:
    """Returns the callbacks of one `fit`, with a `History` and, unless `verbose` is 0, a progress bar.

    Args:
        callbacks: Any nest of callbacks, `CallbackList`s and `None`.
        model: The compiled model.
        **params: `verbose`, `epochs` and `steps`.

    Raises:
        UserError: If a callback sets the learning rate, but the optimizer takes it from a schedule.
    """
    flat_callbacks: list[keras.callbacks.Callback] = []
    for callback in filter(None, keras.tree.flatten(callbacks)):
        flat_callbacks += callback.callbacks if isinstance(callback, keras.callbacks.CallbackList) else [callback]
    has_schedule = not isinstance(model.optimizer.learning_rate, keras.Variable)
    for callback in flat_callbacks:
        if has_schedule and isinstance(callback, _LEARNING_RATE_CALLBACKS):
            raise UserError(
                f"{type(callback).__name__} sets the learning rate, but the optimizer has a schedule. Remove the "
                "callback, or compile with a constant learning rate, such as keras.optimizers.Adam(1e-3)."
            )
    add_progbar = params["verbose"] != 0
    return keras.callbacks.CallbackList(
        flat_callbacks, add_history=True, add_progbar=add_progbar, model=model, **params
    )


def needs_every_step(callback: keras.callbacks.Callback) -> bool:
    """Returns whether `callback` has a batch hook, and no `get_next_stop` that says when to call it."""
    if hasattr(callback, "get_next_stop") or isinstance(callback, keras.callbacks.ProgbarLogger):
        return False
    if getattr(callback, "save_freq", None) == "epoch":  # ModelCheckpoint and BackupAndRestore.
        return False
    return _has_batch_hook(callback)


class FitLoop:
    """Runs the epochs of one `fit`, and calls the callbacks as Keras does.

    Attributes:
        completed_steps: The value of the model's step counter, kept on the host.
    """

    def __init__(
        self,
        callbacks: keras.callbacks.CallbackList,
        plan: EpochPlan,
        step: keras.Variable,
        log_accumulator: LogAccumulator,
    ) -> None:
        self._callbacks = callbacks
        self._plan = plan
        self._step = step
        self._log_accumulator = log_accumulator
        self._reads_logs = any(
            _has_batch_hook(callback) and not hasattr(callback, "get_next_stop") for callback in callbacks.callbacks
        )
        self.completed_steps = int(step.numpy())

    def run(
        self,
        start_stream: Callable[[], Callable[[int], None]],
        validate: Callable[[], dict[str, float]] | None,
        finalize: Callable[[], None],
    ) -> None:
        """Trains until the last epoch ends or a callback sets `stop_training`.

        Args:
            start_stream: Returns the function that runs steps. It is called after callbacks have restored a backup.
            validate: Returns the validation logs.
            finalize: Called after the last epoch, before `on_train_end`.
        """
        model = self._callbacks.model
        model.stop_training = False
        self._callbacks.on_train_begin()
        self.completed_steps = int(self._step.numpy())
        run_steps = start_stream()
        logs: dict[str, float] = {}
        # BackupAndRestore sets `_initial_epoch`, which Keras's loop reads in the same way.
        for epoch in range(model._initial_epoch or self._plan.initial_epoch, self._plan.epochs):
            self._log_accumulator.reset()
            self._callbacks.on_epoch_begin(epoch)
            self._run_epoch(run_steps)
            logs = self._log_accumulator.read().scalars
            if validate and self._plan.is_validated(epoch):
                logs |= {f"val_{name}": value for name, value in validate().items()}
            self._callbacks.on_epoch_end(epoch, logs)
            if model.stop_training:
                break
        model._initial_epoch = None
        finalize()
        self._callbacks.on_train_end(logs)

    def _run_epoch(self, run_steps: Callable[[int], None]) -> None:
        model = self._callbacks.model
        batch_index = 0
        while batch_index < self._plan.steps_per_epoch and not model.stop_training:
            step_count = min(
                self._plan.steps_per_execution,
                self._plan.steps_per_epoch - batch_index,
                _get_next_stop(self._callbacks.callbacks, self.completed_steps) - self.completed_steps,
            )
            self._callbacks.on_train_batch_begin(batch_index)
            try:
                run_steps(step_count)
            except tf.errors.OutOfRangeError, StopIteration:
                self.completed_steps = int(self._step.numpy())
                warnings.warn(f"The input ran out of data after step {self.completed_steps}.", stacklevel=2)
                model.stop_training = True
                return
            batch_index += step_count
            self.completed_steps += step_count
            logs = self._log_accumulator.read().scalars if self._reads_logs else {}
            self._callbacks.on_train_batch_end(batch_index - 1, logs)


def _get_next_stop(callbacks: Sequence[keras.callbacks.Callback], step: int) -> int:
    stops = [callback.get_next_stop(step) for callback in callbacks if hasattr(callback, "get_next_stop")]
    return max(step + 1, min(stops, default=sys.maxsize))


def _has_batch_hook(callback: keras.callbacks.Callback) -> bool:
    hooks = {name: getattr(callback, name) for name in _BATCH_HOOKS}
    return any(
        getattr(hook, "__func__", hook) is not getattr(keras.callbacks.Callback, name) for name, hook in hooks.items()
    )
