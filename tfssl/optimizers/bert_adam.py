"""The variant of Adam that BERT (Devlin et al., 2019) is fine-tuned with."""

from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("tfssl")
class BertAdam(keras.optimizers.Adam):
    """Adam without bias correction.

    Args:
        learning_rate: A float or a `LearningRateSchedule`.
        epsilon: The constant that is added to the denominator of the update.
        head_rate: The multiplier of the learning rate of the classification head, which is not pretrained.
        **kwargs: Arguments of `keras.optimizers.Adam`.
    """

    def __init__(self, learning_rate: Any = 2e-5, epsilon: float = 1e-6, head_rate: float = 1, **kwargs: Any) -> None:
        super().__init__(learning_rate, epsilon=epsilon, **kwargs)
        self.head_rate = head_rate

    def build(self, variables: list[keras.Variable]) -> None:
        super().build(variables)
        self._is_head = ["class_logits" in variable.path for variable in variables]

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        step = tf.cast(self.iterations, tf.float32) + 1
        # This factor cancels the bias correction that `Adam.update_step` applies.
        learning_rate = learning_rate * (1 - self.beta_1**step) / tf.sqrt(1 - self.beta_2**step)
        if self._is_head[self._get_variable_index(variable)]:
            learning_rate *= self.head_rate
        super().update_step(gradient, variable, learning_rate)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "head_rate": self.head_rate}
