"""The weak augmentation that every view gets: a random crop and flip."""

import math
from typing import Annotated, Literal

import pydantic
import tensorflow as tf

from tfssl.augment import color, geometry, seeds
from tfssl.settings import Fraction, Settings


class CropAndFlip(Settings):
    """Maps a uint8 batch to another of the same size, with separate random parameters for each image.

    Attributes:
        flip: Mirror half of the images, left to right.
        color: If false, no augmentation changes colours or brightness, the strong ones included.
        shift: The largest shift, as a fraction of the side. 0.125 is "pad by 4 and crop" at 32 pixels.
        padding: How the pixels that a shift uncovers are filled.
        min_area: Below 1, first take a random resized crop that covers at least this fraction of the image.
        jitter: Multiply brightness, contrast and saturation each by a factor within 1 +- jitter.
    """

    flip: bool = True
    color: bool = True
    shift: Annotated[float, pydantic.Field(ge=0, le=0.5)] = 0.125
    padding: Literal["reflect", "zero"] = "reflect"
    min_area: Annotated[float, pydantic.Field(gt=0, le=1)] = 1
    jitter: Fraction = 0

    def __call__(self, images: tf.Tensor, seed: seeds.Seed) -> tf.Tensor:
        """Returns the augmented batch `[batch_size, height, width, channels]` for the stateless `seed`."""
        if self.min_area < 1:
            images = random_resized_crop(images, self.min_area, seed)
        if self.color:
            images = color.jitter_colors(images, self.jitter, seed)
        batch_size = tf.shape(images)[0]
        y, x = geometry.get_pixel_grid(images)
        rows = self._shift_indices(y, batch_size, seed, "rows")
        columns = self._shift_indices(x, batch_size, seed, "columns")
        if self.flip:
            is_flipped = seeds.sample_uniform(seed, "flip", [batch_size, 1, 1]) < 0.5
            columns = tf.where(is_flipped, columns[..., ::-1], columns)
        return geometry.resample_nearest(images, rows, columns, fill=0 if self.padding == "zero" else None)

    def _shift_indices(self, indices: tf.Tensor, batch_size: tf.Tensor, seed: seeds.Seed, key: str) -> tf.Tensor:
        last_index = tf.size(indices) - 1
        max_shift = tf.cast(tf.cast(last_index + 1, tf.float32) * self.shift, tf.int32)
        indices += seeds.sample_integers(seed, key, [batch_size, 1, 1], 2 * max_shift + 1) - max_shift
        return indices if self.padding == "zero" else last_index - tf.abs(last_index - tf.abs(indices))


def random_resized_crop(images: tf.Tensor, min_area: float, seed: seeds.Seed) -> tf.Tensor:
    """Enlarges a random box, with an aspect ratio from 3/4 to 4/3, to the whole image."""
    batch_size = tf.shape(images)[0]
    side = tf.sqrt(seeds.sample_uniform(seed, "area", [batch_size, 1], min_area, 1))
    stretch = tf.exp(seeds.sample_uniform(seed, "aspect", [batch_size, 1], -1, 1) * math.log(4 / 3) / 2)
    size = tf.minimum(tf.concat([side / stretch, side * stretch], 1), 1)
    corner = seeds.sample_uniform(seed, "corner", [batch_size, 2]) * (1 - size)
    return crop_and_resize(images, tf.concat([corner, tf.minimum(corner + size, 1)], 1))


def crop_and_resize(images: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    """Enlarges one box of each image to the whole image. `boxes` contains (top, left, bottom, right) in [0, 1]."""
    top, left, bottom, right = tf.unstack(boxes[:, None, None], axis=-1)
    y, x = (tf.cast(positions, tf.float32) for positions in geometry.get_pixel_grid(images))
    rows = top * y[0, -1, 0] + (bottom - top) * y
    columns = left * x[0, 0, -1] + (right - left) * x
    return tf.ensure_shape(geometry.resample_bilinear(images, rows, columns), images.shape)
