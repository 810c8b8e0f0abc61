"""Trains one classifier on each feature map of a backbone, with a shared pass through the backbone."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from tfssl.augment import CropAndFlip, seeds
from tfssl.backbones import adapter, fused_batch_norm, graph_utils, heads, inference, probe_heads
from tfssl.data import Data, Examples
from tfssl.data.examples import Inputs
from tfssl.optimizers.config import Optimizer
from tfssl.optimizers.weight_decay import compute_l2_penalty
from tfssl.training import sampling

_BATCH_SIZE = 64
_STATISTICS_BATCH_COUNT = 60
_STATISTICS_BATCH_SIZE = 32


def build_probes(
    backbone: keras.Model, map_names: Sequence[str], kind: str, class_count: int, *, frozen: bool = True
) -> keras.Model:
    """Builds a classifier on each feature map of a copy of `backbone`.

    Args:
        backbone: A backbone, which is not modified.
        map_names: The names of the feature maps.
        kind: The architecture of each classifier: `nonlinear`, `conv` or `linear`.
        class_count: The number of classes.
        frozen: Whether the copy of the backbone is excluded from training.

    Returns:
        A model from images to logits of shape `[batch_size, len(map_names), class_count]`.
    """
    keras.utils.set_random_seed(0)
    extractor = adapter.build_feature_extractor(graph_utils.clone_with_weights(backbone), map_names)
    extractor.trainable = not frozen
    logits = []
    for name in map_names:
        head = heads.build_linear_head(class_count, f"{name}_probe")
        logits.append(head(probe_heads.apply_top_layers(extractor.output[name], kind, class_count, f"{name}_top")))
    return fused_batch_norm.with_fused_batch_norm(keras.Model(extractor.input, keras.ops.stack(logits, axis=1)))


def fit_probes(probes: keras.Model, data: Data, augmentation: CropAndFlip, optimizer: Optimizer, steps: int) -> None:
    """Trains the result of `build_probes` on the labelled examples of `data`."""
    probe_count = probes.output_shape[1]

    def compute_loss(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        labels = tf.tile(tf.reshape(tf.cast(labels, tf.int32), [-1, 1]), [1, probe_count])
        loss = tf.reduce_sum(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits), -1)
        return loss + compute_l2_penalty(probes.trainable_weights, optimizer.coupled_decay)

    def augment_batch(step: tf.Tensor, batch: dict[str, tuple[tf.Tensor, ...]]) -> tuple[tf.Tensor, tf.Tensor]:
        images, labels = batch["labeled"]
        return augmentation(images, seeds.derive_seed([0, 0], step)), labels

    probes.compile(optimizer.build(steps), compute_loss)
    dataset = sampling.sample_batches(data, _BATCH_SIZE, 0, [0, 0], 0).enumerate().map(augment_batch).prefetch(2)
    probes.fit(dataset, steps_per_epoch=steps, shuffle=False, verbose=0)


def evaluate_probes(probes: keras.Model, examples: Examples) -> np.ndarray:
    """Returns whether each probe classifies each example correctly, of shape `[probe_count, example_count]`."""
    predictions = inference.make_predict_function(probes)(examples.inputs).argmax(-1)
    return examples.labels == predictions.T


def clone_with_random_weights(backbone: keras.Model, images: Inputs) -> keras.Model:
    """Returns the same architecture with random weights, and BatchNorm statistics estimated on `images`."""
    keras.utils.set_random_seed(1)
    clone = keras.models.clone_model(backbone)
    clone.trainable = True
    update_statistics = tf.function(lambda batch: clone(batch, training=True), autograph=False)
    batches = np.random.default_rng(0).integers(len(images), size=(_STATISTICS_BATCH_COUNT, _STATISTICS_BATCH_SIZE))
    for indices in batches:
        update_statistics(np.asarray(images[indices], np.float32))
    return clone
