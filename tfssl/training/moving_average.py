"""An exponential moving average (EMA) of weights, BatchNorm statistics included."""

import contextlib
import enum
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf


class _State(enum.IntEnum):
    """Which values the source variables contain. The numbers are stored in checkpoints."""

    NO_AVERAGE = 0
    TRAINING_WEIGHTS = 1
    EMA_WEIGHTS = 2


def get_default_decay(steps: int | tf.Tensor) -> tf.Tensor:
    """Returns a decay that averages over about the last 5% of a run. It reaches UDA's 0.9999 at 200,000 steps."""
    return tf.clip_by_value(1 - 20 / tf.cast(steps, tf.float32), 0, 0.9999)


class ExponentialMovingAverage(keras.layers.Layer):
    """Keeps a shadow variable for each source variable, and swaps their values.

    During training the sources contain the training weights and the shadows contain the EMA. At all other times the
    values are swapped, so that all code that reads the model gets the EMA.

    Args:
        sources: The float32 variables to average.
    """

    def __init__(self, sources: Sequence[keras.Variable]) -> None:
        super().__init__(name="weight_average", dtype="float32")
        self._create_variables(sources)
        self.built = True

    @property
    def sources(self) -> Sequence[keras.Variable]:
        """The variables that are averaged."""
        return self._get_sources()

    def iter_shadows_and_sources(self) -> Iterator[tuple[keras.Variable, keras.Variable]]:
        """Yields each shadow variable with its source."""
        return zip(self._shadow_variables, self.sources, strict=True)

    def set_sources(self, sources: Sequence[keras.Variable], frozen: Sequence[keras.Variable]) -> None:
        """Averages other variables from now on, after layers were frozen or unfrozen.

        Args:
            sources: The variables to average. A new one starts its average from its current value.
            frozen: Variables that must keep their current value when training continues.
        """
        frozen_ids = set(map(id, frozen))
        previous_shadows = {
            id(source): shadow for shadow, source in self.iter_shadows_and_sources() if id(source) not in frozen_ids
        }
        state = self._state.numpy()
        if list(map(id, sources)) != list(map(id, self.sources)):
            # A saved model must list the variables in the order in which the constructor creates them.
            for variable in self.weights:
                self._untrack_variable(variable)
            self._create_variables(sources)
        if state == _State.NO_AVERAGE:
            return
        self._state.assign(state)
        for shadow, source in self.iter_shadows_and_sources():
            shadow.assign(previous_shadows.get(id(source), source).numpy())

    def update(self, decay: float | tf.Tensor, step: tf.Tensor) -> None:
        """Moves the average towards the training weights, after the step with index `step`."""
        step = tf.cast(step, tf.float32)
        update_rate = 1 - tf.minimum(decay, step / (step + 9))  # The ramp removes the bias towards the initial weights.
        for shadow, source in self.iter_shadows_and_sources():
            shadow.value.assign_add(update_rate * (source.value - shadow.value))
        self._state.assign(_State.TRAINING_WEIGHTS.value)

    def swap_in_ema_weights(self) -> bool:
        """Puts the EMA into the source variables, and returns whether they contained the training weights."""
        return self._swap_values(_State.TRAINING_WEIGHTS, _State.EMA_WEIGHTS)

    def swap_in_training_weights(self) -> bool:
        """Puts the training weights into the source variables, and returns whether they contained the EMA."""
        return self._swap_values(_State.EMA_WEIGHTS, _State.TRAINING_WEIGHTS)

    def load_own_variables(self, store: Any) -> None:
        # If layers were frozen or unfrozen after the last `compile`, the stored shadows belong to other sources. The
        # average then restarts from the loaded weights.
        if len(store.keys()) == len(self.weights):
            super().load_own_variables(store)

    def _create_variables(self, sources: Sequence[keras.Variable]) -> None:
        self._get_sources = lambda: sources  # Keras would track a list as this layer's own weights.
        self._shadow_variables = [
            self.add_weight(shape=source.shape, initializer="zeros", trainable=False) for source in sources
        ]
        self._state = self.add_weight(name="ema_state", shape=(), dtype="int64", initializer="zeros", trainable=False)

    def _swap_values(self, old_state: _State, new_state: _State) -> bool:
        if self._state.numpy() != old_state:
            return False
        for shadow, source in self.iter_shadows_and_sources():
            shadow_value = _average_over_replicas(shadow)
            shadow.assign(_average_over_replicas(source))
            source.assign(shadow_value)
        self._state.assign(new_state.value)
        return True


@contextlib.contextmanager
def use_ema_weights(average: ExponentialMovingAverage) -> Iterator[None]:
    """Swaps in the EMA weights for the duration of the block, also in the middle of an epoch."""
    was_swapped = average.swap_in_ema_weights()
    try:
        yield
    finally:
        if was_swapped:
            average.swap_in_training_weights()


class SwapEmaCallback(keras.callbacks.Callback):
    """Swaps in the EMA weights between epochs. It precedes the user's callbacks, so that they get those weights."""

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.model.average.swap_in_training_weights()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.model.average.swap_in_ema_weights()


def _average_over_replicas(variable: keras.Variable) -> tf.Tensor:
    """Each replica has its own BatchNorm statistics, and would otherwise give an image a different prediction."""
    copies = getattr(variable.value, "values", [variable.value])
    return tf.add_n([tf.convert_to_tensor(copy) for copy in copies]) / len(copies)
