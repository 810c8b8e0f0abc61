"""Muon (Jordan et al., 2024) for convolutional networks. `keras.optimizers.Muon` updates their kernels with Adam."""

import collections
import functools
import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_ADAM_UPDATE_RMS = 0.2


@keras.saving.register_keras_serializable("tfssl")
class Muon(keras.optimizers.Adam):
    """Updates convolution kernels with their orthogonalized Nesterov momentum, and all other weights with Adam.

    The kernel updates are scaled to the root mean square of Adam's, so that one learning rate applies to both.

    Args:
        learning_rate: A float or a `LearningRateSchedule`.
        beta_2: The decay of Adam's second moment.
        **kwargs: Arguments of `keras.optimizers.Adam`. `beta_1` is also the momentum of the kernels.
    """

    def __init__(self, learning_rate: Any = 0.01, beta_2: float = 0.99, **kwargs: Any) -> None:
        super().__init__(learning_rate, beta_2=beta_2, **kwargs)

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        if _is_convolution_kernel(variable):
            self._update_kernels([(gradient, variable)], learning_rate)
        else:
            super().update_step(gradient, variable, learning_rate)

    def _backend_update_step(
        self, grads: Sequence[tf.Tensor], trainable_variables: Sequence[Any], learning_rate: tf.Tensor
    ) -> None:
        """Updates kernels of equal shape together, which divides the number of matrix multiplications."""
        if tf.distribute.get_strategy().num_replicas_in_sync > 1:  # Keras all-reduces, then calls `update_step`.
            super()._backend_update_step(grads, trainable_variables, learning_rate)
            return
        kernels_by_shape = collections.defaultdict(list)
        for gradient, variable in zip(grads, trainable_variables, strict=True):
            if _is_convolution_kernel(variable):
                kernels_by_shape[tuple(variable.shape)].append((gradient, variable))
            else:
                super().update_step(gradient, variable, learning_rate)
        for gradients_and_kernels in kernels_by_shape.values():
            self._update_kernels(gradients_and_kernels, learning_rate)

    def _update_kernels(self, gradients_and_kernels: Sequence[tuple[tf.Tensor, Any]], learning_rate: tf.Tensor) -> None:
        matrices = []
        for gradient, kernel in gradients_and_kernels:
            momentum_slot = self._momentums[self._get_variable_index(kernel)]
            momentum = self.beta_1 * tf.convert_to_tensor(momentum_slot) + gradient
            self.assign(momentum_slot, momentum)
            matrices.append(tf.reshape(gradient + self.beta_1 * momentum, [-1, kernel.shape[-1]]))
        step_size = learning_rate * _ADAM_UPDATE_RMS * math.sqrt(max(matrices[0].shape))
        directions = tf.unstack(orthogonalize_matrices(tf.stack(matrices)))
        for (_, kernel), direction in zip(gradients_and_kernels, directions, strict=True):
            self.assign_sub(kernel, step_size * tf.reshape(direction, kernel.shape))


def orthogonalize_matrices(matrices: tf.Tensor, iterations: int = 3) -> tf.Tensor:
    """Moves the singular values of each matrix towards 1 by a Newton-Schulz iteration.

    Args:
        matrices: A float tensor of shape `[..., rows, columns]`.
        iterations: The number of iterations.

    Returns:
        Matrices of the same shape and with the same singular vectors.
    """
    if matrices.shape[-2] < matrices.shape[-1]:
        return tf.linalg.matrix_transpose(orthogonalize_matrices(tf.linalg.matrix_transpose(matrices), iterations))
    norms = tf.sqrt(tf.reduce_sum(tf.square(matrices), [-2, -1], keepdims=True))
    normalized = matrices / (norms + 1e-12)
    # The iteration runs on the small Gram matrices, so that the tall ones are multiplied only twice.
    gram = tf.matmul(normalized, normalized, transpose_a=True)
    constant, linear, quadratic = _NEWTON_SCHULZ_COEFFICIENTS
    factors = []
    for _ in range(iterations):
        factor = constant * tf.eye(matrices.shape[-1]) + linear * gram + quadratic * gram @ gram
        factors.append(factor)
        gram = factor @ gram @ factor
    return normalized @ functools.reduce(tf.matmul, factors)


def _is_convolution_kernel(variable: Any) -> bool:
    """Depthwise kernels, whose last dimension is 1, are excluded."""
    return len(variable.shape) == 4 and variable.shape[-1] > 1
