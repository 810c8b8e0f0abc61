"""A linear classification head on L2-normalised embeddings, and the logistic regression that fits it."""

import dataclasses
import functools

import numpy as np
import threadpoolctl
from scipy import optimize, special

# The logits of the classes that have examples sum to zero, so this logit never is the largest.
_ABSENT_CLASS_LOGIT = -50.0
# The bias has no penalty. This scale gives it a curvature like that of the kernel, which speeds up L-BFGS.
_BIAS_SCALE = 0.2


@dataclasses.dataclass(frozen=True)
class LinearHead:
    """A dense layer that is applied to the L2-normalised embedding.

    Attributes:
        kernel: Float32 weights of shape `[dimension, class_count]`.
        bias: Float32 biases of shape `[class_count]`.
    """

    kernel: np.ndarray
    bias: np.ndarray

    def compute_logits(self, embeddings: np.ndarray) -> np.ndarray:
        """Returns logits of shape `[example_count, class_count]` for `embeddings` of any norm."""
        return normalize_rows(embeddings) @ self.kernel + self.bias

    def predict_probabilities(self, embeddings: np.ndarray) -> np.ndarray:
        """Returns uncalibrated probabilities of shape `[example_count, class_count]`."""
        return special.softmax(self.compute_logits(embeddings), axis=1)


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Returns a float32 copy of `vectors` in which each row has an L2 norm of 1, or stays zero."""
    vectors = np.asarray(vectors, np.float32)
    norms = np.sqrt(np.einsum("nd,nd->n", vectors, vectors))
    return vectors / np.maximum(norms, 1e-12)[:, None]


def standardize_features(features: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Centres `features` and scales them to a total variance of 1.

    Encoders differ widely in how much of the unit sphere they use, and this makes one penalty valid for all.

    Returns:
        The standardised features, the mean that was subtracted, and the divisor.
    """
    mean = features.mean(axis=0, dtype=np.float64).astype(np.float32)
    centered = features - mean
    variance = np.einsum("nd,nd->n", centered, centered).sum(dtype=np.float64) / max(len(features) - 1, 1)
    scale = max(float(np.sqrt(variance)), 1e-3)
    centered /= scale
    return centered, mean, scale


def encode_one_hot(labels: np.ndarray, class_count: int) -> np.ndarray:
    """Returns float32 targets of shape `[example_count, class_count]` for class indices."""
    return (labels[:, None] == np.arange(class_count)).astype(np.float32)


def fit_logistic_regression(
    features: np.ndarray, targets: np.ndarray, penalty: float, max_iterations: int = 100
) -> LinearHead:
    """Fits a class-balanced multinomial logistic regression to hard or soft targets.

    It minimises the summed cross-entropy plus `penalty / 2` times the squared norm of the kernel, on standardised
    features. scikit-learn's `LogisticRegression` accepts no soft targets.

    Args:
        features: Float32 features of shape `[example_count, dimension]`.
        targets: Non-negative weights of shape `[example_count, class_count]`. Each column is scaled to the same
            sum, so that a rare class counts as much as a frequent one. A class with no weight is never predicted.
        penalty: The strength of the L2 regularisation.
        max_iterations: The iteration limit of L-BFGS.

    Returns:
        The weights, which apply to `features` as given.
    """
    class_weights = targets.sum(axis=0)
    is_present = class_weights > 0
    balanced = targets[:, is_present] / class_weights[is_present] * (len(targets) / int(is_present.sum()))
    standardized, mean, scale = standardize_features(features)
    if len(features) < features.shape[1]:
        # The solution lies in the span of the examples, which has fewer dimensions.
        basis, coordinates = np.linalg.qr(standardized.T)
        weights, offsets = _minimize_cross_entropy(coordinates.T, balanced, penalty, max_iterations)
        weights = basis @ weights
    else:
        weights, offsets = _minimize_cross_entropy(standardized, balanced, penalty, max_iterations)

    kernel = np.zeros((features.shape[1], targets.shape[1]), np.float32)
    bias = np.full(targets.shape[1], _ABSENT_CLASS_LOGIT, np.float32)
    kernel[:, is_present] = weights / scale
    bias[is_present] = offsets - mean @ kernel[:, is_present]
    return LinearHead(kernel, bias)


def _minimize_cross_entropy(
    features: np.ndarray, targets: np.ndarray, penalty: float, max_iterations: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the kernel and the bias that minimise the penalised cross-entropy."""
    shape = (features.shape[1] + 1, targets.shape[1])
    example_weights = targets.sum(axis=1, keepdims=True)

    def unpack_parameters(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        matrix = parameters.reshape(shape).astype(np.float32)
        return matrix[:-1], _BIAS_SCALE * matrix[-1]

    def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        kernel, bias = unpack_parameters(parameters)
        log_probabilities = special.log_softmax(features @ kernel + bias, axis=1)
        loss = penalty / 2 * np.sum(kernel**2, dtype=np.float64) - np.sum(targets * log_probabilities, dtype=np.float64)
        residuals = example_weights * np.exp(log_probabilities) - targets
        gradient = np.vstack([features.T @ residuals + penalty * kernel, _BIAS_SCALE * residuals.sum(axis=0)])
        return float(loss), gradient.ravel().astype(np.float64)

    # NumPy and SciPy each have a BLAS thread pool. L-BFGS alternates between them, and the idle one spins.
    with _get_thread_pools().limit(limits=1, user_api="blas"):
        solution = optimize.minimize(
            compute_loss_and_gradient,
            np.zeros(shape).ravel(),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": max_iterations, "ftol": 1e-5, "maxcor": 5},
        )
    return unpack_parameters(solution.x)


@functools.cache
def _get_thread_pools() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController()
