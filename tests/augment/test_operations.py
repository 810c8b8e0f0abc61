"""Every operation against Pillow."""

import numpy as np
import tensorflow as tf
from absl.testing import parameterized
from PIL import Image, ImageEnhance, ImageOps

from tests import helpers
from tfssl.augment import color, geometry


def apply_warp(name, images, amounts):
    return geometry.apply_affine(images, geometry.build_warp_matrix(name, amounts, images), 0)


def make_pillow_warp(matrix):
    return lambda image, value: image.transform(image.size, Image.Transform.AFFINE, matrix(image, value))


FACTORS = [0.05, 0.28, 0.5, 1.0, 1.36, 1.72]
AMOUNTS = [-0.3, -0.125, -0.03, 0.0, 0.21, 0.3]
PILLOW = {
    "invert": (ImageOps.invert, None),
    "autocontrast": (ImageOps.autocontrast, None),
    "equalize": (ImageOps.equalize, None),
    "posterize": (ImageOps.posterize, [1, 2, 3, 4, 7, 8]),
    "solarize": (ImageOps.solarize, [0, 26, 100.5, 128, 231, 256]),
    "brightness": (lambda image, f: ImageEnhance.Brightness(image).enhance(f), FACTORS),
    "color": (lambda image, f: ImageEnhance.Color(image).enhance(f), FACTORS),
    "contrast": (lambda image, f: ImageEnhance.Contrast(image).enhance(f), FACTORS),
    "sharpness": (lambda image, f: ImageEnhance.Sharpness(image).enhance(f), FACTORS),
    "rotate": (lambda image, degrees: image.rotate(degrees), [-27, -9, 0, 3, 17.5, 30]),
    "shear_x": (make_pillow_warp(lambda image, s: (1, s, 0, 0, 1, 0)), AMOUNTS),
    "shear_y": (make_pillow_warp(lambda image, s: (1, 0, 0, s, 1, 0)), AMOUNTS),
    "translate_x": (make_pillow_warp(lambda image, s: (1, 0, s * image.width, 0, 1, 0)), AMOUNTS),
    "translate_y": (make_pillow_warp(lambda image, s: (1, 0, 0, 0, 1, s * image.height)), AMOUNTS),
}


class OperationsTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.product(name=list(PILLOW), shape=[(32, 32, 3), (23, 40, 3), (28, 28, 1)])
    def test_matches_pillow(self, name, shape):
        reference, values = PILLOW[name]
        images = helpers.make_noise(6, *shape) // np.uint8([1, 2, 3, 9, 40, 255]).reshape(-1, 1, 1, 1)
        arguments = [] if values is None else [tf.constant(values, tf.float64)]
        if name in color.OPERATIONS:
            outputs = color.OPERATIONS[name](tf.constant(images), *arguments)
        else:
            outputs = apply_warp(name, tf.constant(images), *arguments)
        for i, image in enumerate(images):
            expected = reference(Image.fromarray(image.squeeze()), *([] if values is None else [values[i]]))
            # The enhancers truncate, as the papers' Pillow did. From 13.1 on, Pillow rounds.
            difference = np.abs(np.asarray(outputs[i], int) - np.reshape(expected, shape))
            self.assertLessEqual(difference.max(), 1 if values is FACTORS else 0)

    def test_worked_examples(self):
        row = tf.constant(np.uint8([10, 20, 30, 50]).reshape(1, 1, 4, 1).repeat(3, -1))
        self.assertAllEqual(color.autocontrast(row)[0, 0, :, 0], [0, 63, 127, 255])
        self.assertAllEqual(color.adjust_contrast(row, [0.5])[0, 0, :, 0], [19, 24, 29, 39])
        self.assertAllEqual(color.adjust_brightness(row, [1.72])[0, 0, :, 0], [17, 34, 51, 86])
        self.assertAllEqual(color.solarize(row, [30.0])[0, 0, :, 0], [10, 20, 225, 205])
        self.assertAllEqual(
            color.adjust_saturation(tf.constant([[[[200, 100, 50]]]], tf.uint8), [0.5])[0, 0, 0], [162, 112, 87]
        )
        square = tf.constant(np.arange(1, 17, dtype=np.uint8).reshape(1, 4, 4, 1))
        expected = [[0, 3, 4, 0], [1, 6, 7, 12], [5, 10, 11, 16], [0, 13, 14, 0]]
        self.assertAllEqual(apply_warp("rotate", square, tf.constant([27.0]))[0, ..., 0], expected)

    def test_cutout_is_clipped_or_moved_inward(self):
        images = tf.ones([2, 8, 8, 1], tf.uint8)
        centres = tf.constant([[4, 4], [0, 7]])
        expected = np.ones((2, 8, 8))
        expected[0, 2:6, 2:6] = expected[1, :2, 5:] = 9
        self.assertAllEqual(geometry.apply_cutout(images, 0.5, centres, 9)[..., 0], expected)
        expected[1, :4, 5:] = 9
        self.assertAllEqual(geometry.apply_cutout(images, 0.5, centres, 9, inward=True)[..., 0], expected)
