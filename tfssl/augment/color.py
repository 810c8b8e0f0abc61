"""Pillow's colour operations on a uint8 batch `[batch_size, height, width, channels]`, with one value per image."""

from collections.abc import Callable

import tensorflow as tf

from tfssl.augment import seeds


def broadcast_per_image(values: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Casts one value per image to `dtype`, and reshapes the values to `[batch_size, 1, 1, 1]`."""
    return tf.reshape(tf.cast(values, dtype), [-1, 1, 1, 1])


def invert(images: tf.Tensor) -> tf.Tensor:
    """Returns `255 - images`."""
    return tf.bitwise.invert(images)


def solarize(images: tf.Tensor, threshold: tf.Tensor) -> tf.Tensor:
    """Inverts the values that are at least the floating-point `threshold`."""
    is_below = tf.cast(images, tf.int16) < broadcast_per_image(tf.math.ceil(threshold), tf.int16)
    return tf.where(is_below, images, invert(images))


def posterize(images: tf.Tensor, bits: tf.Tensor) -> tf.Tensor:
    """Keeps the `bits` most significant bits of each value."""
    return tf.bitwise.bitwise_and(images, broadcast_per_image(256 - 2 ** (8 - tf.cast(bits, tf.int32)), tf.uint8))


def autocontrast(images: tf.Tensor) -> tf.Tensor:
    """Stretches each channel to the range 0 to 255."""
    # Pillow uses float64. In float32, one value in 200 would differ by one level.
    minima = tf.cast(invert(_compute_maxima(invert(images))), tf.float64)[..., None]
    maxima = tf.cast(_compute_maxima(images), tf.float64)[..., None]
    levels = tf.range(256, dtype=tf.float64)
    scale = 255 / tf.maximum(maxima - minima, 1)
    return apply_lookup_tables(images, tf.where(maxima > minima, levels * scale - minima * scale, levels))


def equalize(images: tf.Tensor) -> tf.Tensor:
    """Equalises the histogram of each channel."""
    return apply_lookup_tables(images, build_equalization_tables(compute_histograms(images)))


def compute_histograms(images: tf.Tensor) -> tf.Tensor:
    """Returns the count of each value, with the shape `[batch_size, channels, 256]`."""
    shape = [tf.shape(images)[0], images.shape[-1], 256]
    indices = _compute_table_indices(images)
    return tf.reshape(tf.math.unsorted_segment_sum(tf.ones_like(indices), indices, tf.reduce_prod(shape)), shape)


def build_equalization_tables(histograms: tf.Tensor) -> tf.Tensor:
    """Returns the lookup tables of `equalize`, with the shape of `histograms`."""
    lower_counts = tf.cumsum(histograms, axis=-1, exclusive=True)
    step = tf.reduce_max(tf.where(histograms > 0, lower_counts, 0), axis=-1, keepdims=True) // 255
    return tf.where(step > 0, (lower_counts + step // 2) // tf.maximum(step, 1), tf.range(256))


def apply_lookup_tables(images: tf.Tensor, tables: tf.Tensor) -> tf.Tensor:
    """Maps each value through the table of its image and channel. `tables` has 256 entries for each of those."""
    return tf.gather(tf.reshape(tf.saturate_cast(tables, tf.uint8), [-1]), _compute_table_indices(images))


def adjust_brightness(images: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """Scales the difference from black by `factor`."""
    return blend_images(0.0, images, factor)


def adjust_saturation(images: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """Scales the difference from the grayscale image by `factor`."""
    return blend_images(convert_to_grayscale(images), images, factor)


def adjust_contrast(images: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """Scales the difference from the mean luminance by `factor`."""
    return blend_images(compute_mean_luminance(images), images, factor)


def adjust_sharpness(images: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """Scales the difference from a smoothed image by `factor`. The border pixels do not change."""
    shape = tf.shape(images)
    channels = images.shape[-1]
    # Whole rows of values can be vectorised, whereas pixels of three values cannot.
    rows = tf.reshape(images, [shape[0], 1, shape[1], shape[2] * channels])
    values = tf.cast(rows, tf.int32)
    centres = values[:, :, 1:-1, channels:-channels]
    sums = values[:, :, :-2] + values[:, :, 1:-1] + values[:, :, 2:]
    sums = sums[..., : -2 * channels] + sums[..., channels:-channels] + sums[..., 2 * channels :]
    interior = blend_images(tf.floor(tf.cast(sums + 4 * centres, tf.float32) / 13 + 0.5), centres, factor)
    inner_rows = tf.concat([rows[:, :, 1:-1, :channels], interior, rows[:, :, 1:-1, channels:][..., -channels:]], 3)
    all_rows = tf.concat([rows[:, :, :1], inner_rows, rows[:, :, 1:][:, :, -1:]], 2)
    return tf.ensure_shape(tf.reshape(all_rows, shape), images.shape)


def adjust_hue(images: tf.Tensor, delta: tf.Tensor) -> tf.Tensor:
    """Adds `delta`, a fraction of the colour circle, to the hue."""
    hue, saturation_and_value = tf.split(tf.image.rgb_to_hsv(tf.cast(images, tf.float32) / 255), [1, 2], axis=-1)
    hsv = tf.concat([(hue + broadcast_per_image(delta, tf.float32)) % 1, saturation_and_value], -1)
    return tf.saturate_cast(tf.round(255 * tf.image.hsv_to_rgb(hsv)), tf.uint8)


# The operations by their names in the policies. `jitter_colors` hashes these names into seeds.
OPERATIONS: dict[str, Callable[..., tf.Tensor]] = {
    "invert": invert,
    "solarize": solarize,
    "posterize": posterize,
    "autocontrast": autocontrast,
    "equalize": equalize,
    "brightness": adjust_brightness,
    "color": adjust_saturation,
    "contrast": adjust_contrast,
    "sharpness": adjust_sharpness,
}


def jitter_colors(images: tf.Tensor, strength: float, seed: seeds.Seed) -> tf.Tensor:
    """Scales brightness, contrast and saturation, in this order, each by a random factor within 1 +- `strength`."""
    if not strength:
        return images
    for name in ("brightness", "contrast", "color"):
        factors = seeds.sample_uniform(seed, name, [tf.shape(images)[0]], 1 - strength, 1 + strength)
        images = OPERATIONS[name](images, factors)
    return images


def convert_to_grayscale(images: tf.Tensor) -> tf.Tensor:
    """Returns Pillow's luminance, as one uint8 channel."""
    if images.shape[-1] == 1:
        return images
    red, green, blue = tf.split(tf.cast(images, tf.int32), 3, axis=-1)
    return tf.cast(tf.bitwise.right_shift(19595 * red + 38470 * green + 7471 * blue + 32768, 16), tf.uint8)


def compute_mean_luminance(images: tf.Tensor) -> tf.Tensor:
    """Returns each image's rounded mean luminance, with the shape `[batch_size, 1, 1, 1]`."""
    row_sums = tf.reduce_sum(tf.cast(convert_to_grayscale(images), tf.int32), 2, keepdims=True)
    sums = tf.reduce_sum(tf.cast(row_sums, tf.int64), 1, keepdims=True)
    pixel_count = tf.cast(tf.shape(images)[1] * tf.shape(images)[2], tf.int64)
    return (2 * sums + pixel_count) // (2 * pixel_count)


def blend_images(base: tf.Tensor, images: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """Returns `base + factor * (images - base)`, truncated to uint8."""
    base = tf.cast(base, tf.float32)
    differences = tf.cast(images, tf.float32) - base
    return tf.saturate_cast(base + broadcast_per_image(factor, tf.float32) * differences, tf.uint8)


def _compute_maxima(images: tf.Tensor) -> tf.Tensor:
    # XLA's reductions are slow on a CPU, so the height is first halved four times by element-wise maxima.
    for _ in range(4):
        height = tf.shape(images)[1]
        images = tf.maximum(images[:, : (height + 1) // 2], images[:, height // 2 :])
    return tf.reduce_max(images, [1, 2])


def _compute_table_indices(images: tf.Tensor) -> tf.Tensor:
    """Returns each value's index in a flat array that has 256 entries for each image and channel."""
    batch_size = tf.shape(images)[0]
    channels = images.shape[-1]
    return tf.cast(images, tf.int32) + tf.reshape(tf.range(batch_size * channels) * 256, [batch_size, 1, 1, channels])
