"""The losses as functions of float32 tensors, which can be used without a `JointModel`."""

from typing import Literal

import keras
import tensorflow as tf

from tfssl.backbones.heads import COSINE_SCALE, Similarity

TsaSchedule = Literal["linear", "exp", "log"]
UDA_TEMPERATURE = 0.4
GRADIENT_SCALE = 256.0  # Keeps a gradient of which only the direction is used from underflowing in float16.


def cross_entropy(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Computes each example's softmax cross-entropy.

    Args:
        targets: Class indices of shape `[batch_size]`, or distributions of shape `[batch_size, class_count]`.
        logits: Logits of shape `[batch_size, class_count]`.

    Returns:
        The losses, of shape `[batch_size]`.
    """
    targets = tf.convert_to_tensor(targets)
    if targets.dtype.is_integer:
        targets = tf.one_hot(targets, tf.shape(logits)[-1])
    return -tf.reduce_sum(targets * tf.nn.log_softmax(logits), -1)


def kl_divergence(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Returns each example's Kullback-Leibler divergence from the distribution `targets` to `softmax(logits)`."""
    return tf.reduce_sum(tf.math.xlogy(targets, targets), -1) + cross_entropy(targets, logits)


def mean_entropy(logits: tf.Tensor) -> tf.Tensor:
    """Returns the entropy of `softmax(logits)`, averaged over the batch."""
    return tf.reduce_mean(cross_entropy(tf.nn.softmax(logits), logits))


def compute_accuracy(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Returns the fraction of examples whose largest logit is at the class index in `labels`."""
    return tf.reduce_mean(tf.cast(tf.argmax(logits, -1, labels.dtype) == labels, tf.float32))


def hard_labels(logits: tf.Tensor) -> tf.Tensor:
    """Returns the one-hot encoding of each example's predicted class, with the shape of `logits`."""
    return tf.one_hot(tf.argmax(logits, -1), logits.shape[-1])


def sharpened_targets(clean_logits: tf.Tensor, temperature: float, threshold: float) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns UDA's targets and its 0/1 mask, without gradients. The confidence is measured before sharpening."""
    clean_logits = tf.stop_gradient(clean_logits)
    is_confident = tf.reduce_max(tf.nn.softmax(clean_logits), -1) > threshold
    return tf.nn.softmax(clean_logits / temperature), tf.cast(is_confident, tf.float32)


def compute_ramp(progress: tf.Tensor, end: float) -> tf.Tensor:
    """Returns a factor that rises linearly from 0 at the start to 1 when `progress` reaches `end`."""
    return tf.minimum(progress / end, 1.0) if end else tf.constant(1.0)


def update_moving_average(variable: keras.Variable, value: tf.Tensor, decay: float) -> None:
    """Moves `variable` towards `value` by the fraction `1 - decay`."""
    variable.assign(decay * variable.value + (1 - decay) * value)


def compute_tsa_threshold(schedule: TsaSchedule, progress: float | tf.Tensor, class_count: int) -> tf.Tensor:
    """Returns the probability of the true class above which training signal annealing masks a labelled example."""
    fractions = {"linear": progress, "exp": tf.exp(5.0 * (progress - 1)), "log": 1 - tf.exp(-5.0 * progress)}
    return 1 / class_count + fractions[schedule] * (1 - 1 / class_count)


def compute_ldam_margins(class_counts: tf.Tensor) -> tf.Tensor:
    """Returns LDAM's margin for each class. The rarest class has a margin of 0.5."""
    return 0.5 * (tf.reduce_min(class_counts) / class_counts) ** 0.25


def compute_drw_weights(class_counts: tf.Tensor, beta: float = 0.9999) -> tf.Tensor:
    """Returns the inverse effective size of each class, scaled to a mean of 1."""
    weights = 1 / (1 - beta ** tf.cast(class_counts, tf.float64))
    return tf.cast(weights / tf.reduce_mean(weights), tf.float32)


def prototype_logits(queries: tf.Tensor, prototypes: tf.Tensor, similarity: Similarity = "cosine") -> tf.Tensor:
    """Compares each query with each prototype.

    Args:
        queries: Embeddings of shape `[..., query_count, feature_count]`.
        prototypes: Embeddings of shape `[..., class_count, feature_count]`.
        similarity: "cosine" gives ten times the cosine, and "euclidean" the negative squared distance.

    Returns:
        Logits of shape `[..., query_count, class_count]`.
    """
    if similarity == "cosine":
        unit_queries = tf.math.l2_normalize(queries, -1)
        return COSINE_SCALE * tf.matmul(unit_queries, tf.math.l2_normalize(prototypes, -1), transpose_b=True)
    squared_norms = tf.reduce_sum(queries**2, -1)[..., None] + tf.reduce_sum(prototypes**2, -1)[..., None, :]
    return 2 * tf.matmul(queries, prototypes, transpose_b=True) - squared_norms


def negative_cosine_similarity(predictions: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """Returns the negative cosine, averaged over the batch. `targets` gets no gradient."""
    unit_targets = tf.math.l2_normalize(tf.stop_gradient(targets), -1)
    return -tf.reduce_mean(tf.reduce_sum(tf.math.l2_normalize(predictions, -1) * unit_targets, -1))


def half_squared_error(targets: tf.Tensor, predictions: tf.Tensor) -> tf.Tensor:
    """Returns half the sum of an example's squared errors, averaged over the batch. Both arguments get a gradient."""
    errors = tf.cast(predictions, tf.float32) - tf.cast(targets, tf.float32)
    return tf.nn.l2_loss(errors) / tf.cast(tf.shape(predictions)[0], tf.float32)


def supervised_contrastive(projections: tf.Tensor, targets: tf.Tensor, temperature: float = 0.1) -> tf.Tensor:
    """Returns the loss of Khosla et al. (2020), whose positives are the other examples with the same one-hot target."""
    unit_projections = tf.math.l2_normalize(projections, -1)
    diagonal = tf.eye(tf.shape(unit_projections)[0])
    positives = tf.matmul(targets, targets, transpose_b=True) * (1 - diagonal)
    positives = tf.math.divide_no_nan(positives, tf.reduce_sum(positives, -1, keepdims=True))
    logits = tf.matmul(unit_projections, unit_projections, transpose_b=True) / temperature - 1e9 * diagonal
    return tf.reduce_mean(cross_entropy(positives, logits))
