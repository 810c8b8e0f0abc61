"""Pillow's nearest-neighbour warps and Cutout on a batch `[batch_size, height, width, channels]`.

Each image has its own parameters. Coordinates are computed in the dtype of the parameters: float64 reproduces Pillow.
"""

import itertools
import math
from collections.abc import Callable, Sequence

import tensorflow as tf

type Fill = int | Sequence[int] | tf.Tensor
# With the coefficients (a, b, c, d, e, f), the pixel (x, y) reads column ax + by + c and row dx + ey + f.
type Matrix = Sequence[float | tf.Tensor]

IDENTITY_MATRIX: Matrix = (1, 0, 0, 0, 1, 0)


def _build_rotation_matrix(degrees: tf.Tensor, height: tf.Tensor, width: tf.Tensor) -> Matrix:
    """Rotates counter-clockwise about the centre, as Pillow's `rotate` does."""
    cos = tf.cos(degrees * (math.pi / 180))
    sin = tf.sin(degrees * (math.pi / 180))
    x = width / 2
    y = height / 2
    return cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y


# Each function takes an amount, the height and the width. A positive translation moves the content left or up.
WARPS: dict[str, Callable[[tf.Tensor, tf.Tensor, tf.Tensor], Matrix]] = {
    "rotate": _build_rotation_matrix,
    "shear_x": lambda amount, height, width: (1, amount, 0, 0, 1, 0),
    "shear_y": lambda amount, height, width: (1, 0, 0, amount, 1, 0),
    "translate_x": lambda fraction, height, width: (1, 0, fraction * width, 0, 1, 0),
    "translate_y": lambda fraction, height, width: (1, 0, 0, 0, 1, fraction * height),
}


def build_warp_matrix(name: str, amounts: tf.Tensor, images: tf.Tensor) -> list[tf.Tensor]:
    """Returns the coefficients of the warp `name` of `WARPS`, in the dtype of `amounts`."""
    height, width = tf.unstack(tf.cast(tf.shape(images)[1:3], amounts.dtype))
    return [tf.cast(coefficient, amounts.dtype) for coefficient in WARPS[name](amounts, height, width)]


def apply_affine(images: tf.Tensor, matrix: Sequence[tf.Tensor], fill: Fill) -> tf.Tensor:
    """Warps each image by its coefficients in `matrix`, and sets the uncovered pixels to `fill`."""
    y, x = get_pixel_grid(images)

    def to_fixed_point(value: tf.Tensor) -> tf.Tensor:
        # Pillow uses 16.16 fixed-point arithmetic. Floats would sometimes select the neighbouring pixel.
        return tf.reshape(tf.cast(tf.floor(value * 65536 + 0.5), tf.int32), [-1, 1, 1])

    def compute_source_indices(a: tf.Tensor, b: tf.Tensor, c: tf.Tensor) -> tf.Tensor:
        positions = to_fixed_point(c + a / 2 + b / 2) + to_fixed_point(a) * x + to_fixed_point(b) * y
        return tf.bitwise.right_shift(positions, 16)

    return resample_nearest(images, compute_source_indices(*matrix[3:]), compute_source_indices(*matrix[:3]), fill)


def get_pixel_grid(images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns row and column indices that broadcast to `[batch_size, height, width]`."""
    return tf.range(tf.shape(images)[1])[None, :, None], tf.range(tf.shape(images)[2])[None, None, :]


def resample_nearest(images: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor, fill: Fill | None = None) -> tf.Tensor:
    """Reads each output pixel at the integer `rows` and `columns`. Pass `fill` if some lie outside the image."""
    batch_size, height, width, _ = tf.unstack(tf.shape(images))
    pixels = tf.reshape(images, [-1, images.shape[-1]])
    indices = (tf.range(batch_size)[:, None, None] * height + rows) * width + columns
    if fill is not None:
        is_inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        indices = tf.where(is_inside, indices, batch_size * height * width)
        pixels = tf.concat([pixels, tf.broadcast_to(tf.cast(fill, images.dtype), [1, images.shape[-1]])], 0)
    return tf.ensure_shape(tf.gather(pixels, indices), images.shape)


@tf.function(jit_compile=True, autograph=False)
def resample_bilinear(images: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """Interpolates at fractional `rows` and `columns`. TensorFlow's own operations for this have no XLA kernel."""

    def get_neighbours(positions: tf.Tensor, axis: int) -> list[tuple[tf.Tensor, tf.Tensor]]:
        indices = tf.cast(tf.floor(positions), tf.int32)
        weights = (positions - tf.floor(positions))[..., None]
        last_index = tf.shape(images)[axis] - 1
        return [
            (tf.clip_by_value(indices, 0, last_index), 1 - weights),
            (tf.clip_by_value(indices + 1, 0, last_index), weights),
        ]

    values = sum(
        y_weights * x_weights * tf.cast(resample_nearest(images, y, x), tf.float32)
        for (y, y_weights), (x, x_weights) in itertools.product(get_neighbours(rows, 1), get_neighbours(columns, 2))
    )
    return tf.cast(tf.round(values) if images.dtype.is_integer else values, images.dtype)


def build_box_mask(
    images: tf.Tensor, top: tf.Tensor, left: tf.Tensor, height: tf.Tensor, width: tf.Tensor
) -> tf.Tensor:
    """Returns a mask of shape `[batch_size, height, width]` that is true inside one box for each image."""
    y, x = get_pixel_grid(images)
    top, left, height, width = (tf.reshape(value, [-1, 1, 1]) for value in (top, left, height, width))
    return ((y >= top) & (y < top + height)) & ((x >= left) & (x < left + width))


def apply_cutout(
    images: tf.Tensor, fraction: tf.Tensor, centres: tf.Tensor, fill: Fill, inward: bool = False
) -> tf.Tensor:
    """Fills one square in each image.

    Args:
        images: The batch.
        fraction: The square's side, as a fraction of the image's shorter side.
        centres: The row and column of each square's centre, of shape `[batch_size, 2]`.
        fill: The colour.
        inward: Move a square that crosses the top or left edge inside the image, instead of clipping it.
    """
    fraction = tf.convert_to_tensor(fraction)
    side = tf.cast(tf.round(fraction * tf.cast(tf.reduce_min(tf.shape(images)[1:3]), fraction.dtype)), tf.int32)
    corners = centres - tf.reshape(side // 2, [-1, 1])
    if inward:
        corners = tf.maximum(corners, 0)
    is_inside = build_box_mask(images, corners[:, 0], corners[:, 1], side, side)
    return tf.where(is_inside[..., None], tf.cast(fill, images.dtype), images)
