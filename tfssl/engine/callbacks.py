"""The callbacks that log, checkpoint and stop a stage. They work with any Keras model, so `transfer` uses them too."""

import dataclasses
import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from tqdm import tqdm

from tfssl.errors import UserError
from tfssl.storage import checkpoints
from tfssl.storage.run_directory import RunDirectory
from tfssl.training import distribute

_RECORDS_PER_RUN = 50
_CHECKPOINTS_PER_RUN = 10
_MAX_SECONDS_BETWEEN_CHECKPOINTS = 240
_PROGRESS_BAR_METRICS = ("loss", "mask_rate")


def is_interval_boundary(step: int, total_steps: int, interval_count: int) -> bool:
    """Returns whether `step` ends one of `interval_count` equal intervals of `total_steps`."""
    previous_interval = (step - 1) * interval_count // total_steps
    return step * interval_count // total_steps > previous_interval


def get_next_boundary(step: int, total_steps: int, interval_count: int) -> int:
    """Returns the first step after `step` that ends one of `interval_count` equal intervals of `total_steps`."""
    if not interval_count:
        return sys.maxsize
    next_interval = step * interval_count // total_steps + 1
    return math.ceil(next_interval * total_steps / interval_count)


@dataclasses.dataclass
class StageState:
    """What the callbacks of one stage share.

    Attributes:
        name: The stage's name.
        total_steps: The stage's length.
        run_steps: The length of the whole run.
        first_step: The number of steps in the stages before this one.
        step: The number of the stage's steps that are complete.
        is_checkpoint_due: Whether the current step is to be saved.
        validation_metrics: What was evaluated after the current step.
        received_signals: The termination signals that `defer_signals` has recorded.
    """

    name: str
    total_steps: int
    run_steps: int
    first_step: int = 0
    step: int = 0
    is_checkpoint_due: bool = False
    validation_metrics: dict[str, float] = dataclasses.field(default_factory=dict)
    received_signals: list[int] = dataclasses.field(default_factory=list)

    @property
    def run_step(self) -> int:
        """The number of the run's steps that are complete."""
        return self.first_step + self.step

    def scale_interval_count(self, intervals_per_run: int) -> int:
        """Returns the stage's part of `intervals_per_run`, rounded up."""
        return math.ceil(intervals_per_run * self.total_steps / self.run_steps)


class IntervalCallback(keras.callbacks.Callback):
    """A callback that acts at the ends of `interval_count` equal intervals of a stage."""

    def __init__(self, state: StageState, interval_count: int) -> None:
        super().__init__()
        self.state = state
        self.interval_count = interval_count

    @property
    def is_at_boundary(self) -> bool:
        return is_interval_boundary(self.state.step, self.state.total_steps, self.interval_count)

    def get_next_stop(self, step: int) -> int:
        """Tells `JointModel.fit` how many steps it may run without calling this callback."""
        return get_next_boundary(step, self.state.total_steps, self.interval_count)


class StepTracker(IntervalCallback):
    """Advances the shared state and the progress bar, and stops training after a signal. It must come first."""

    def __init__(self, state: StageState, progress_bar: tqdm) -> None:
        super().__init__(state, state.scale_interval_count(_CHECKPOINTS_PER_RUN))
        self._progress_bar = progress_bar
        self._checkpoint_time = time.monotonic()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        state = self.state
        step = getattr(self.model, "completed_steps", state.step + 1)  # Only a JointModel runs several steps a call.
        self._progress_bar.update(step - state.step)
        state.step = step
        state.validation_metrics = {}
        self.model.stop_training = bool(state.received_signals)
        is_overdue = time.monotonic() - self._checkpoint_time > _MAX_SECONDS_BETWEEN_CHECKPOINTS
        state.is_checkpoint_due = self.is_at_boundary or self.model.stop_training or is_overdue
        if state.is_checkpoint_due:
            self._checkpoint_time = time.monotonic()


class MetricsLogger(IntervalCallback):
    """Appends a record to metrics.jsonl about 50 times a run, and with every validation and checkpoint.

    Args:
        state: The stage's shared state.
        run: The directory to write to.
        pop_means: Returns the means of the training logs since its previous call.
        listeners: Functions that the chief calls with the values of each record.

    Raises:
        UserError: During training, if a loss is not finite. No checkpoint is saved after that.
    """

    def __init__(
        self,
        state: StageState,
        run: RunDirectory,
        pop_means: Callable[[], Mapping[str, Any]],
        listeners: Sequence[Callable[[Mapping[str, Any]], None]] = (),
    ) -> None:
        super().__init__(state, state.scale_interval_count(_RECORDS_PER_RUN))
        self._run = run
        self._pop_means = pop_means
        self._listeners = listeners

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        state = self.state
        if not (self.is_at_boundary or state.is_checkpoint_due or state.validation_metrics):
            return
        values = {**self._pop_means(), **state.validation_metrics}
        for name, value in values.items():
            if name.startswith("loss") and not math.isfinite(value):
                raise UserError(
                    f"The loss became {value} by step {state.run_step}, so nothing was exported. "
                    "Start a new run with a lower `optimizer.learning_rate`, or with `clip_norm=1`."
                )
        if distribute.is_chief():
            self._run.append_metrics({"step": state.run_step, "stage": state.name, **values})
            for listener in self._listeners:
                listener(values)


class Checkpoint(IntervalCallback):
    """Saves `variables` into `directory` when `StepTracker` says that a checkpoint is due. It must come last."""

    def __init__(self, state: StageState, directory: Path, variables: Mapping[str, Any]) -> None:
        super().__init__(state, interval_count=0)
        self._directory = directory
        self._variables = variables

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self.state.is_checkpoint_due and distribute.is_chief():
            checkpoints.save_checkpoint(self._directory, self.state.step, self._variables)


class TensorBoardWriter:
    """A listener of `MetricsLogger` that writes the scalar values for TensorBoard."""

    def __init__(self, state: StageState, directory: Path) -> None:
        self._state = state
        self._writer = tf.summary.create_file_writer(str(directory))

    def __call__(self, values: Mapping[str, Any]) -> None:
        with self._writer.as_default(self._state.run_step):
            for name, value in values.items():
                if isinstance(value, float):
                    tf.summary.scalar(name, value)
        self._writer.flush()


def show_in_progress_bar(progress_bar: tqdm, values: Mapping[str, Any]) -> None:
    """Shows the main training metrics behind `progress_bar`."""
    postfix = {name: f"{values[name]:.3f}" for name in _PROGRESS_BAR_METRICS if name in values}
    progress_bar.set_postfix(postfix, refresh=False)
