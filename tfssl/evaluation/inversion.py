"""Measures how well an image can be reconstructed from each depth of a network."""

import math
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pydantic
import tensorflow as tf

from tfssl.augment import CropAndFlip, seeds
from tfssl.backbones import encoder_levels, graph_utils, inference
from tfssl.backbones.decoder import FAMILIES, Decoder
from tfssl.data import Data
from tfssl.evaluation import image_grid
from tfssl.evaluation.base import EvaluationContext, EvaluationProtocol
from tfssl.optimizers.config import Optimizer
from tfssl.optimizers.weight_decay import compute_l2_penalty
from tfssl.training import sampling

_FIGURE_IMAGE_COUNT = 8
_HIDDEN_CHANNELS = 16  # A single linear layer underestimates the information in the first level.
_MIN_SQUARED_ERROR = 1e-10


class Inversion(EvaluationProtocol):
    """Error and PSNR of decoders trained on each frozen depth, with fixed switches (SAE) and known ones (SWWAE).

    Attributes:
        depths: The names of the layers to reconstruct from. The default is each pooling layer.
        steps: The number of training steps of the decoders.
        batch_size: The number of images in a step.
        count: The largest number of images to evaluate on.
        optimizer: The optimizer of the decoders.
    """

    needs_pixels = True
    depths: list[str] | None = None
    steps: pydantic.PositiveInt = 300
    batch_size: pydantic.PositiveInt = 16
    count: pydantic.PositiveInt = 500
    optimizer: Optimizer = Optimizer(name="adam", learning_rate=0.01, warmup=0.05)

    def evaluate(self, context: EvaluationContext) -> dict[str, Any]:
        data = context.load_training_data()
        encoder = graph_utils.freeze_model(context.run.load_classifier())
        decoders = self._build_decoders(encoder)
        model = _stack_decoders(encoder, list(decoders.values()))
        pixel_mean = np.array(data.compute_pixel_statistics()[0], np.float32)
        self._fit_decoders(model, data, pixel_mean, CropAndFlip(flip=context.run.get_augmentation().flip))

        images = data.test.inputs if data.test else data.unlabeled
        images = np.asarray(images[np.random.default_rng(0).permutation(len(images))[: self.count]])
        predict = inference.make_predict_function(model)

        def reconstruct_images(batch: np.ndarray) -> np.ndarray:
            return np.clip(predict(batch) + pixel_mean / 255, 0, 1)

        def compute_errors(batch: np.ndarray) -> np.ndarray:
            return np.mean((reconstruct_images(batch) - batch[:, None] / 255) ** 2, (2, 3, 4))

        errors = inference.apply_in_batches(compute_errors, images).mean(0)
        results: dict[str, dict[str, Any]] = {}
        for (depth, kind), error in zip(decoders, errors.tolist(), strict=True):
            psnr = -10 * math.log10(max(error, _MIN_SQUARED_ERROR))
            results.setdefault(depth, {})[kind] = {"mean_squared_error": error, "psnr": psnr}
        samples = images[:_FIGURE_IMAGE_COUNT]
        figure_path = _save_reconstructions(
            samples, reconstruct_images(samples), list(decoders), context.run.figure_directory
        )
        return {"depths": results, "count": len(images), "held_out": data.test is not None, "picture": str(figure_path)}

    def _build_decoders(self, encoder: keras.Model) -> dict[tuple[str, str], Decoder]:
        """Returns a decoder for each depth and kind. Without max pooling there are no switches, and so one kind."""
        levels = encoder_levels.list_levels(encoder)[1:]
        calls = [call for level in levels for call in level.calls]
        has_switches = any(isinstance(call.layer, keras.layers.MaxPooling2D) for call in calls)
        kinds = list(FAMILIES) if has_switches else ["sae"]
        keras.utils.set_random_seed(0)
        return {
            (depth, kind): Decoder(encoder, FAMILIES[kind], depth, hidden=_HIDDEN_CHANNELS)
            for depth in self.depths or [level.name for level in levels]
            for kind in kinds
        }

    def _fit_decoders(self, model: keras.Model, data: Data, pixel_mean: np.ndarray, augmentation: CropAndFlip) -> None:
        def make_batch(step: tf.Tensor, batch: dict[str, tuple[tf.Tensor]]) -> tuple[tf.Tensor, tf.Tensor]:
            images = tf.cast(augmentation(batch["unlabeled"][0], seeds.derive_seed([0, 0], step)), tf.float32)
            return images, (images[:, None] - pixel_mean) / 255

        def compute_loss(targets: tf.Tensor, reconstructions: tf.Tensor) -> tf.Tensor:
            penalty = compute_l2_penalty(model.trainable_weights, self.optimizer.coupled_decay)
            return tf.reduce_mean((reconstructions - targets) ** 2) + penalty

        model.compile(self.optimizer.build(self.steps), compute_loss)
        dataset = sampling.sample_batches(data, 0, self.batch_size, [0, 0], 0).enumerate().map(make_batch).prefetch(2)
        model.fit(dataset, steps_per_epoch=self.steps, shuffle=False, verbose=0)


def _stack_decoders(encoder: keras.Model, decoders: list[Decoder]) -> keras.Model:
    """Returns a model from images to `[batch_size, decoder_count, height, width, channels]`, with one encoder pass."""
    images = keras.Input(encoder.input_shape[1:])
    layer_names = {name for decoder in decoders for name in decoder.required_layer_names}
    activations = graph_utils.with_intermediate_outputs(encoder, layer_names)(images, training=False)
    reconstructions = [decoder.reconstruct_levels(activations, stacked=True)[graph_utils.INPUT] for decoder in decoders]
    return keras.Model(images, keras.ops.stack(reconstructions, axis=1))


def _save_reconstructions(
    images: np.ndarray, reconstructions: np.ndarray, decoder_keys: list[tuple[str, str]], figure_directory: Path
) -> Path:
    rows: list[image_grid.GridRow] = [("image", images, None)]
    for index, (depth, kind) in enumerate(decoder_keys):
        rows.append((f"{depth}\n{kind.upper()}", reconstructions[:, index], None))
    return image_grid.save_figure(image_grid.draw_grid(rows), figure_directory, "reconstruction")
