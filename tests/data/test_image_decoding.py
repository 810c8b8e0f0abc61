"""Decoding sets of images, and their use of the disk cache."""

import io
import os
import shutil
import zlib
from unittest import mock

import numpy as np
from PIL import Image

from tests import helpers
from tests.image_files import encode_image, encode_png, make_smooth_image
from tfssl.data import image_cache, image_io, lazy_images
from tfssl.data.image_decoding import decode_images
from tfssl.data.image_preprocessing import DEFAULT_PREPROCESSING, ImagePreprocessing

SHAPE = (12, 12, 3)


class ImageDecodingTest(helpers.TestCase):
    def setUp(self):
        super().setUp()
        self.cache_directory = self.create_temp_directory()
        self.enterContext(mock.patch.dict(os.environ, TFSSL_CACHE=str(self.cache_directory)))
        self.enterContext(mock.patch.object(lazy_images, "IN_MEMORY_BYTES", 0))
        self.preprocess_file = self.enterContext(
            mock.patch.object(image_io, "preprocess_file", wraps=image_io.preprocess_file)
        )
        self.root = self.create_temp_directory()
        self.images = helpers.make_noise(6, *SHAPE)
        self.paths = [self.root / f"{index}.png" for index in range(6)]
        for image, path in zip(self.images, self.paths, strict=True):
            Image.fromarray(image).save(path)

    def decode_items(self, items=None, shape=SHAPE, preprocessing=DEFAULT_PREPROCESSING, **options):
        return decode_images(self.paths if items is None else items, shape, preprocessing, **options)

    def test_only_changed_files_are_decoded_again(self):
        self.decode_items()
        status = self.paths[1].stat()
        shutil.copyfile(self.paths[3], self.paths[1])
        os.utime(self.paths[1], ns=(status.st_atime_ns, status.st_mtime_ns))
        self.preprocess_file.reset_mock()
        self.assertAllEqual(np.asarray(self.decode_items().images), self.images[[0, 3, 2, 3, 4, 5]])
        self.assertEqual(self.preprocess_file.call_count, 1)

    def test_cache_distinguishes_preprocessing(self):
        stretched = self.decode_items(shape=(6, 12, 3)).images
        cropped = self.decode_items(shape=(6, 12, 3), preprocessing=ImagePreprocessing(fit="crop")).images
        self.assertAllEqual(np.asarray(cropped), self.images[:, 3:9])
        self.assertNotAllClose(np.asarray(stretched), self.images[:, 3:9])

    def test_evicted_images_are_decoded_again(self):
        images = self.decode_items().images
        with mock.patch.dict(os.environ, TFSSL_CACHE_GB="0"):
            image_cache.CACHE.write_values([])
            self.assertEmpty(image_cache.CACHE.read_values(images.fingerprints))
            self.assertAllEqual(np.asarray(images), self.images)

    def test_deleted_cache_is_rebuilt_while_in_use(self):
        images = self.decode_items().images
        shutil.rmtree(self.cache_directory)
        self.assertAllEqual(np.asarray(images), self.images)

    def test_file_that_changes_after_eviction_is_named(self):
        images = self.decode_items().images
        shutil.rmtree(self.cache_directory)
        shutil.copyfile(self.paths[3], self.paths[1])
        with self.assertRaisesUserError("1.png was changed"):
            np.asarray(images)

    def test_large_images_are_cached_only_when_read(self):
        images = self.decode_items(shape=(224, 224, 3)).images
        lazy_images.compute_thumbnails(images)
        self.assertEmpty(image_cache.CACHE.read_values(images.fingerprints))
        np.asarray(images[2:4])
        self.assertCountEqual(image_cache.CACHE.read_values(images.fingerprints), images.fingerprints[2:4])

    def test_uncached_decoding_writes_nothing(self):
        self.assertAllEqual(np.asarray(self.decode_items(cached=False).images), self.images)
        self.assertEmpty(list(self.cache_directory.iterdir()))

    def test_files_streams_and_arrays_give_the_same_images(self):
        expected = np.asarray(self.decode_items(shape=(8, 8, 1)).images)
        streams = [io.BytesIO(path.read_bytes()) for path in self.paths]
        for items in (streams, list(self.images), self.images):
            actual = self.decode_items(items, (8, 8, 1)).images
            self.assertAllEqual(np.asarray(actual), expected)
            self.assertAllEqual(lazy_images.compute_fingerprints(actual), lazy_images.compute_fingerprints(expected))

    def test_digests_depend_only_on_the_source(self):
        contents = [path.read_bytes() for path in self.paths]
        expected = [len(content) << 32 | zlib.crc32(content) for content in contents]
        for shape in (SHAPE, (8, 8, 1), SHAPE):
            self.assertAllEqual(self.decode_items(shape=shape).digests, expected)
            self.assertAllEqual(
                self.decode_items(self.images, shape).digests, lazy_images.compute_fingerprints(self.images)
            )

    def test_unreadable_files_are_named_and_black(self):
        self.paths[0].write_bytes(b"")
        self.paths[1].write_bytes(encode_image(make_smooth_image(), "JPEG")[:1500])
        self.paths[2].unlink()
        with self.assertLogs("tfssl") as logs:
            decoded = self.decode_items()
        self.assertRegex(" ".join(sorted(logs.output)), "0.png.*format.*1.png.*truncated.*2.png: no image")
        self.assertAllEqual(decoded.is_usable, [False] * 3 + [True] * 3)
        self.assertAllEqual(np.asarray(decoded.images), self.images * decoded.is_usable[:, None, None, None])

    def test_lost_content_is_reported_also_from_the_cache(self):
        page = make_smooth_image(12, 12)
        self.paths[1].write_bytes(encode_image(page, "TIFF", save_all=True, append_images=[page]))
        self.paths[2].write_bytes(encode_png(np.full((4, 4, 1), 5000)))
        for _ in range(2):
            with self.assertLogs("tfssl") as logs:
                self.decode_items(preprocessing=ImagePreprocessing(bit_depth=12))
            self.assertRegex(" ".join(logs.output), "1 TIFF files have several pages.*1.png.*2.png.*clipped")

    def test_array_is_computed_once(self):
        compute = mock.Mock(return_value=np.array([3, -1]))
        for _ in range(2):
            self.assertAllEqual(image_cache.get_or_compute_array(b"key", compute), [3, -1])
        compute.assert_called_once()
