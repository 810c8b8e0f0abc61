import numpy as np
from absl.testing import parameterized
from PIL import Image, ImageDraw

import tfssl
from tests import helpers
from tfssl.data import flip_detection


def make_arrows(count=24, angles=(0, 180)):
    """Returns arrows of random position, size and brightness on noise. The class is the index of the angle."""
    rng = np.random.default_rng(0)
    images = helpers.make_noise(count, 48, 48, 1) // 6
    labels = np.arange(count) % len(angles)
    for image, label in zip(images, labels, strict=True):
        radius = rng.integers(8, 16)
        x, y = rng.integers(radius, 48 - radius, 2)
        mask = Image.new("L", (48, 48))
        draw = ImageDraw.Draw(mask)
        draw.line([x - radius, y, x + radius, y], 1, 3)
        draw.line([x, y - radius // 2, x + radius, y, x, y + radius // 2], 1, 3)
        image[np.asarray(mask.rotate(angles[label], center=(x, y))) > 0] = rng.integers(120, 256)
    return images, labels


class FlipDetectionTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters(((0, 180), False), ((0, 90, 180, 270), False), ((90, 270), True), ((0, 90), True))
    def test_arrows(self, angles, expected):
        self.assertEqual(flip_detection.is_flip_safe(*make_arrows(12 * len(angles), angles)), expected)

    def test_label_that_names_a_side_is_not_safe(self):
        images = helpers.make_noise(30, 16, 16, 3) // 4
        images[::2, 4:12, :5] += 150
        images[1::2, 4:12, -5:] += 150
        self.assertFalse(flip_detection.is_flip_safe(images, np.arange(30) % 2))

    def test_random_labels_are_safe(self):
        self.assertTrue(flip_detection.is_flip_safe(make_arrows(60)[0], np.random.default_rng(1).integers(2, size=60)))

    def test_asymmetric_classes_are_safe_until_one_is_mirrored(self):
        data = tfssl.load_data("demo", labels_per_class=20)
        self.assertTrue(data.is_flip_safe)
        images, labels = data.labeled
        mirrored_boots = data.test.inputs[data.test.labels == 9][:20, :, ::-1]
        self.assertFalse(flip_detection.is_flip_safe(np.concatenate([images, mirrored_boots]), [*labels, *[10] * 20]))

    def test_data_detects_arrows(self):
        self.assertFalse(tfssl.load_data(make_arrows(30)).is_flip_safe)

    def test_texts_and_unlabeled_data_are_safe(self):
        self.assertTrue(tfssl.load_data(helpers.make_texts()).is_flip_safe)
        self.assertTrue(tfssl.load_data(None, make_arrows()[0]).is_flip_safe)
