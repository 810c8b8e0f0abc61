"""The views that SimSiam compares."""

from typing import Annotated

import pydantic
import tensorflow as tf

from tfssl.augment import color, seeds
from tfssl.augment.crop_flip import CropAndFlip
from tfssl.settings import Fraction, Settings

_BLUR_RADIUS = 2


class SiameseView(Settings):
    """A random resized crop and flip, then either colour jitter or grayscale, then a 5x5 blur, sampled per image.

    Attributes:
        min_area: The smallest fraction of the image that the crop covers.
        flip: Mirror half of the images.
        color: If false, there is neither jitter nor grayscale.
        jitter: Brightness, contrast and saturation are each scaled by a factor within 1 +- jitter.
        hue: The largest shift of the hue, as a fraction of the colour circle.
        grey: The probability that an image is converted to grayscale instead of being jittered.
        blur: The largest standard deviation of the Gaussian, in pixels. 0 turns it off.
    """

    min_area: Annotated[float, pydantic.Field(gt=0, le=1)] = 0.08
    flip: bool = True
    color: bool = True
    jitter: Fraction = 0.4
    hue: Annotated[float, pydantic.Field(ge=0, le=0.5)] = 0.1
    grey: Fraction = 0.2
    blur: pydantic.NonNegativeFloat = 2

    def __call__(self, images: tf.Tensor, seed: seeds.Seed) -> tf.Tensor:
        """Returns the augmented uint8 batch for the stateless `seed`."""
        count = tf.shape(images)[0]
        images = CropAndFlip(flip=self.flip, shift=0, min_area=self.min_area)(images, seed)
        if self.color:
            jittered = color.jitter_colors(images, self.jitter, seed)
            if self.hue and images.shape[-1] == 3:
                jittered = color.adjust_hue(jittered, seeds.sample_uniform(seed, "hue", [count], -self.hue, self.hue))
            is_grayscale = seeds.sample_uniform(seed, "grey", [count, 1, 1, 1]) < self.grey
            images = tf.where(is_grayscale, color.convert_to_grayscale(images), jittered)
        if not self.blur:
            return images
        return apply_gaussian_blur(images, seeds.sample_uniform(seed, "blur", [count], 0.1, self.blur))


def apply_gaussian_blur(images: tf.Tensor, sigma: tf.Tensor) -> tf.Tensor:
    """Applies a 5x5 Gaussian with one standard deviation per image, mirrored at the borders."""
    offsets = tf.range(-_BLUR_RADIUS, _BLUR_RADIUS + 1, dtype=tf.float32)
    weights = tf.unstack(
        tf.nn.softmax(-((offsets / color.broadcast_per_image(sigma, tf.float32)[..., None]) ** 2) / 2), axis=-1
    )
    height, width = tf.unstack(tf.shape(images)[1:3])
    x = tf.pad(tf.cast(images, tf.float32), [[0, 0], [_BLUR_RADIUS] * 2, [_BLUR_RADIUS] * 2, [0, 0]], "REFLECT")
    x = tf.add_n([weight * x[:, i : i + height] for i, weight in enumerate(weights)])
    x = tf.add_n([weight * x[:, :, i : i + width] for i, weight in enumerate(weights)])
    return tf.ensure_shape(tf.saturate_cast(tf.round(x), tf.uint8), images.shape)
