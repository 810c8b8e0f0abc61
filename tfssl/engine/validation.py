"""The callbacks that evaluate a `JointModel` while it trains."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfssl.backbones import adapter, inference
from tfssl.data import Episodes, Examples
from tfssl.engine.callbacks import IntervalCallback, StageState
from tfssl.evaluation import fewshot
from tfssl.methods import StageConfig
from tfssl.training import JointModel, distribute, moving_average

_VALIDATION_EPISODE_COUNT = 200
_INTERMEDIATE_SAMPLE_SIZE = 1000
_MIN_STEPS_FOR_WARNINGS = 100  # In a shorter stage, a record averages too few steps.
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class ValidationData:
    """What a stage is evaluated on while it trains. It contains no training example and no test label.

    Attributes:
        examples: The labelled validation examples.
        held_out_inputs: Inputs on which the objectives evaluate their pretext tasks.
        episodes: The size of the evaluation episodes, if `examples` are of classes that training does not see.
    """

    examples: Examples | None
    held_out_inputs: np.ndarray
    episodes: Episodes | None = None


class Validation(IntervalCallback):
    """Evaluates the EMA weights on one device, and keeps the best ones if the stage has `keep_best`.

    It also evaluates at the ends of `snapshot_count` intervals, so that every snapshot has its metrics.
    """

    def __init__(
        self, state: StageState, model: JointModel, stage: StageConfig, data: ValidationData, snapshot_count: int
    ) -> None:
        super().__init__(state, stage.validations)
        self.set_model(model)
        self._data = data
        self._snapshot_schedule = IntervalCallback(state, snapshot_count)
        self._embed = inference.make_predict_function(adapter.adapt(model.classifier()))
        self._keep_best = stage.keep_best
        self._best_accuracy = tf.Variable(-1.0, dtype=tf.float64)
        self._best_weights = [tf.Variable(weight.numpy()) for weight in model.average.sources if stage.keep_best]

    def get_named_variables(self) -> dict[str, tf.Variable]:
        """Returns the state that a checkpoint must include."""
        best_weights = {f"best/weights/{index}": weight for index, weight in enumerate(self._best_weights)}
        return {"best/accuracy": self._best_accuracy, **best_weights}

    def get_next_stop(self, step: int) -> int:
        return min(super().get_next_stop(step), self._snapshot_schedule.get_next_stop(step))

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self.is_at_boundary or self._snapshot_schedule.is_at_boundary:
            with moving_average.use_ema_weights(self.model.average):
                self.state.validation_metrics = self._evaluate()

    def restore_best_weights(self) -> dict[str, float]:
        """Assigns the best weights to the model, if they were kept, and returns their metrics."""
        if self._best_accuracy < 0:
            return {}
        for best_weight, weight in zip(self._best_weights, self.model.average.sources, strict=True):
            weight.assign(best_weight)
        return {"val_accuracy": float(self._best_accuracy)}

    def _evaluate(self) -> dict[str, float]:
        metrics = {}
        if self._data.examples and (self._data.episodes or self.model.head):
            accuracy = self._compute_accuracy(self._sample_examples(self._data.examples))
            metrics["val_accuracy"] = distribute.broadcast_from_chief(accuracy, self.model.distribute_strategy)
            self._update_best_weights(metrics["val_accuracy"])
        if len(self._data.held_out_inputs):
            for objective in self.model.objectives:
                metrics |= objective.assess(self._embed, self._data.held_out_inputs)
        return metrics

    def _sample_examples(self, examples: Examples) -> Examples:
        """An evaluation that only feeds the curve takes a sample, since a large set can cost more than training."""
        if self.state.step == self.state.total_steps or self._keep_best or self._data.episodes:
            return examples
        return examples.take(np.random.default_rng(0).permutation(len(examples.labels))[:_INTERMEDIATE_SAMPLE_SIZE])

    def _compute_accuracy(self, examples: Examples) -> float:
        embeddings = self._embed(examples.inputs)
        if self._data.episodes:
            return fewshot.compute_episode_accuracies(
                embeddings, examples.labels, self._data.episodes, self.model.parts.similarity, _VALIDATION_EPISODE_COUNT
            ).mean()
        return float(np.mean(np.argmax(self.model.head(embeddings), -1) == examples.labels))

    def _update_best_weights(self, accuracy: float) -> None:
        if self._best_weights and accuracy >= self._best_accuracy:
            self._best_accuracy.assign(accuracy)
            for best_weight, weight in zip(self._best_weights, self.model.average.sources, strict=True):
                best_weight.assign(weight.numpy())


class ObjectiveWarnings:
    """A listener of `MetricsLogger` that logs each kind of warning of the objectives once, from mid-stage on."""

    def __init__(self, state: StageState, model: JointModel) -> None:
        self._state = state
        self._objectives = model.objectives
        self._logged_kinds: set[str] = set()

    def __call__(self, values: Mapping[str, Any]) -> None:
        state = self._state
        if state.total_steps < _MIN_STEPS_FOR_WARNINGS or not state.total_steps / 2 <= state.step < state.total_steps:
            return
        for objective in self._objectives:
            for kind, message in objective.get_warnings(values).items():
                if kind not in self._logged_kinds:
                    self._logged_kinds.add(kind)
                    _log.warning("\nAt step %d: %s", state.run_step, message)
