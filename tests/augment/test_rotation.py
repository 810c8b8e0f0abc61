import numpy as np
import tensorflow as tf
from absl.testing import parameterized

from tests import helpers
from tfssl.augment import lorot, rotate
from tfssl.augment.rotation import ANGLES, rotate_patches

X = np.arange(16, dtype=np.uint8).reshape(1, 4, 4, 1)


class RotationTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.product(angles=["4", "0,180", "90,270"], side=[2, 7])
    def test_matches_numpy_image_by_image(self, angles, side):
        images = helpers.make_noise(2, side, side, 3)
        rotated, labels = rotate(images, angles)
        self.assertAllEqual(rotated, [np.rot90(image, angle // 90) for image in images for angle in ANGLES[angles]])
        self.assertAllEqual(labels, list(range(len(ANGLES[angles]))) * 2)

    def test_eight_angles_show_neither_corners_nor_zoom(self):
        y, x = np.mgrid[:32, :32] - 15.5
        rings = np.uint8(30 + 9 * np.hypot(y, x))[None, ..., None]
        rotated = rotate(rings, 8)[0].numpy().astype(int)
        self.assertLessEqual(np.abs(rotated - rotated[0]).max(), 2)

    def test_eight_angles_rotate_counter_clockwise(self):
        y, x = np.mgrid[:32, :32] - 15.5
        rotated = rotate(np.uint8(128 + 7 * x)[None, ..., None], 8)[0].numpy()[..., 0] - 128.0
        degrees = np.degrees(np.arctan2((rotated * -y).sum((1, 2)), (rotated * x).sum((1, 2))))
        self.assertAllClose((degrees + 1) % 360 - 1, ANGLES["8"], atol=1)

    def test_worked_patches(self):
        self.assertAllEqual(
            rotate_patches(X, 1, 0, 2, 1)[0, ..., 0], [[0, 1, 2, 3], [5, 9, 6, 7], [4, 8, 10, 11], [12, 13, 14, 15]]
        )
        images, labels = (part.numpy() for part in lorot(X.repeat(200, 0), [0, 0], "e"))
        self.assertAllEqual(
            images[labels == 7][0, ..., 0], [[0, 1, 6, 2], [4, 5, 7, 3], [8, 9, 10, 11], [12, 13, 14, 15]]
        )
        self.assertAllEqual(
            images[labels == 9][0, ..., 0], [[0, 1, 2, 3], [4, 5, 6, 7], [9, 13, 10, 11], [8, 12, 14, 15]]
        )
        self.assertEqual(set(labels), set(range(16)))
        self.assertAllEqual((images == X).all((1, 2, 3)), labels % 4 == 0)

    @parameterized.parameters(False, True)
    def test_lorot_i_rotates_one_square_as_its_label_says(self, box_per_image):
        image = np.arange(120, dtype=np.uint8).reshape(10, 12)
        compiled = tf.function(lambda x, seed: lorot(x, seed, "i", box_per_image), jit_compile=True)
        sides, bottoms = set(), set()
        for seed in range(40):
            images, labels = compiled(image[None, ..., None].repeat(8, 0), tf.constant([seed, 0]))
            for output, k in zip(images.numpy()[..., 0], labels.numpy(), strict=True):
                rows, columns = np.nonzero(output != image)
                self.assertEqual(len(rows) == 0, k == 0)
                if k:
                    box = np.s_[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
                    self.assertAllEqual(output[box], np.rot90(image[box], k))
                    sides.add(len(output[box]))
                    bottoms.add(rows.max())
        self.assertEqual(sides, {2, 3, 4, 5})
        self.assertEqual(max(bottoms), 9 if box_per_image else 8)

    def test_rejects_shapes_that_would_be_mislabelled(self):
        with self.assertRaisesUserError("square images, and these are 8x10"):
            rotate(helpers.make_noise(1, 8, 10, 3))
        with self.assertRaisesUserError("even side, and these are 9x9. Set `image_size=8`"):
            lorot(helpers.make_noise(1, 9, 9, 3), [0, 0], "e")
