"""Applies one RandAugment operation to each image, by branching on a CPU or in a vectorised form on an accelerator."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from tfssl.augment import color, geometry
from tfssl.augment.policies import ENHANCERS, Policy

_CUTOUT_GRAY = (125, 122, 113)


class ImagesAndMask(NamedTuple):
    """A uint8 batch, and a one-channel uint8 mask that is 0 where a warp or Cutout has left a hole."""

    images: tf.Tensor
    mask: tf.Tensor


@dataclass(frozen=True)
class SampledOperations:
    """One operation for each image. Every tensor has the first dimension `batch_size`.

    Attributes:
        policy: The policy that the operations come from.
        indices: Each operation's index in `policy.ranges`, or their number for no operation.
        levels: The magnitudes, from 0 to 10.
        is_negated: Whether a warp goes in the negative direction.
        centres: The row and column of Cutout's centre.
        changes_colors: If false, colour operations have no effect.
    """

    policy: Policy
    indices: tf.Tensor
    levels: tf.Tensor
    is_negated: tf.Tensor
    centres: tf.Tensor
    changes_colors: bool

    def apply_by_branching(self, state: ImagesAndMask) -> ImagesAndMask:
        """Runs only the sampled operation, on a batch of one image."""
        branches = [functools.partial(self._apply_operation, name, state) for name in self.policy.ranges]
        return tf.switch_case(self.indices[0], [*branches, lambda: state])

    def apply_vectorized(self, state: ImagesAndMask) -> ImagesAndMask:
        """Runs all warps as one gather, and all point operations as one table lookup.

        Each of these leaves the images that sampled another kind of operation unchanged.
        """
        images, mask = self._apply_warps(state)
        if "cutout" in self.policy.ranges:
            fractions = self._select({"cutout": self._compute_arguments("cutout")[0]}, 0.0)
            images, mask = self._apply_cutout(ImagesAndMask(images, mask), fractions)
        if not self.changes_colors:
            return ImagesAndMask(images, mask)
        # Each image has one operation, so the colour operations can read the input and need not wait for the gather.
        tables = self._build_lookup_tables(state.images)
        point_images = color.apply_lookup_tables(state.images, self._select(tables, tables["brightness"]))
        results = dict.fromkeys(tables, point_images)
        for name in ("color", "sharpness"):
            results[name] = color.OPERATIONS[name](state.images, *self._compute_arguments(name))
        filled_masks = {name: tf.ones_like(mask) for name in tables if name not in ENHANCERS}
        return ImagesAndMask(self._select(results, images), self._select(filled_masks, mask))

    def _compute_arguments(self, name: str) -> list[tf.Tensor]:
        compute_value = self.policy.ranges.get(name)
        return [compute_value(self.levels)] if compute_value else []

    def _build_warp_matrix(self, name: str, images: tf.Tensor) -> list[tf.Tensor]:
        (amounts,) = self._compute_arguments(name)
        return geometry.build_warp_matrix(name, tf.where(self.is_negated, -amounts, amounts), images)

    def _apply_cutout(self, state: ImagesAndMask, fractions: tf.Tensor) -> ImagesAndMask:
        images = geometry.apply_cutout(state.images, fractions, self.centres, _CUTOUT_GRAY[: state.images.shape[-1]])
        return ImagesAndMask(images, geometry.apply_cutout(state.mask, fractions, self.centres, 0))

    def _apply_operation(self, name: str, state: ImagesAndMask) -> ImagesAndMask:
        if name in geometry.WARPS:
            matrix = self._build_warp_matrix(name, state.images)
            images = geometry.apply_affine(state.images, matrix, self.policy.warp_fill or 0)
            tracks_holes = self.policy.warp_fill is None
            return ImagesAndMask(images, geometry.apply_affine(state.mask, matrix, 0) if tracks_holes else state.mask)
        if name == "cutout":
            return self._apply_cutout(state, *self._compute_arguments(name))
        if name == "identity" or not self.changes_colors:
            return state
        images = color.OPERATIONS[name](state.images, *self._compute_arguments(name))
        # As on Pillow's RGBA images, the enhancers keep the holes, and the other operations make them opaque.
        return ImagesAndMask(images, state.mask if name in ENHANCERS else tf.ones_like(state.mask))

    def _select(self, results: Mapping[str, tf.Tensor], default: float | tf.Tensor) -> tf.Tensor:
        """Returns for each image the result of its operation, or `default` if `results` has none."""
        for index, name in enumerate(self.policy.ranges):
            if name in results:
                is_sampled = tf.reshape(self.indices == index, [-1] + [1] * (results[name].shape.rank - 1))
                default = tf.where(is_sampled, results[name], default)
        return default

    def _apply_warps(self, state: ImagesAndMask) -> ImagesAndMask:
        matrices = {name: self._build_warp_matrix(name, state.images) for name in geometry.WARPS}
        matrix = [
            self._select({name: coefficients[index] for name, coefficients in matrices.items()}, float(default))
            for index, default in enumerate(geometry.IDENTITY_MATRIX)
        ]
        warped = geometry.apply_affine(tf.concat(state, -1), matrix, self.policy.warp_fill or 0)
        return ImagesAndMask(warped[..., :-1], warped[..., -1:])

    def _build_lookup_tables(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        """Returns each point operation's uint8 tables, of shape `[batch_size, 1, channels, 256]`."""
        histograms = color.compute_histograms(images)[:, None]
        levels = tf.range(256)
        identity_tables = tf.cast(tf.broadcast_to(levels, tf.shape(histograms)), tf.uint8)
        tables = {
            name: color.OPERATIONS[name](identity_tables, *self._compute_arguments(name))
            for name in ("invert", "solarize", "posterize", "brightness")
        }
        mean_luminance = color.compute_mean_luminance(images)
        tables["contrast"] = color.blend_images(mean_luminance, identity_tables, *self._compute_arguments("contrast"))
        tables["equalize"] = color.build_equalization_tables(histograms)
        minima = tf.reduce_min(tf.where(histograms > 0, levels, 255), -1, keepdims=True)
        spans = tf.reduce_max(tf.where(histograms > 0, levels, 0), -1, keepdims=True) - minima
        tables["autocontrast"] = tf.where(spans > 0, (levels - minima) * 255 // tf.maximum(spans, 1), levels)
        return {name: tf.saturate_cast(table, tf.uint8) for name, table in tables.items()}
