"""How a step combines objectives, skips masked examples and collects statistics."""

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tfssl
from tests import helpers
from tfssl.objectives.base import NetworkOutputs, RawBatch, Step, build_views


class ConstantLoss(tfssl.Objective):
    def attach(self, parts):
        parts.add_head(2, "class_logits")

    def make_views(self, views, draw):
        views["constant"] = {"inputs": draw.unlabeled}

    def score(self, step):
        return {"loss/consistency": tf.constant(1.5)}


def make_views(clean_logits):
    augmented_logits = helpers.as_float32(np.random.default_rng(0).normal(size=clean_logits.shape))
    return {"clean": {"inputs": clean_logits}, "augmented": {"inputs": tf.constant(augmented_logits)}}


class StepTest(helpers.TestCase, parameterized.TestCase):
    def test_losses_of_one_name_are_summed(self):
        logs = helpers.make_logits_step([ConstantLoss(), ConstantLoss()], {}).forward()
        self.assertAllClose([logs["loss"], logs["loss/consistency"]], [3, 3])

    def test_duplicate_head_name_is_rejected(self):
        with self.assertRaisesUserError("head named 'class_logits'"):
            helpers.make_model([ConstantLoss()])

    def test_duplicate_view_name_is_rejected(self):
        with self.assertRaisesUserError("view named 'constant'"):
            build_views([ConstantLoss(), ConstantLoss()], RawBatch(None, None, tf.zeros([1]), None, None))

    def test_static_buckets_give_the_loss_and_gradient_of_the_whole_batch(self):
        scale = tf.Variable(1.0)

        def compute_gradient(step):
            with tf.GradientTape() as tape:
                loss = step.forward()["loss"]
            return loss, tape.gradient(loss, scale), tf.shape(step.views["augmented"]["inputs"])[0]

        def run_step(clean_logits, skips_examples):
            views = make_views(clean_logits)
            step = Step([tfssl.UDA()], lambda x: NetworkOutputs(x, scale * x), views, 0.0, [0, 0], static_shapes=True)
            step.prepare()
            return step.call_with_unmasked_examples(compute_gradient) if skips_examples else compute_gradient(step)

        compiled_step = tf.function(run_step, jit_compile=True, autograph=False)
        for confident_count, expected_size in ((0, 32), (32, 32), (33, 48), (49, 64)):
            is_confident = np.random.default_rng(0).permutation(64) < confident_count
            clean_logits = tf.constant(helpers.as_float32(np.where(is_confident[:, None], [5, 0, 0], 0)))
            *results, size = compiled_step(clean_logits, True)
            self.assertAllClose(results, run_step(clean_logits, False)[:2], atol=1e-5)
            self.assertEqual(size, expected_size)

    def test_collecting_statistics_changes_no_variable(self):
        objective = helpers.attach_objective(tfssl.FreeMatch(decay=0.5), 2)
        views = make_views(tf.math.log([[0.9, 0.1], [0.3, 0.7]]))
        statistics = Step([objective], lambda x: NetworkOutputs(x, x), views, 0.0, [0, 0]).collect_replica_statistics()
        self.assertAllClose(statistics["mean_confidence"], 0.8)
        self.assertAllClose(objective.mean_confidence.numpy(), 0.5)
