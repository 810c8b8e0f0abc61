"""Converts a budget in minutes to a number of steps, by timing a trial of each stage."""

import time
from typing import Any

import keras
import numpy as np

from tfssl.backbones import inference
from tfssl.config import resolver
from tfssl.engine import error_handling, model_builder
from tfssl.engine.inputs import TrainingInputs
from tfssl.training import distribute

_TRIAL_RUN_STEPS = 5000  # The length that the trial's schedules assume. The trial stops long before.
_MIN_TRIAL_SECONDS = 3
_MAX_TRIAL_SECONDS = 60
_MIN_TRIAL_CALLS = 4
_TRIAL_FRACTION = 0.015  # Of the budget, for all trials together.
_MIN_TRAINING_FRACTION = 0.25
_REPORT_SECONDS = 3
_TRACES_PER_EXPORT = 12  # Saving, loading and exporting a network take about so many times as long as tracing it.


def estimate_steps(inputs: TrainingInputs, deadline: float) -> int:
    """Returns the number of steps with which the run ends at `deadline`, a value of `time.monotonic`."""
    config = resolver.with_steps(inputs.config, _TRIAL_RUN_STEPS)
    data = inputs.training_data
    budget_seconds = 60 * (config.minutes or 0)
    trial_seconds = _TRIAL_FRACTION * budget_seconds / len(config.get_stage_steps())
    trial_seconds = max(_MIN_TRIAL_SECONDS, min(trial_seconds, _MAX_TRIAL_SECONDS))
    overhead_seconds = _estimate_finalization_seconds(inputs)
    step_seconds = []
    stage_weights = []
    for _, stage, model in model_builder.iter_stage_models(config, data, inputs.backbone, timing_mode=True):
        dataset = model_builder.build_stage_dataset(stage, model, data)
        timer = _StepTimer(trial_seconds)
        with error_handling.translate_step_memory_errors():
            model.fit(dataset, steps_per_epoch=_TRIAL_RUN_STEPS, callbacks=[timer], verbose=0)
        overhead_seconds += timer.startup_seconds
        step_seconds.append(timer.step_seconds)
        stage_weights.append(stage.share)
    # On cached features, a head trains in seconds.
    min_seconds = _MIN_TRIAL_SECONDS if stage.cache else _MIN_TRAINING_FRACTION * budget_seconds
    training_seconds = max(deadline - time.monotonic() - overhead_seconds, min_seconds)
    steps = training_seconds / np.average(step_seconds, weights=stage_weights)
    return max(len(stage_weights), round(distribute.broadcast_from_chief(steps, model.distribute_strategy)))


def _estimate_finalization_seconds(inputs: TrainingInputs) -> float:
    """Returns the time for validation, calibration, export, evaluation and the report."""
    data = inputs.data
    examples = data.training_inputs()
    batch_size = inference.choose_batch_size(examples)
    batch = np.asarray(examples[: batch_size // 4 if data.is_text else batch_size])
    predict = inference.make_predict_function(inputs.backbone)
    timestamps = [time.monotonic()]
    for _ in range(2):
        predict(batch)
        timestamps.append(time.monotonic())
    first_call_seconds, batch_seconds = np.diff(timestamps)
    tracing_seconds = max(first_call_seconds - batch_seconds, 0)

    validation_passes = 1 + sum(stage.validations for stage in inputs.config.stages.values() if stage.share)
    test_passes = 2 if data.test_is_held_out else 1
    example_count = validation_passes * data.counts["val"] + test_passes * data.counts["test"]
    if inputs.encoder:  # A fine-tuned encoder embeds the training examples again.
        example_count += data.counts["labeled"] + data.counts["unlabeled"]
    return _REPORT_SECONDS + _TRACES_PER_EXPORT * tracing_seconds + example_count * batch_seconds / len(batch)


class _StepTimer(keras.callbacks.Callback):
    """Records when each call of the training function ends, and stops training after `seconds`."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._seconds = seconds
        self._start_time = time.monotonic()
        self._times: list[float] = []
        self._steps: list[int] = []

    @property
    def startup_seconds(self) -> float:
        """The time for tracing and compiling, which the real run spends again."""
        return self._times[0] - self._start_time

    @property
    def step_seconds(self) -> float:
        """The mean time of a step, after the first quarter of the calls."""
        first = len(self._times) // 4
        return (self._times[-1] - self._times[first]) / (self._steps[-1] - self._steps[first])

    def get_next_stop(self, step: int) -> int:
        """Lets the calls grow, so that a slow step ends the trial soon and a fast one is timed as it will run."""
        return step + 1 + step // 4

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._steps.append(int(self.model.step.numpy()))  # Reading the variable waits for the device.
        self._times.append(time.monotonic())
        elapsed = distribute.broadcast_from_chief(self._times[-1] - self._times[0], self.model.distribute_strategy)
        self.model.stop_training = len(self._times) >= _MIN_TRIAL_CALLS and elapsed > self._seconds
