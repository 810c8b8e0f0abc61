import io

import numpy as np
from absl.testing import parameterized
from PIL import Image

import tfssl
from tests import helpers
from tfssl.data import duplicates, lazy_images


def find_clusters(images):
    images = np.asarray(images)
    return duplicates.find_clusters([images], [lazy_images.compute_fingerprints(images)])[0]


def make_smooth_image(seed, size=(128, 96)):
    return Image.fromarray(helpers.make_noise(6, 8, 3, seed=seed)).resize(size, Image.Resampling.BICUBIC)


def recompress_image(image, scale=1.0, image_format="JPEG", quality=75):
    content = io.BytesIO()
    image.resize([round(scale * side) for side in image.size]).save(content, image_format, quality=quality)
    return Image.open(content)


def resize_images(images, side=32):
    return [np.asarray(image.resize((side, side), Image.Resampling.BILINEAR)) for image in images]


class DuplicatesTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters((1, "JPEG", 90), (1, "JPEG", 40), (0.5, "JPEG", 80), (0.37, "PNG", 0), (2, "WEBP", 60))
    def test_copies_are_in_the_cluster_of_their_original(self, scale, image_format, quality):
        originals = [make_smooth_image(seed) for seed in range(20)]
        copies = [recompress_image(image, scale, image_format, quality) for image in originals]
        clusters = find_clusters(resize_images(originals + copies))
        self.assertAllEqual(clusters[:20], clusters[20:])
        self.assertLen(set(clusters), 20)

    def test_stretch_of_a_reduced_scale_decode_is_tolerated(self):
        originals = [make_smooth_image(seed) for seed in range(20)]
        copies = [image.crop((0, 0, 127, 95)) for image in originals]
        clusters = find_clusters(resize_images(originals + copies))
        self.assertAllEqual(clusters[:20], clusters[20:])

    @parameterized.parameters(12, 32, 64, 224)
    def test_one_pattern_with_independent_noise_is_distinct(self, side):
        self.assertLen(set(find_clusters(helpers.make_images(12, side)[0])), 12)

    def test_flat_images_are_duplicates_only_if_equal(self):
        images = np.array([100, 101, 102, 100], np.uint8)[:, None, None, None] * np.ones((20, 20, 3), np.uint8)
        self.assertAllEqual(find_clusters(images) == find_clusters(images)[0], [True, False, False, True])

    def test_small_defect_makes_an_image_distinct(self):
        images = np.array(resize_images([make_smooth_image(0)] * 2, side=64)) // 2
        images[1, 20:22, 20:22] += 100
        self.assertLen(set(find_clusters(images)), 2)

    def test_colour_makes_an_image_distinct(self):
        images = np.array(resize_images([make_smooth_image(0)] * 2)) // 2
        images[0, ..., 0] += 39
        images[1, ..., 1] += 20
        self.assertLen(set(find_clusters(images)), 2)

    def test_oversized_cluster_keeps_exact_copies_only(self):
        images = resize_images([recompress_image(make_smooth_image(0), quality=quality) for quality in range(50, 90)])
        self.assertLen(set(find_clusters(images[: duplicates.MAX_CLUSTER_SIZE])), 1)
        self.assertLen(set(find_clusters(images + images[:1])), 40)

    def test_similar_clothes_are_distinct(self):
        images = tfssl.load_data("demo").unlabeled
        self.assertGreater(len(np.unique(find_clusters(images))), 0.999 * len(images))

    @parameterized.parameters(
        ("It's a good film.", "  its a GOOD   film"),
        ("\u201cWell\u201d \u2013 fine\u2026", '"well" - fine...'),
        ("\uff46\uff55\uff4c\uff4c width\u200b", "full-width"),
        ("Straße 5", "STRASSE\n5!"),
    )
    def test_texts_that_differ_in_case_spacing_or_punctuation_match(self, *texts):
        self.assertLen(set(duplicates.compute_text_keys(texts)), 1)

    @parameterized.parameters(("3.5 stars", "35 stars"), (":)", ":("), ("ok 👍", "ok 👎"), ("किला", "कील"))
    def test_other_texts_differ(self, *texts):
        self.assertLen(set(duplicates.compute_text_keys(texts)), 2)
