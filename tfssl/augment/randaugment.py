"""RandAugment on the graph, with separately sampled operations for each image."""

import functools
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

import pydantic
import tensorflow as tf

from tfssl.augment import geometry, seeds
from tfssl.augment.operations import ImagesAndMask, SampledOperations
from tfssl.augment.policies import AUTOAUGMENT_PAIRS, POLICIES
from tfssl.settings import Fraction, Settings


class _RandomParameters(NamedTuple):
    """Uniform values in [0, 1), of shape `[batch_size]`, that determine one operation on each image."""

    operation: tf.Tensor
    acceptance: tf.Tensor
    level: tf.Tensor
    sign: tf.Tensor
    row: tf.Tensor
    column: tf.Tensor

    def get_centres(self, images: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.stack([self.row, self.column], 1) * tf.cast(tf.shape(images)[1:3], self.row.dtype), tf.int32)


class RandAugment(Settings):
    """Maps a uint8 batch `[n, height, width, 1 or 3]` to another: `RandAugment(policy="uda")(images, seed=[1, 2])`.

    Policies:
        uda: two of 15 operations at a level in 1..9, each applied with probability 0.5, then Cutout.
        fixmatch: two of 14 operations from continuous ranges, always applied, then Cutout of a random size.
        randaugment: two of 14 operations, always applied at one `magnitude`.
        autoaugment: one of the 25 pairs of operations that AutoAugment learned on CIFAR-10, then Cutout.

    Attributes:
        policy: One of the policies above, which gives the defaults of the next three attributes.
        operations: The number of operations that are sampled.
        probability: The probability that each of them is applied.
        cutout: Side of the final Cutout, as a fraction of the image's shorter side. 0 turns it off.
        magnitude: The level out of 10: the highest for `uda`, the only one for `randaugment`.
        color: If false, colour operations have no effect.
        fill: The data's mean colour, which fills the holes of Cutout and of UDA's warps. By default the batch's mean.
    """

    policy: Literal["uda", "fixmatch", "randaugment", "autoaugment"] = "uda"
    operations: pydantic.NonNegativeInt
    probability: Fraction
    cutout: Fraction
    magnitude: Annotated[int, pydantic.Field(ge=1, le=10)] = 9
    color: bool = True
    fill: tuple[Annotated[int, pydantic.Field(ge=0, le=255)], ...] | None = None

    def __init__(self, policy: str = "uda", **settings: Any) -> None:
        defaults = POLICIES.get(policy, POLICIES["uda"])
        names = ("operations", "probability", "cutout")
        super().__init__(**{"policy": policy, **{name: getattr(defaults, name) for name in names}, **settings})

    def __call__(self, images: tf.Tensor, seed: seeds.Seed, vectorized: bool = False) -> tf.Tensor:
        """Augments a batch. XLA compiles the augmentation once for each shape of batch.

        Args:
            images: A uint8 batch of shape `[batch_size, height, width, 1 or 3]`.
            seed: A stateless seed of two integers.
            vectorized: Process the whole batch at once and without float64, which is faster on an accelerator.
                Otherwise each image runs only its own operations, which is faster on a CPU. At least 99% of the
                values of the two results are within one level of each other.

        Returns:
            A uint8 batch of the same shape.

        Raises:
            ValueError: If `images` has another dtype or shape.
        """
        images = tf.convert_to_tensor(images)
        if images.dtype != tf.uint8 or images.shape.rank != 4 or images.shape[-1] not in (1, 3):
            raise ValueError(
                f"`images` must be uint8 [batch_size, height, width, 1 or 3], but is {images.dtype.name} "
                f"{images.shape}. Cast or reshape it."
            )
        shape = [tf.shape(images)[0], self.operations + 1, len(_RandomParameters._fields)]
        random_values = seeds.sample_uniform(seed, "randaugment", shape)
        augment_batch = _compile_augmentation(self, images.shape[-1], vectorized)
        return tf.ensure_shape(augment_batch(images, random_values), images.shape)

    def _augment_batch(self, images: tf.Tensor, random_values: tf.Tensor, vectorized: bool) -> tf.Tensor:
        fill = self.fill[: images.shape[-1]] if self.fill else _compute_mean_color(images)
        if vectorized:
            state = ImagesAndMask(images, tf.ones_like(images[..., :1]))
            for slot in range(self.operations):
                state = self._sample_operations(images, random_values, slot).apply_vectorized(state)
            return self._fill_holes(state, random_values, fill)
        return tf.map_fn(
            lambda example: self._augment_image(example[0][None], example[1][None], fill)[0],
            (images, tf.cast(random_values, tf.float64)),
            fn_output_signature=tf.TensorSpec(images.shape[1:], tf.uint8),
        )

    def _augment_image(self, images: tf.Tensor, random_values: tf.Tensor, fill: geometry.Fill) -> tf.Tensor:
        def apply_slot(slot: tf.Tensor, state: ImagesAndMask) -> tuple[tf.Tensor, ImagesAndMask]:
            return slot + 1, self._sample_operations(images, random_values, slot).apply_by_branching(state)

        state = ImagesAndMask(images, tf.ones_like(images[..., :1]))
        if self.operations:
            _, state = tf.while_loop(lambda slot, _: slot < self.operations, apply_slot, (0, state))
        return self._fill_holes(state, random_values, fill)

    def _fill_holes(self, state: ImagesAndMask, random_values: tf.Tensor, fill: geometry.Fill) -> tf.Tensor:
        """Fills the holes that the operations have left, and applies the final Cutout."""
        images = state.images
        if POLICIES[self.policy].warp_fill is None:
            images = tf.where(state.mask > 0, images, tf.cast(fill, tf.uint8))
        if not self.cutout:
            return images
        parameters = _RandomParameters(*tf.unstack(random_values[:, -1], axis=1))
        is_fixmatch = self.policy == "fixmatch"
        fraction = self.cutout * parameters.level if is_fixmatch else tf.cast(self.cutout, random_values.dtype)
        return geometry.apply_cutout(images, fraction, parameters.get_centres(images), fill, inward=is_fixmatch)

    def _sample_operations(
        self, images: tf.Tensor, random_values: tf.Tensor, slot: int | tf.Tensor
    ) -> SampledOperations:
        policy = POLICIES[self.policy]
        names = list(policy.ranges)
        parameters = _RandomParameters(*tf.unstack(random_values[:, slot], axis=1))
        if self.policy == "autoaugment":
            table = [[(names.index(name), *values) for name, *values in pair] for pair in AUTOAUGMENT_PAIRS]
            pair_indices = tf.cast(random_values[:, slot // 2 * 2, 0] * len(table), tf.int32)
            entries = tf.gather(tf.constant(table, random_values.dtype)[:, slot % 2], pair_indices)
            indices = tf.cast(entries[:, 0], tf.int32)
            probabilities = self.probability * entries[:, 1]
            levels = entries[:, 2]
        else:
            indices = tf.cast(len(names) * parameters.operation, tf.int32)
            probabilities = self.probability
            levels = self._compute_levels(parameters.level)
        indices = tf.where(parameters.acceptance < probabilities, indices, len(names))
        centres = parameters.get_centres(images)
        return SampledOperations(policy, indices, levels, parameters.sign < 0.5, centres, self.color)

    def _compute_levels(self, random_values: tf.Tensor) -> tf.Tensor:
        if self.policy == "uda":
            return 1 + tf.floor(self.magnitude * random_values)
        if self.policy == "fixmatch":
            return 10 * random_values
        return self.magnitude * tf.ones_like(random_values)


@functools.cache
def _compile_augmentation(
    settings: RandAugment, channels: int, vectorized: bool
) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    random_spec = tf.TensorSpec([None, settings.operations + 1, len(_RandomParameters._fields)])
    return tf.function(
        lambda images, random_values: settings._augment_batch(images, random_values, vectorized),
        input_signature=[tf.TensorSpec([None, None, None, channels], tf.uint8), random_spec],
        jit_compile=True,
        autograph=False,
    )


def _compute_mean_color(images: tf.Tensor) -> tf.Tensor:
    stride = tf.maximum(4, tf.shape(images)[1] // 8)
    return tf.round(tf.reduce_mean(tf.cast(images[:, ::stride, ::stride], tf.float32), [0, 1, 2]))
