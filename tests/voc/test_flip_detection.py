import io

import numpy as np
from absl.testing import parameterized
from PIL import Image, ImageDraw

from tests import helpers
from tests.voc.synthetic_dataset import write_dataset
from tfssl.voc.dataset import read_dataset
from tfssl.voc.flip_detection import is_flip_safe
from tfssl.voc.samples import AnnotatedImage, Objects


def make_sample(index, left, top, vertices):
    image = Image.fromarray(helpers.make_noise(64, 64, 3, seed=index) // 3)
    ImageDraw.Draw(image).polygon([(left + x, top + y) for x, y in vertices], "white")
    file = io.BytesIO()
    image.save(file, "PNG")
    box = np.array([[left, top, left + 20, top + 20]]) / 64
    return AnnotatedImage(str(index), file.getvalue(), Objects(box, np.array([index % 2]), np.array([False])))


class FlipDetectionTest(helpers.TestCase, parameterized.TestCase):
    def test_left_and_right_arrows(self):
        positions = np.random.default_rng(0).integers(0, 44, (30, 2))
        arrows = [(0, 10), (20, 0), (20, 20)], [(20, 10), (0, 0), (0, 20)]
        samples = [make_sample(index, *position, arrows[index % 2]) for index, position in enumerate(positions)]
        self.assertFalse(is_flip_safe(samples))

    def test_equal_objects_on_the_left_and_on_the_right(self):
        offsets = np.random.default_rng(0).integers(0, 8, (30, 2))
        triangle = [(10, 0), (0, 20), (20, 20)]
        samples = [make_sample(index, x + 36 * (index % 2), y, triangle) for index, (x, y) in enumerate(offsets)]
        self.assertFalse(is_flip_safe(samples))

    @parameterized.parameters(False, True)
    def test_symmetric_classes(self, masks):
        self.assertTrue(is_flip_safe(read_dataset(str(write_dataset(self.create_temp_directory())), masks).train))
