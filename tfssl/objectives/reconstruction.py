"""Augmenting Supervised Neural Networks with Unsupervised Objectives (Zhang et al., ICML 2016, arXiv:1606.06582)."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import keras
import numpy as np
import pydantic
import tensorflow as tf

from tfssl.backbones import graph_utils
from tfssl.backbones.decoder import Decoder, Switches
from tfssl.data import Data
from tfssl.errors import UserError
from tfssl.objectives import losses
from tfssl.objectives.base import BuildContext, Logs, Objective, RawBatch, Step, Views
from tfssl.objectives.requirements import Requirements
from tfssl.settings import Settings

Wiring = Literal["first", "all", "layerwise"]
_CALIBRATION_STEPS = 10


@keras.saving.register_keras_serializable("tfssl")
class Reconstruction(Objective):
    """Reconstructs the step's images, and their feature maps, with a decoder that mirrors the backbone.

    Args:
        weight: The mean value of each level's loss term over the first ten steps, which fixes the levels' weights.
        wiring: "first" stacks the decoder's blocks and has a loss on the image, "all" adds a loss on every level in
            between, and "layerwise" gives each block the encoder's own feature map.
        switches: Unpool to the positions of the maxima (SWWAE), or to a fixed position (SAE).
        start: The layer to decode from. By default the last pooling layer.
        level_weights: Fixed weights from the image upwards, instead of measured ones. `weight` multiplies them.
        init_std: The standard deviation of the decoder's initial kernels. By default He initialisation is used.
    """

    class Options(Settings):
        """The keyword arguments of `Reconstruction`."""

        weight: pydantic.NonNegativeFloat = 1
        wiring: Wiring = "all"
        switches: Switches = "known"
        start: str | None = None
        level_weights: list[pydantic.NonNegativeFloat] | None = None
        init_std: pydantic.PositiveFloat | None = None

    options: Options
    needs_pixels = True

    def get_requirements(self) -> Requirements:
        return replace(super().get_requirements(), needs_labels=False, uses_all_reduce=not self.options.level_weights)

    def attach(self, parts: BuildContext) -> None:
        options = self.options
        self.decoder = Decoder(parts.backbone, options.switches, options.start, options.init_std)
        parts.register_head("decoder", self.decoder)
        parts.intermediate_layer_names |= self.decoder.required_layer_names
        self.loss_levels = self.decoder.levels[: 1 if options.wiring == "first" else -1]
        if options.level_weights and len(options.level_weights) < len(self.loss_levels):
            raise UserError(
                f"`level_weights` is {options.level_weights}, but needs a value for each of: "
                f"{', '.join(self.loss_levels)}."
            )
        self.has_labeled_view = any(other.get_requirements().needs_labels for other in parts.objectives)
        self.needs_unlabeled = not self.has_labeled_view
        self.mean_color = self.add_state("mean_color", parts.input_shape[-1:], 0)
        self.initial_errors = self.add_state("initial_errors", [len(self.loss_levels)], 0)
        self.step_count = self.add_state("step_count", (), 0)

    def observe(self, data: Data) -> None:
        self.needs_unlabeled = not self.has_labeled_view or data.counts["unlabeled"] > 0
        self.mean_color.assign(data.compute_pixel_statistics()[0])

    def make_views(self, views: Views, draw: RawBatch) -> None:
        if self.needs_unlabeled:
            views["reconstructed"] = {"inputs": draw.augment(draw.unlabeled, "reconstructed")}

    def score(self, step: Step) -> Logs:
        feature_maps = step.intermediate_outputs
        outputs = self._run_decoder(feature_maps)
        targets = {**feature_maps, graph_utils.INPUT: (feature_maps[graph_utils.INPUT] - self.mean_color.value) / 255}
        errors = tf.stack([losses.half_squared_error(targets[name], outputs[name]) for name in self.loss_levels])
        terms = self.options.weight * self._compute_level_weights(errors, step) * errors
        level_logs = {f"reconstruction/{name}": terms[index] for index, name in enumerate(self.loss_levels)}
        return {"loss/reconstruction": tf.reduce_sum(terms), **level_logs}

    def visualize(self, backbone: keras.Model, images: np.ndarray) -> np.ndarray:
        feature_maps = graph_utils.with_intermediate_outputs(backbone, self.decoder.required_layer_names)(
            images.astype(np.float32)
        )
        reconstructions = self._run_decoder(feature_maps)[graph_utils.INPUT]
        return np.clip(np.asarray(reconstructions, np.float32) + self.mean_color.numpy() / 255, 0, 1)

    def _run_decoder(self, feature_maps: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return self.decoder.reconstruct_levels(feature_maps, stacked=self.options.wiring != "layerwise")

    def _compute_level_weights(self, errors: tf.Tensor, step: Step) -> tf.Tensor:
        """Returns the fixed weights, or the inverse of each level's mean error over the first steps."""
        if self.options.level_weights:
            return tf.constant(self.options.level_weights[: len(self.loss_levels)], tf.float32)
        step_count = self.step_count.value + 1
        update_rate = tf.where(step_count <= _CALIBRATION_STEPS, 1 / step_count, 0.0)
        global_errors = step.compute_global_mean("reconstruction_errors", errors[None])
        mean_errors = self.initial_errors.value + update_rate * (global_errors - self.initial_errors.value)
        self.initial_errors.assign(mean_errors)
        self.step_count.assign(step_count)
        return tf.math.reciprocal_no_nan(mean_errors)
