import keras
import numpy as np
import tensorflow as tf

from tfssl.optimizers.muon import Muon, orthogonalize_matrices


def orthogonalize_by_svd(matrix):
    left, singular_values, right = np.linalg.svd(matrix / np.linalg.norm(matrix), full_matrices=False)
    for _ in range(3):
        singular_values = 3.4445 * singular_values - 4.775 * singular_values**3 + 2.0315 * singular_values**5
    return left * singular_values @ right


def test_orthogonalize_applies_the_polynomial_to_the_singular_values():
    matrix = np.random.default_rng(0).normal(size=(8, 30)) * np.arange(1, 9)[:, None]
    np.testing.assert_allclose(
        orthogonalize_matrices(tf.constant(matrix, tf.float32)), orthogonalize_by_svd(matrix), atol=1e-4
    )


def test_kernels_of_equal_shape_are_updated_independently():
    rng = np.random.default_rng(0)
    shapes = [(3, 3, 2, 4), (1, 1, 2, 4), (3, 3, 2, 4)]
    gradients = [10**index * rng.normal(size=shape) for index, shape in enumerate(shapes)]
    kernels = [keras.Variable(np.zeros(shape, np.float32)) for shape in shapes]
    Muon(0.1).apply([tf.constant(gradient, tf.float32) for gradient in gradients], kernels)
    for kernel, gradient in zip(kernels, gradients, strict=True):
        matrix = gradient.reshape(-1, 4)
        expected = -0.1 * 0.2 * np.sqrt(max(matrix.shape)) * orthogonalize_by_svd(matrix)
        np.testing.assert_allclose(kernel.numpy().reshape(-1, 4), expected, atol=1e-5)
