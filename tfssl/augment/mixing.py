"""Mixup and CutMix: blend each example, and its one-hot target, with its neighbour in the batch."""

import numpy as np
import tensorflow as tf
from scipy import stats

from tfssl.augment import color, geometry, seeds

_QUANTILE_COUNT = 2048


def mixup(images: tf.Tensor, targets: tf.Tensor, seed: seeds.Seed, alpha: float = 1) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the blended images and targets. Each neighbour's weight is sampled from Beta(alpha, alpha)."""
    weights = sample_beta(alpha, tf.shape(images)[0], seed)
    pixels = tf.cast(images, tf.float32)
    mixed = pixels + color.broadcast_per_image(weights, tf.float32) * (tf.roll(pixels, 1, 0) - pixels)
    return tf.cast(tf.round(mixed), images.dtype), _mix_targets(targets, weights)


def cutmix(images: tf.Tensor, targets: tf.Tensor, seed: seeds.Seed, alpha: float = 1) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns images with a box of their neighbour pasted in, and targets mixed by the box's fraction of the area."""
    count = tf.shape(images)[0]
    size = tf.shape(images)[1:3]
    box = tf.cast(tf.sqrt(sample_beta(alpha, count, seed))[:, None] * tf.cast(size, tf.float32), tf.int32)
    corner = seeds.sample_integers(seed, "centre", [count, 2], size) - box // 2
    is_inside = geometry.build_box_mask(images, corner[:, 0], corner[:, 1], box[:, 0], box[:, 1])
    weights = tf.reduce_mean(tf.cast(is_inside, tf.float32), [1, 2])  # The box is clipped at the border.
    return tf.where(is_inside[..., None], tf.roll(images, 1, 0), images), _mix_targets(targets, weights)


def _mix_targets(targets: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    return targets + weights[:, None] * (tf.roll(targets, 1, 0) - targets)


def sample_beta(alpha: float, count: tf.Tensor, seed: seeds.Seed) -> tf.Tensor:
    """Samples Beta(alpha, alpha) from a table of quantiles, since TensorFlow's gamma sampler has no XLA kernel."""
    quantiles = stats.beta.ppf((np.arange(_QUANTILE_COUNT) + 0.5) / _QUANTILE_COUNT, alpha, alpha).astype(np.float32)
    return tf.gather(quantiles, seeds.sample_integers(seed, "beta", [count], _QUANTILE_COUNT))
