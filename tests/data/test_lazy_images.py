from unittest import mock

import numpy as np
from PIL import Image

import tfssl
from tests import helpers
from tfssl.data import lazy_images


def make_lazy_array(images):
    with mock.patch.object(lazy_images, "IN_MEMORY_BYTES", 0):
        return lazy_images.collect_images(np.array_split(images, 3), images.shape)


class LazyImageArrayTest(helpers.TestCase):
    def test_indexing_a_concatenation_matches_numpy(self):
        expected = helpers.make_noise(20, 5, 7, 3)
        parts = [make_lazy_array(expected[:9])[::-1][::-1], expected[9:12], make_lazy_array(expected[10:])[2:]]
        images = lazy_images.concatenate_inputs(parts)
        generator = np.random.default_rng(0)
        selections = (3, -1, slice(2, None, 3), slice(0), generator.integers(0, 20, 30), generator.random(20) < 0.5)
        for selection in selections:
            self.assertAllEqual(np.asarray(images[selection]), expected[selection])
        self.assertAllEqual(lazy_images.compute_fingerprints(images), lazy_images.compute_fingerprints(expected))
        self.assertAllEqual(lazy_images.compute_thumbnails(images), lazy_images.compute_thumbnails(expected))

    def test_thumbnails_match_pillow(self):
        images = helpers.make_noise(3, 64, 32, 3)
        expected = [np.asarray(Image.fromarray(image).resize((16, 16), Image.Resampling.BOX)) for image in images]
        self.assertAllClose(lazy_images.compute_thumbnails(images).astype(int), expected, atol=1)

    def test_thumbnails_of_any_size_keep_the_mean(self):
        for side in (5, 28, 97):
            images = helpers.make_noise(1, side, side + 2, 1)
            self.assertNear(lazy_images.compute_thumbnails(images).mean(), images.mean(), 0.1)

    def test_test_set_round_trip(self):
        images, labels = helpers.make_images()
        path = self.create_temp_directory() / "test.npz"
        lazy_images.save_test_set(path, make_lazy_array(images), labels)
        for limit, expected_type in ((0, lazy_images.LazyImageArray), (10**6, np.ndarray)):
            with mock.patch.object(lazy_images, "IN_MEMORY_BYTES", limit):
                loaded_images, loaded_labels = lazy_images.load_test_set(path)
            self.assertIsInstance(loaded_images, expected_type)
            self.assertAllEqual(np.asarray(loaded_images), images)
            self.assertAllEqual(loaded_labels, labels)

    def test_lazy_images_train_like_arrays(self):
        root = helpers.write_image_directory(self.create_temp_directory())
        results = []
        for limit in (0, lazy_images.IN_MEMORY_BYTES):
            with mock.patch.object(lazy_images, "IN_MEMORY_BYTES", limit):
                data = tfssl.load_data(root, unlabeled=helpers.make_images(seed=1)[0])
                self.assertEqual(isinstance(data.unlabeled, lazy_images.LazyImageArray), limit == 0)
                model = helpers.make_model([tfssl.Supervised(), tfssl.Rotation()])
                model.class_names = data.class_names
                model.fit(model.batches(data, 8), steps_per_epoch=3, validation_data=data.test, verbose=0)
                results.append([model.predict(data.test.inputs, verbose=0), model.evaluate(data.test, verbose=0)])
        self.assertAllClose(*results)
