"""Worked examples, computed by hand or in NumPy."""

from unittest import mock

import numpy as np
import tensorflow as tf
from absl.testing import parameterized
from scipy import special

import tfssl
from tests import helpers
from tests.helpers import as_float32, make_logits_step
from tfssl.augment import rotation
from tfssl.objectives import losses
from tfssl.objectives.base import BuildContext, NetworkOutputs
from tfssl.objectives.pgd import Attack

CLEAN, AUGMENTED = as_float32([[3, 0, 0], [1, 0, 0]]), as_float32([[1, 0, 0], [0, 1, 0]])


def attach_with_identity_head(objective, classes=3):
    with mock.patch.object(BuildContext, "add_head", lambda self, units, name: lambda features: features[:, -units:]):
        return helpers.attach_objective(objective, classes)


class UdaTest(helpers.TestCase, parameterized.TestCase):
    def test_loss_and_gradient(self):
        clean = tf.Variable(CLEAN)
        augmented = tf.Variable(AUGMENTED)
        with tf.GradientTape() as tape:
            views = {"clean": {"inputs": 1 * clean}, "augmented": {"inputs": 1 * augmented}}
            loss = make_logits_step([tfssl.UDA(single_pass=True)], views).forward()["loss"]
        clean_gradient, augmented_gradient = tape.gradient(loss, [clean, augmented], unconnected_gradients="zero")
        self.assertAllClose(loss, 0.271579)
        self.assertAllEqual(clean_gradient, np.zeros((2, 3)))
        self.assertAllClose(augmented_gradient, [[-0.211389, 0.105695, 0.105695], [0, 0, 0]])

    @parameterized.parameters(False, True)
    def test_objective_gives_that_loss_with_or_without_skipping_examples(self, single_pass):
        views = {"clean": {"inputs": CLEAN.repeat(12, 0)}, "augmented": {"inputs": AUGMENTED.repeat(12, 0)}}
        step = make_logits_step([tfssl.UDA(single_pass=single_pass)], views)
        logs = step.forward()
        self.assertAllClose([logs["loss"], logs["mask_rate"]], [0.271579, 0.5])
        self.assertAllEqual(logs["pseudo_label_counts"], [12, 0, 0])
        self.assertEqual(sum(len(view["inputs"]) for view in step.views.values()), 48 if single_pass else 16)

    def test_alignment_evens_out_imbalanced_pseudo_labels(self):
        uda, clean = (
            attach_with_identity_head(tfssl.UDA(threshold=0, align=True), classes=2),
            as_float32([[m, 0] for m in (0.2, 0.4, 3, 4)]),
        )
        views = {"clean": {"inputs": clean}, "augmented": {"inputs": clean}}
        counts = [make_logits_step([uda], views).forward()["pseudo_label_counts"] for _ in range(40)]
        self.assertAllEqual([counts[0], counts[-1]], [[4, 0], [2, 2]])

    def test_entropy_term_is_not_scaled_by_the_weight(self):
        views = {"clean": {"inputs": CLEAN}, "augmented": {"inputs": AUGMENTED}}
        logs = make_logits_step([tfssl.UDA(entropy_weight=1, weight=2)], views).forward()
        self.assertAllClose([logs["loss/entropy"], logs["loss/consistency"]], [0.670961, 0.543158])


class SupervisedTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters(
        ("linear", [0.1, 0.55, 1]), ("exp", [0.106064, 0.173876, 1]), ("log", [0.1, 0.926124, 0.993936])
    )
    def test_tsa_thresholds(self, schedule, expected):
        self.assertAllClose(losses.compute_tsa_threshold(schedule, tf.constant([0, 0.5, 1]), 10), expected)

    @parameterized.parameters((2 / 3, 1.060132), (0.0, 0))
    def test_tsa_averages_over_the_examples_left(self, progress, expected):
        logits = np.log(as_float32([[p] + [(1 - p) / 9] * 9 for p in (0.9, 0.6, 0.2)]))
        views = {"labeled": {"inputs": logits, "targets": tf.one_hot([0, 0, 0], 10)}}
        self.assertAllClose(
            make_logits_step([tfssl.Supervised(tsa="linear")], views, progress).forward()["loss"], expected
        )

    @parameterized.parameters((0.8, 2.710837), (0.79, (2 * 0.201413 + 3.048587) / 3))
    def test_ldam_with_deferred_weights(self, progress, expected):
        objective = attach_with_identity_head(tfssl.Supervised(ldam=True, drw=0.8), classes=2)
        objective.class_counts.assign([1600, 100])
        cosines = as_float32([[0.5, 0.2], [0.5, 0.2], [0.1, 0.5]])
        views = {"labeled": {"inputs": 30 * cosines, "targets": tf.one_hot([0, 0, 1], 2)}}
        self.assertAllClose(make_logits_step([objective], views, progress).forward()["loss"], expected, atol=1e-5)
        self.assertAllClose(losses.compute_drw_weights([1600.0, 100.0]), [0.126106, 1.873894])

    def test_ldam_makes_both_heads_cosines(self):
        model = helpers.make_model([tfssl.Supervised(ldam=True), tfssl.LoRot()])
        for head, scale in ((model.head, 30), (model.objectives[1].head, 1)):
            self.assertAllClose(np.diag(head(5 * head.kernel.numpy().T)), [scale] * head.units, atol=1e-4)


class PretextTest(helpers.TestCase, parameterized.TestCase):
    def test_rotation_loss(self):
        views = {"rotated": {"inputs": as_float32([[2, 0, 0, 0]] * 4), "rotation_labels": np.arange(4)}}
        logs = make_logits_step([attach_with_identity_head(tfssl.Rotation())], views).forward()
        self.assertAllClose([logs["loss/rotation"], logs["rotation_accuracy"]], [1.840753, 0.25])

    @parameterized.parameters((0.1, 0.313912), (0.5, 0.611379))
    def test_lorot_loss(self, weight, expected):
        view = {
            "inputs": as_float32([[2, 0, 0, 0, 1, 0, 0]]),
            "targets": as_float32([[1, 0, 0]]),
            "lorot_labels": np.array([1]),
        }
        step = make_logits_step(
            [tfssl.Supervised(), attach_with_identity_head(tfssl.LoRot(variant="i", weight=weight))], {"labeled": view}
        )
        step.network = lambda x: NetworkOutputs(x, x[:, :3])
        self.assertAllClose(step.forward()["loss"], expected)

    def test_lorot_comes_last_however_the_objectives_are_listed(self):
        def get_first_view(objectives):
            return next(iter(helpers.make_model(objectives).batches(helpers.make_data(), 16)))["labeled"]

        before = get_first_view([tfssl.Supervised(), tfssl.Mix(kind="cutmix")])
        after = get_first_view([tfssl.LoRot(), tfssl.Mix(kind="cutmix"), tfssl.Supervised()])
        labels = after["lorot_labels"]
        expected = rotation.rotate_patches(before["inputs"], labels // 8 * 6, labels // 4 % 2 * 6, 6, labels % 4)
        self.assertAllEqual(after["inputs"], expected)
        self.assertAllEqual(after["targets"], before["targets"])

    @parameterized.parameters(("labeled", ["labeled"]), ("labeled_copy", ["labeled", "rotated"]))
    def test_whole_image_baselines(self, images, names):
        plain = next(iter(helpers.make_model().batches(helpers.make_data(), 8)))["labeled"]["inputs"]
        model = helpers.make_model([tfssl.Supervised(), tfssl.Rotation(images=images, all_angles=False)])
        views = next(iter(model.batches(helpers.make_data(), 8)))
        self.assertEqual(list(views), names)
        rotated = views[names[-1]]
        self.assertAllEqual(
            rotated["inputs"], [np.rot90(x, k) for x, k in zip(plain, rotated["rotation_labels"], strict=True)]
        )

    def test_an_edit_needs_the_labeled_view(self):
        with self.assertRaisesUserError("Add Supervised"):
            helpers.make_model([tfssl.LoRot()])


class ContrastiveAndAttackTest(helpers.TestCase):
    def test_contrastive_loss_against_a_loop(self):
        z, labels = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32), np.arange(6) % 2
        unit, expected = z / np.linalg.norm(z, axis=1, keepdims=True), []
        for i in range(6):
            log_p = special.log_softmax(np.delete(unit @ unit[i], i) / 0.1)
            expected.append(-log_p[np.delete(labels, i) == labels[i]].mean())
        self.assertAllClose(losses.supervised_contrastive(z, tf.one_hot(labels, 2)), np.mean(expected), atol=1e-5)

    def test_attack_reaches_the_corner_of_the_ball_inside_the_pixel_range(self):
        attacked = Attack()(lambda x: tf.reduce_sum(x * [1, -1, 1, -1]), np.uint8([[100, 100, 250, 3]]), [0, 0])
        self.assertAllClose(attacked, [[108, 92, 255, 0]])

    def test_the_attack_leaves_batch_norm_statistics_alone(self):
        means = []
        for attack in ([], [tfssl.PGD(epsilon=0, steps=3)]):
            model = helpers.make_model([tfssl.Supervised(), *attack], batch_norm=True)
            model.fit(model.batches(helpers.make_data(), 8), steps_per_epoch=1, verbose=0)
            means.append(model.backbone.non_trainable_weights[0].numpy())
        self.assertAllClose(*means)
