"""The rotations of RotNet and LoRot. They are counter-clockwise, and all shapes are static."""

import math
from typing import Literal

import tensorflow as tf

from tfssl.augment import geometry, seeds
from tfssl.errors import UserError

AngleSet = Literal["4", "8", "0,180", "90,270"]
ANGLES: dict[str, tuple[int, ...]] = {
    "4": (0, 90, 180, 270),
    "8": (0, 45, 90, 135, 180, 225, 270, 315),
    "0,180": (0, 180),
    "90,270": (90, 270),
}


def rotate(images: tf.Tensor, angles: AngleSet | int = "4") -> tuple[tf.Tensor, tf.Tensor]:
    """Rotates every image by every angle of a set.

    Args:
        images: Square images of shape `[batch_size, side, side, channels]`.
        angles: A key of `ANGLES`.

    Returns:
        The `batch_size * angle_count` images, ordered image by image, and their labels 0, 1, 2, 3, 0, 1, ...

    Raises:
        UserError: If the images are not square.
    """
    images = tf.convert_to_tensor(images)
    get_square_side(images.shape[1:])
    degrees = ANGLES[str(angles)]
    labels = tf.tile(tf.range(len(degrees)), [tf.shape(images)[0]])
    if str(angles) == "8":
        return rotate_by_label(tf.repeat(images, len(degrees), axis=0), labels, angles), labels
    rotations = [images]  # Transposes need no gather indices, which XLA would store as a large constant.
    for _ in range(3):
        rotations.append(tf.transpose(tf.reverse(rotations[-1], [2]), [0, 2, 1, 3]))
    stacked_images = tf.stack([rotations[angle // 90] for angle in degrees], 1)
    return tf.reshape(stacked_images, [-1, *images.shape[1:]]), labels


def rotate_by_label(images: tf.Tensor, labels: tf.Tensor, angles: AngleSet | int = "4") -> tf.Tensor:
    """Rotates each image by the angle whose index in the set `angles` is its label."""
    images = tf.convert_to_tensor(images)
    side = get_square_side(images.shape[1:])
    degrees = tf.gather(ANGLES[str(angles)], labels)
    if str(angles) == "8":
        images = _rotate_central_square(images, degrees % 90)
    return rotate_patches(images, 0, 0, side, degrees // 90)


def lorot(
    images: tf.Tensor, seed: seeds.Seed, variant: Literal["i", "e"] = "e", box_per_image: bool = False
) -> tuple[tf.Tensor, tf.Tensor]:
    """Rotates one square patch of each image, and returns the images and the pretext labels.

    LoRot-E rotates a cell of the 2x2 grid, and its label is `4 * cell + k` for `k` times 90 degrees. LoRot-I rotates a
    random box of up to half the side, and its label is `k`. As in the authors' code, a batch shares one box that never
    covers the last row or column. With `box_per_image`, each image samples its own box at any position.
    """
    images = tf.convert_to_tensor(images)
    count = tf.shape(images)[0]
    height, width = images.shape[1:3]
    if variant == "e":
        half = get_square_side(images.shape[1:], even=True) // 2
        labels = seeds.sample_integers(seed, "label", [count], 16)
        return rotate_patches(images, labels // 8 * half, labels // 4 % 2 * half, half, labels % 4), labels
    if variant != "i":
        raise UserError(f"`variant` must be 'i' or 'e', but is {variant!r}.")
    if min(height, width) < 4:
        raise UserError(f"LoRot-I needs images of at least 4x4 pixels, and these are {height}x{width}.")
    boxes = [count if box_per_image else 1]
    side = 2 + seeds.sample_integers(seed, "side", boxes, min(height, width) // 2 - 1)
    margin = 0 if box_per_image else 1
    top = seeds.sample_integers(seed, "top", boxes, height - side + 1 - margin)
    left = seeds.sample_integers(seed, "left", boxes, width - side + 1 - margin)
    labels = seeds.sample_integers(seed, "label", [count], 4)
    return rotate_patches(images, top, left, side, labels), labels


def rotate_patches(images: tf.Tensor, top: tf.Tensor, left: tf.Tensor, side: tf.Tensor, k: tf.Tensor) -> tf.Tensor:
    """Rotates one square patch of each image by `k` times 90 degrees."""
    is_inside = geometry.build_box_mask(images, top, left, side, side)
    top, left, side, k = (tf.reshape(value, [-1, 1, 1]) for value in (top, left, side, k))
    y, x = geometry.get_pixel_grid(images)
    cos = tf.gather([1, 0, -1, 0], k)
    sin = tf.gather([0, 1, 0, -1], k)
    # Doubled, the offsets from the patch's centre are whole numbers.
    centre_y = 2 * top + side - 1
    centre_x = 2 * left + side - 1
    dy = 2 * y - centre_y
    dx = 2 * x - centre_x
    rows = tf.bitwise.right_shift(centre_y + cos * dy + sin * dx, 1)
    columns = tf.bitwise.right_shift(centre_x - sin * dy + cos * dx, 1)
    return geometry.resample_nearest(images, tf.where(is_inside, rows, y), tf.where(is_inside, columns, x))


def get_square_side(shape: tuple[int, ...], even: bool = False) -> int:
    """Returns the side of images of this shape. Raises `UserError` unless they are square and, with `even`, even."""
    height, width = shape[:2]
    if height != width or (even and height % 2):
        raise UserError(
            f"{'LoRot-E needs square images with an even side' if even else 'Rotation needs square images'}, "
            f"and these are {height}x{width}. Set `image_size={min(height, width) // 2 * 2}`."
        )
    return height


def _rotate_central_square(images: tf.Tensor, degrees: tf.Tensor) -> tf.Tensor:
    """Rotates by 0 or 45 degrees and enlarges the square that is free of empty corners at 45.

    Both angles get the same zoom and the same interpolation, so neither reveals the label.
    """
    radians = tf.cast(degrees, tf.float32)[:, None, None] * (math.pi / 180)
    cos = tf.cos(radians) / math.sqrt(2)
    sin = tf.sin(radians) / math.sqrt(2)
    centre = (images.shape[1] - 1) / 2
    y, x = (tf.cast(positions, tf.float32) - centre for positions in geometry.get_pixel_grid(images))
    rotated_images = geometry.resample_bilinear(images, centre + sin * x + cos * y, centre + cos * x - sin * y)
    return tf.ensure_shape(rotated_images, images.shape)
