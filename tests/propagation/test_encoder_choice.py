from unittest import mock

import numpy as np
import tensorflow as tf

from tests.propagation.clusters import make_clusters
from tfssl.propagation import choose_encoder, evidence


class ChooseEncoderTest(tf.test.TestCase):
    def test_informative_encoder_replaces_the_default(self):
        embeddings, labels, _ = make_clusters([8, 8, 8], noise=1)
        noise = np.random.default_rng(0).normal(size=(24, 100))
        self.assertEqual(choose_encoder({"default": noise, "informative": embeddings}, labels), "informative")

    def test_default_wins_against_a_similar_encoder(self):
        embeddings, labels, _ = make_clusters([8, 8, 8])
        similar = embeddings + 0.01 * labels[:, None]
        self.assertEqual(choose_encoder({"default": embeddings, "similar": similar}, labels), "default")

    def test_evidence_without_a_lower_held_out_loss_is_not_enough(self):
        embeddings, labels, _ = make_clusters([8, 8, 8])
        noise = np.random.default_rng(0).normal(size=(24, 4))
        with mock.patch.object(evidence, "compute_log_evidence", side_effect=[0, 100]):
            self.assertEqual(choose_encoder({"default": embeddings, "noise": noise}, labels), "default")
