"""Sums the logs of the training steps on the device, so that a step copies nothing to the host."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

_STEP_COUNT = "(step count)"
_FINITE_STEP_COUNT = "(finite step count)"


@dataclass(frozen=True)
class LogSummary:
    """The logs of the steps since the last reset.

    Attributes:
        means: The mean of each log over the steps: a float, or a list for a log that is a vector.
        step_count: The number of steps.
        finite_step_count: The number of steps before the first one whose loss was NaN or infinite.
    """

    means: dict[str, float | list[float]]
    step_count: int
    finite_step_count: int

    @property
    def is_finite(self) -> bool:
        """Whether the loss of every step was finite."""
        return self.finite_step_count == self.step_count

    @property
    def scalars(self) -> dict[str, float]:
        """The means that are not vectors."""
        return {name: mean for name, mean in self.means.items() if isinstance(mean, float)}


class LogAccumulator:
    """Running sums of whatever the objectives log, so that they need not declare metrics.

    Attributes:
        variables: The sums by name. They are created when a step is first traced, and are not part of a checkpoint.
    """

    def __init__(self) -> None:
        self.variables: dict[str, tf.Variable] = {}

    def add(self, logs: Mapping[str, tf.Tensor]) -> None:
        """Adds the float32 logs of one step, which include `loss`. It can be compiled by XLA."""
        for name, value in logs.items():
            self._add_to_sum(name, value)
        # A sum that is not finite stays so, which stops the count at the first such step.
        is_finite = tf.math.is_finite(self.variables["loss"])
        self._add_to_sum(_FINITE_STEP_COUNT, tf.cast(is_finite, tf.int64))
        self._add_to_sum(_STEP_COUNT, tf.ones((), tf.int64))

    def read(self, reset: bool = False) -> LogSummary:
        """Copies the sums to the host, which waits for the pending steps, and resets them if `reset` is true."""
        sums = {name: variable.numpy() for name, variable in self.variables.items()}
        step_count = int(sums.pop(_STEP_COUNT, 0))
        finite_step_count = int(sums.pop(_FINITE_STEP_COUNT, 0))
        if reset:
            self.reset()
        if not step_count:
            return LogSummary({}, 0, 0)
        means = {name: (np.asarray(total, np.float64) / step_count).tolist() for name, total in sums.items()}
        return LogSummary(means, step_count, finite_step_count)

    def reset(self) -> None:
        """Sets all sums to zero."""
        for variable in self.variables.values():
            variable.assign(tf.zeros(variable.shape, variable.dtype))

    def _add_to_sum(self, name: str, value: tf.Tensor) -> None:
        if name not in self.variables:
            # Another thread is outside the trace, which would be repeated, and outside the strategy's scope.
            with ThreadPoolExecutor(max_workers=1) as executor:
                zeros = np.zeros(value.shape, value.dtype.as_numpy_dtype)
                self.variables[name] = executor.submit(tf.Variable, zeros, trainable=False).result()
        self.variables[name].assign_add(value)
