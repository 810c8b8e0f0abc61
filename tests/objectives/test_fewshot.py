import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tfssl
from tests import helpers
from tests.helpers import as_float32
from tfssl.augment import color, siamese
from tfssl.backbones import adapter
from tfssl.objectives import fusion, losses
from tfssl.objectives.prototype import compute_episode_loss


class FewShotLossesTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters(("cosine", 0.126928, 1), ("euclidean", 3.529750, 0))
    def test_prototype_loss(self, head, loss, accuracy):
        view = {"classes": tf.one_hot([0, 0, 1, 1, 0], 2), "is_support": tf.constant([1.0, 1, 1, 1, 0])}
        embeddings = tf.constant([[2, 0], [4, 0], [0, 1], [0, 1], [1, 0.75]])
        self.assertAllClose(compute_episode_loss(embeddings, view, head), (loss, accuracy), atol=1e-5)

    def test_the_support_is_averaged_before_it_is_normalised(self):
        view = {"classes": tf.one_hot([0, 0, 1, 0], 2), "is_support": tf.constant([1.0, 1, 1, 0])}
        loss, _ = compute_episode_loss(tf.constant([[4.0, 0], [0, 3], [1, 0], [1, 0]]), view, "cosine")
        self.assertAllClose(loss, np.log1p(np.exp(10 - 8)))

    def test_stage_two(self):
        p, z = tf.Variable([[1.0, 0], [0, 2]]), tf.Variable([[3.0, 4], [3, 4]])
        with tf.GradientTape() as tape:
            loss = losses.negative_cosine_similarity(p, z)
        self.assertAllClose(loss, -0.7)
        self.assertIsNone(tape.gradient(loss, z))
        self.assertAllClose(
            losses.negative_cosine_similarity(as_float32([[1, 2, 2]]), as_float32([[2, 1, 2]])), -0.888889
        )

    @parameterized.parameters(
        ("elementwise", [1.857143, 4.142857, 4.142857]), ("matrix", [5.531801, 9.844881, 8.232873])
    )
    def test_graph_and_propagation(self, power, expected):
        graph = fusion.build_similarity_graph(as_float32([[1, 0], [3, 4], [0, 2]]))
        self.assertAllClose(graph, [[0, 0.654654, 0], [0.654654, 0, 0.755929], [0, 0.755929, 0]])
        self.assertAllClose(
            fusion.propagate_features(as_float32([[1], [2], [3]]), graph, 1.0, 2, power)[:, 0], expected
        )

    def test_isolated_and_opposed_nodes_give_no_nan(self):
        graph = fusion.build_similarity_graph(as_float32([[1, 0], [2, 0], [0, 0], [-1, 0]]))
        self.assertAllClose(graph, [[0, 1, 0, 0], [1, 0, 0, 0], [0] * 4, [0] * 4])


class SiameseViewTest(helpers.TestCase):
    def test_blur_agrees_with_scipy(self):
        from scipy import ndimage

        images, sigmas = helpers.make_noise(2, 9, 11, 3), [0.5, 2]
        for image, sigma, output in zip(
            images, sigmas, siamese.apply_gaussian_blur(tf.constant(images), as_float32(sigmas)), strict=True
        ):
            expected = ndimage.gaussian_filter(as_float32(image), sigma, mode="mirror", radius=2, axes=(0, 1))
            self.assertAllClose(output, expected, atol=0.51)

    def test_hue_shift_of_one_third_maps_red_to_green(self):
        self.assertAllEqual(color.adjust_hue(np.uint8([[[[200, 0, 0]]]]), [1 / 3]), [[[[0, 200, 0]]]])

    def test_each_image_has_its_own_random_parameters(self):
        views = siamese.SiameseView()(tf.constant(helpers.make_noise(1, 8, 8, 3).repeat(200, 0)), [1, 2]).numpy()
        self.assertLen(np.unique(views, axis=0), 200)
        self.assertBetween(np.mean([np.ptp(view, axis=-1).max() == 0 for view in views]), 0.1, 0.3)


class EpisodicModelTest(helpers.TestCase):
    def test_conv4(self):
        backbone = tfssl.backbones.conv4((84, 84, 3))
        self.assertEqual(sum(np.prod(w.shape) for w in backbone.trainable_weights), 113_088)
        self.assertEqual(backbone.output_shape, (None, 1600))

    def test_each_replica_gets_a_whole_episode(self):
        data, strategy = helpers.make_data(), helpers.get_mirrored_strategy()
        with strategy.scope():
            model = helpers.make_model([tfssl.Prototype()])
        episodes = model.episodes(data, augment=None, way=2, shot=1, query=2)
        view = next(iter(strategy.experimental_distribute_dataset(episodes)))["episode"]
        for inputs, classes, is_support in zip(
            *(view[n].values for n in ("inputs", "classes", "is_support")), strict=True
        ):
            self.assertAllEqual(np.argmax(classes, -1), [0, 0, 0, 1, 1, 1])
            self.assertAllEqual(is_support, [1, 0, 0, 1, 0, 0])
            true_classes = np.mean(inputs, (1, 2)).argmax(-1)
            self.assertAllEqual(true_classes, true_classes[[0, 3]].repeat(3))
        history = model.fit(episodes, epochs=2, steps_per_epoch=10, verbose=0).history
        self.assertGreater(history["episode_accuracy"][-1], 0.9)

    def test_teachers_stay_frozen_and_survive_saving(self):
        teacher, data = adapter.adapt(helpers.make_backbone(batch_norm=True)), helpers.make_data()
        model = helpers.make_model([tfssl.Fusion(), tfssl.Prototype(projection=5)], teachers=[teacher, teacher])
        model.fit(model.episodes(data), steps_per_epoch=3, verbose=0)
        self.assertNotEqual(model.objectives[1].alpha.numpy(), 1)
        model.save(path := self.create_temp_directory() / "model.keras")
        loaded = keras.saving.load_model(path)
        self.assertAllClose(loaded.teachers[1].get_weights(), teacher.get_weights())
        self.assertEqual(model.predict(data.val.inputs, verbose=0).shape, (15, 5))
        self.assertAllClose(loaded.predict(data.val.inputs, verbose=0), model.predict(data.val.inputs, verbose=0))

    def test_simsiam_joins_other_objectives(self):
        model = helpers.make_model([tfssl.Supervised(), tfssl.SimSiam(units=8)], batch_norm=True)
        history = model.fit(model.batches(helpers.make_data(), 8), epochs=2, steps_per_epoch=15, verbose=0).history
        self.assertBetween(history["loss/simsiam"][1], -1, history["loss/simsiam"][0])

    def test_unmet_requirements_are_rejected(self):
        with self.assertRaisesUserError("model.episodes"):
            helpers.make_model([tfssl.Prototype()]).batches(helpers.make_data())
        with self.assertRaisesUserError("Condition needs one teacher"):
            helpers.make_model([tfssl.Condition()])
