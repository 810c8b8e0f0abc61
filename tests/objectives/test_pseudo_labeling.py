"""The methods that UDA is compared with."""

import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized
from scipy import special

import tfssl
from tests import helpers
from tests.helpers import as_float32
from tfssl.objectives import SoftMatch, mixmatch
from tfssl.objectives.base import NetworkOutputs, Step


def compute_logs(objective, clean, augmented):
    views = {"clean": {"inputs": as_float32(clean)}, "augmented": {"inputs": as_float32(augmented)}}
    return helpers.make_logits_step([helpers.attach_objective(objective, len(clean[0]))], views).forward()


class PseudoLabelingTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters((0.95, 0), (0.9, 0.275722))
    def test_fixmatch(self, threshold, loss):
        logs = compute_logs(tfssl.FixMatch(threshold=threshold), [[3, 0, 0], [1, 0, 0]], [[1, 0, 0], [0, 1, 0]])
        self.assertAllClose(logs["loss"], loss)

    def test_freematch(self):
        objective, augmented = tfssl.FreeMatch(decay=0.9, fairness_weight=1), np.array([[0.8, 0.2], [0.4, 0.6]])
        logs = compute_logs(objective, np.log([[0.9, 0.1], [0.3, 0.7]]), np.log(augmented))
        self.assertAllClose(objective.compute_thresholds(), [0.53, 0.509216])
        self.assertAllClose(logs["loss/consistency"], -np.log([0.8, 0.6]).mean())
        self.assertAllClose(logs["loss/fairness"], np.dot([0.51, 0.49], np.log([0.6, 0.4])))

    def test_freematch_with_nothing_kept(self):
        objective = helpers.attach_objective(tfssl.FreeMatch(), 2)
        objective.mean_confidence.assign(1)
        views = {name: {"inputs": as_float32([[0, 1]])} for name in ("clean", "augmented")}
        self.assertEqual(helpers.make_logits_step([objective], views).forward()["loss"], 0)

    @parameterized.parameters(False, True)
    def test_softmatch_matches_numpy(self, uniform_alignment):
        objective = helpers.attach_objective(SoftMatch(decay=0.3, uniform_alignment=uniform_alignment), 3)
        mean = 1 / 3
        variance = 1
        mean_probabilities = np.full(3, 1 / 3)
        for clean, augmented in as_float32(np.random.default_rng(0).normal([1, 0, 0], 2, (5, 2, 20, 3))):
            probabilities = special.softmax(clean, -1)
            aligned = probabilities / mean_probabilities if uniform_alignment else probabilities
            confidences = aligned.max(-1) / aligned.sum(-1)
            mean_probabilities = 0.3 * mean_probabilities + 0.7 * probabilities.mean(0)
            mean = 0.3 * mean + 0.7 * confidences.mean()
            variance = 0.3 * variance + 0.7 * confidences.var(ddof=1)
            weights = np.exp(-2 * np.minimum(confidences - mean, 0) ** 2 / variance)
            cross_entropies = -special.log_softmax(augmented, -1)[np.arange(20), clean.argmax(-1)]
            views = {"clean": {"inputs": clean}, "augmented": {"inputs": augmented}}
            loss = helpers.make_logits_step([objective], views).forward()["loss"]
            self.assertAllClose(loss, np.mean(weights * cross_entropies), rtol=1e-4)

    def test_mixmatch(self):
        self.assertAllClose(mixmatch.sharpen_probabilities(as_float32([0.6, 0.4]), 0.5), [0.692308, 0.307692])
        # An image is its own logits, and mixing must treat images and targets alike.
        logits = np.log(as_float32([[0.7, 0.3], [0.5, 0.5], [0.9, 0.1]])).reshape(3, 1, 1, 1, 2)
        names = ("first_guessed", "second_guessed", "labeled")
        views = {n: {"inputs": x, "partner_weights": as_float32([0])} for n, x in zip(names, logits, strict=True)}
        views["labeled"]["targets"], objective = as_float32([[1, 0]]), tfssl.MixMatch()
        step = Step([objective], lambda x: NetworkOutputs(x, x[:, 0, 0]), views, tf.constant(0.2), [0, 0])
        objective.prepare(step)
        self.assertAllClose(step.forward()["loss"], 50 * np.mean((np.array([0.7, 0.5]) - 0.692308) ** 2), atol=1e-4)

    def test_vat_finds_a_linear_models_worst_direction(self):
        direction, seen = as_float32(helpers.make_noise(32, 32, 3)) / 1e6, []

        def run_network(images):
            seen.append(images)
            margin = tf.reduce_sum(images * direction, [1, 2, 3])
            return NetworkOutputs(margin, tf.stack([margin, 0 * margin], 1))

        objective, views = tfssl.VAT(weight=1, entropy_weight=0), {"attacked": {"inputs": tf.zeros([1, 32, 32, 3])}}
        loss = Step([objective], run_network, views, tf.constant(0.2), [0, 0]).forward()["loss"]
        self.assertAllClose(np.abs(seen[-1][0]), 6 * 127.5 * direction / np.linalg.norm(direction), rtol=1e-3)
        self.assertAllClose(loss, 0.5 * np.log(np.cosh(6 * 127.5 * np.linalg.norm(direction) / 2)), rtol=1e-3)

    @parameterized.parameters(tfssl.FixMatch, tfssl.FreeMatch, tfssl.MixMatch, tfssl.VAT)
    def test_learns_on_two_replicas(self, objective_class):
        with helpers.get_mirrored_strategy().scope():
            model = helpers.make_model(
                [tfssl.Supervised(), objective_class(weight=1)], True, keras.optimizers.Adam(0.03)
            )
        model.fit(model.batches(data := helpers.make_data(), 16), steps_per_epoch=30, verbose=0)
        self.assertGreater(model.evaluate(data.test, verbose=0)[1], 0.9)

    def test_conflicts(self):
        with self.assertRaisesUserError("UDA and FixMatch cannot train together"):
            helpers.make_model([tfssl.UDA(), tfssl.FixMatch()])
