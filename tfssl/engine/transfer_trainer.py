"""Builds and trains the model of a transfer run, with Keras's own training step and the engine's callbacks."""

import itertools
from collections.abc import Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from tfssl.backbones import batch_norm_folding, data_dependent_init, fused_batch_norm, graph_utils
from tfssl.backbones.pretrained_models import freeze_batch_norm, is_pretrained
from tfssl.config.schema import TransferConfig
from tfssl.engine import callbacks, error_handling
from tfssl.errors import UserError
from tfssl.optimizers.weight_decay import compute_l2_penalty
from tfssl.storage import checkpoints
from tfssl.storage.run import open_run
from tfssl.storage.run_directory import RunDirectory
from tfssl.training import variable_names
from tfssl.voc import Task, feature_pyramid
from tfssl.voc.samples import AnnotatedImage

_RESCALE_IMAGE_COUNT = 16


def build_trunk(config: TransferConfig, samples: Sequence[AnnotatedImage]) -> keras.Model:
    """Returns the convolutions of `config.run`, for images with the aspect ratio of the first sample."""
    source_run = open_run(config.run)
    source_shape = source_run.predictor.input_shape
    if not source_shape:
        raise UserError(f"{config.run} takes texts, but `tfssl transfer` needs a run on images.")
    stride = feature_pyramid.LARGEST_STRIDE
    size = np.array(samples[0].read_size()[::-1])
    height, width = np.maximum(np.round(size / size.max() * config.image_size / stride), 1) * stride
    shape = (int(height), int(width), source_shape[-1])
    trunk = feature_pyramid.build_trunk(source_run.load_backbone(), shape)
    if config.random:
        trunk = keras.models.clone_model(trunk)
    if config.rescale:
        trunk = graph_utils.clone_with_weights(batch_norm_folding.fold_batch_norm(trunk))
        images = np.stack([sample.load_pixels(shape) for sample in samples[:_RESCALE_IMAGE_COUNT]])
        data_dependent_init.rescale_weights(trunk, images)
    trunk.trainable = not config.frozen
    if is_pretrained(trunk) and not config.random:
        freeze_batch_norm(trunk)
    return trunk


def fit_task(
    model: keras.Model,
    task: Task,
    samples: Sequence[AnnotatedImage],
    config: TransferConfig,
    run: RunDirectory,
    progress: bool,
) -> int:
    """Trains `model` from its last checkpoint on, and returns the step of that checkpoint."""
    network = _compile_network(model, task, config)
    variables = variable_names.name_variables(model.weights, variable_names.list_indexed_layers(model, "layers"))
    variables |= variable_names.name_optimizer_variables(network.optimizer, network.trainable_weights, variables)
    checkpoint_directory = run.get_checkpoint_directory(task.name)
    checkpoints.restore_checkpoint(checkpoint_directory, variables)
    first_step = int(network.optimizer.iterations.numpy())
    if first_step == config.steps:
        return first_step
    run.truncate_metrics(first_step)

    def pop_means() -> dict[str, float]:
        loss = float(network.get_metrics_result()["loss"])
        network.reset_metrics()
        return {f"loss/{task.name}": loss}

    state = callbacks.StageState(task.name, config.steps, config.steps, step=first_step)
    with (
        tqdm(desc=task.name, total=config.steps, initial=first_step, disable=not progress) as progress_bar,
        error_handling.defer_signals(state.received_signals),
    ):
        stage_callbacks = [
            callbacks.StepTracker(state, progress_bar),
            callbacks.MetricsLogger(state, run, pop_means),
            callbacks.Checkpoint(state, checkpoint_directory, variables),
        ]
        batches = _iter_batches(task, samples, config, first_step)
        remaining_steps = config.steps - first_step
        network.fit(batches, steps_per_epoch=remaining_steps, callbacks=stage_callbacks, shuffle=False, verbose=0)
    return first_step


def _compile_network(model: keras.Model, task: Task, config: TransferConfig) -> keras.Model:
    """Returns a compiled model on the same layers as `model`, with fused BatchNorm."""
    network = fused_batch_norm.with_fused_batch_norm(model)
    optimizer = config.optimizer.build(config.steps)
    optimizer.global_clipnorm = config.clip_norm
    optimizer.build(network.trainable_weights)

    def compute_loss(targets: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        penalty = compute_l2_penalty(network.trainable_weights, config.optimizer.coupled_decay)
        return task.compute_loss(targets, outputs) + penalty

    network.compile(optimizer, compute_loss, jit_compile=False)
    return network


def _iter_batches(
    task: Task, samples: Sequence[AnnotatedImage], config: TransferConfig, first_step: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields batches that depend only on the seed and the step, so that resuming is exact."""
    for step in itertools.count(first_step):
        rng = np.random.default_rng([config.seed, step])
        indices = rng.choice(len(samples), config.batch_size, replace=len(samples) < config.batch_size)
        views = [samples[index].load_augmented(task.shape, rng, bool(config.flip)) for index in indices]
        images = np.stack([image for image, _, _ in views])
        yield images, np.stack([task.encode_target(objects, mask) for _, objects, mask in views])
