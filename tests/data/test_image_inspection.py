import io

import numpy as np
from absl.testing import parameterized
from PIL import Image

from tests import helpers
from tests.image_files import encode_png
from tfssl.data import image_inspection
from tfssl.data.image_preprocessing import DEFAULT_PREPROCESSING, FORMAT_1_PREPROCESSING


class ImageInspectionTest(helpers.TestCase, parameterized.TestCase):
    def write_files(self, *contents):
        root = self.create_temp_directory()
        paths = [root / f"{index}.png" for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
        return paths

    def write_16_bit_files(self, *largest_values):
        return self.write_files(*(encode_png(np.full((2, 2, 1), value)) for value in largest_values))

    @parameterized.parameters(
        ((20, 30, 1), (20, 30, 1), None, (20, 30, 1)),
        ((20, 30, 1), (20, 30, 3), None, (20, 30, 3)),
        ((20, 30, 3), (21, 30, 3), None, (64, 64, 3)),
        ((97, 30, 1), (97, 30, 1), None, (64, 64, 1)),
        ((20, 30, 1), (20, 30, 3), 16, (16, 16, 3)),
    )
    def test_last_image_counts_towards_the_shape(self, first_shape, last_shape, image_size, expected):
        arrays = [np.zeros(shape, np.uint8) for shape in [first_shape] * 20 + [last_shape]]
        contents = [encode_png(array, 8) for array in arrays]
        for items in (arrays, self.write_files(b"corrupt", *contents), list(map(io.BytesIO, contents))):
            self.assertEqual(image_inspection.choose_shape(items, image_size), expected)

    def test_array_keeps_any_size(self):
        self.assertEqual(image_inspection.find_native_shape(np.zeros((2, 200, 100, 4), np.uint8)), (200, 100, 3))

    def test_median_size(self):
        paths = self.write_files(*(encode_png(np.zeros((side, 2 * side, 1)), 8) for side in (4, 9, 200)))
        self.assertEqual(image_inspection.measure_median_size(paths), (9, 18))

    @parameterized.parameters((255, 8), (256, 10), (4095, 12), (4096, 14), (40_000, 16))
    def test_one_bit_depth_covers_all_splits(self, largest_value, expected):
        splits = [self.write_16_bit_files(largest_value // 4), ["a text"], self.write_16_bit_files(largest_value)]
        self.assertEqual(image_inspection.choose_preprocessing(splits, DEFAULT_PREPROCESSING).bit_depth, expected)

    def test_bit_depth_of_a_stream(self):
        stream = [io.BytesIO(path.read_bytes()) for path in self.write_16_bit_files(1000, 4000)]
        self.assertEqual(image_inspection.choose_preprocessing([stream], DEFAULT_PREPROCESSING).bit_depth, 12)

    def test_8_bit_files_leave_the_bit_depth_open(self):
        path = self.create_temp_directory() / "image.tif"
        Image.new("L", (2, 2)).save(path)
        self.assertIsNone(image_inspection.choose_preprocessing([[path]], DEFAULT_PREPROCESSING).bit_depth)

    def test_stored_bit_depth_is_kept(self):
        chosen = image_inspection.choose_preprocessing([self.write_16_bit_files(1000)], FORMAT_1_PREPROCESSING)
        self.assertEqual(chosen, FORMAT_1_PREPROCESSING)

    def test_outlier_that_darkens_the_rest_is_reported(self):
        with self.assertLogs("tfssl") as logs:
            image_inspection.choose_preprocessing([self.write_16_bit_files(900, 900, 60_000)], DEFAULT_PREPROCESSING)
        self.assertRegex(logs.output[0], "1 of 3 .*preprocessing.bit_depth=10")
