import numpy as np
import tensorflow as tf
from absl.testing import parameterized

from tests import helpers
from tfssl.augment import CropAndFlip, RandAugment
from tfssl.augment.augmenters import ImageAugmenter
from tfssl.augment.siamese import SiameseView


class ImageAugmenterTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters(([RandAugment("uda")]), ([SiameseView()]))
    def test_colour_changes_can_be_ruled_out(self, strong):
        images = tf.constant(np.full((200, 8, 8, 3), [200, 90, 30], np.uint8))
        for color in (True, False):
            views = ImageAugmenter(CropAndFlip(color=color, jitter=0.4))(images, [1, 2], strong)
            self.assertEqual(np.array_equal(views, images), not color)

    def test_flips_can_be_ruled_out(self):
        ramps = tf.constant(np.broadcast_to(np.arange(16, dtype=np.uint8)[:, None] * 16, (100, 16, 16, 1)))
        for flip in (True, False):
            views = ImageAugmenter(CropAndFlip(flip=flip, color=False))(ramps, [1, 2], SiameseView()).numpy()
            self.assertEqual(np.any(views[:, :, 0] > views[:, :, -1]), flip)
