import numpy as np
import tensorflow as tf
from absl.testing import parameterized

from tests import helpers
from tfssl.augment import CropAndFlip, RandAugment, cutmix, mixup
from tfssl.augment.policies import POLICIES


class RandAugmentTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters(("uda", 3), ("fixmatch", 1), ("randaugment", 3), ("autoaugment", 1))
    def test_is_a_function_of_its_seed_and_differs_by_image(self, policy, channels):
        spec = [tf.TensorSpec([None, None, None, channels], tf.uint8), tf.TensorSpec([2], tf.int32)]
        augment = tf.function(lambda x, seed: RandAugment(policy)(x, seed), input_signature=spec)
        images = helpers.make_noise(1, 17, 24, channels).repeat(64, 0)
        first = augment(images, [1, 2]).numpy()
        self.assertEqual((first.shape, first.dtype), (images.shape, np.uint8))
        self.assertAllEqual(augment(images, [1, 2]), first)
        self.assertNotAllEqual(augment(images, [1, 3]), first)
        vectorized = RandAugment(policy)(images, [1, 2], vectorized=True).numpy()
        self.assertGreaterEqual(np.mean(np.abs(vectorized.astype(int) - first) <= 1), 0.99)
        self.assertGreater(len(np.unique(first, axis=0)), 40)
        self.assertNotIn("PyFunc", str(augment.get_concrete_function().graph.as_graph_def()))

    def test_vectorized_operation_has_one_gather_one_lookup_and_no_float64(self):
        def augment_batch(images, random_values):
            return RandAugment(operations=1)._augment_batch(images, random_values, vectorized=True)

        specs = tf.TensorSpec([4, 8, 8, 3], tf.uint8), tf.TensorSpec([4, 2, 6])
        operations = tf.function(augment_batch, autograph=False).get_concrete_function(*specs).graph.get_operations()
        self.assertEqual([operation.type for operation in operations].count("GatherV2"), 2)
        self.assertNotIn(tf.float64, {output.dtype for operation in operations for output in operation.outputs})

    def test_uda_levels_give_the_papers_values(self):
        levels = tf.range(1, 10, dtype=tf.float64)
        ranges = POLICIES["uda"].ranges
        self.assertLen(ranges, 15)
        self.assertAllEqual(ranges["posterize"](levels), [4, 4, 3, 3, 2, 2, 2, 1, 1])
        self.assertAllEqual(ranges["solarize"](levels), [231, 205, 180, 154, 128, 103, 77, 52, 26])
        self.assertAllClose(ranges["color"](levels)[::4], [0.28, 1, 1.72])
        self.assertAllClose(32 * ranges["translate_x"](levels), levels)

    def test_uda_applies_half_of_its_operations_and_fills_holes_with_the_mean(self):
        images = helpers.make_noise(1, 16, 16, 3).repeat(600, 0) // 2 + 20
        result = RandAugment("uda", operations=1, cutout=0, fill=(1, 2, 3))(images, [0, 1]).numpy()
        self.assertBetween((result == images).all((1, 2, 3)).mean(), 0.46, 0.6)
        self.assertBetween((result == (1, 2, 3)).all(-1).any((1, 2)).mean(), 0.13, 0.24)  # half of 6 in 15
        self.assertFalse((result == (125, 122, 113)).all(-1).any())

    def test_tiny_and_empty_batches(self):
        for shape in ((1, 2, 1, 3), (0, 4, 4, 3)):
            self.assertEqual(RandAugment()(helpers.make_noise(*shape), [1, 2]).shape, shape)

    def test_rejects_floats(self):
        with self.assertRaisesRegex(ValueError, "uint8"):
            RandAugment()(tf.zeros([1, 8, 8, 3]), [0, 0])


class WeakTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters(("reflect", "reflect"), ("zero", "constant"))
    def test_gives_every_padded_crop_and_its_mirror(self, padding, mode):
        image = helpers.make_noise(8, 8, 1)
        padded = np.pad(image, [(1, 1), (1, 1), (0, 0)], mode)
        crops = [padded[y : y + 8, x : x + 8][:, ::flip] for y in range(3) for x in range(3) for flip in (1, -1)]
        outputs = CropAndFlip(padding=padding)(tf.constant(image[None].repeat(300, 0)), [0, 0]).numpy()
        self.assertEqual({crop.tobytes() for crop in outputs}, {crop.tobytes() for crop in crops})

    def test_resized_crop_stays_inside_the_image(self):
        images = tf.fill([50, 9, 9, 3], np.uint8(200))
        self.assertAllEqual(CropAndFlip(min_area=0.08)(images, [0, 0]), images)


class MixingTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters((mixup,), (cutmix,))
    def test_targets_have_the_fraction_that_the_pixels_have(self, mix):
        labels = np.arange(40) % 2
        images = tf.constant(np.broadcast_to(np.uint8(255 * labels).reshape(-1, 1, 1, 1), (40, 16, 16, 1)))
        mixed, targets = mix(images, tf.one_hot(labels, 2), [0, 0])
        self.assertAllClose(np.mean(mixed, (1, 2, 3)) / 255, targets[:, 1], atol=0.003)
        self.assertGreater(len(np.unique(targets)), 10)
