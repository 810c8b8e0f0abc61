"""Runs that fit a head on a frozen encoder."""

import time
from unittest import mock

import keras
import numpy as np

import tfssl
from tests import helpers
from tfssl.embeddings import Encoder
from tfssl.embeddings.batching import BatchEmbedder
from tfssl.engine import head_fitting
from tfssl.propagation import fit_baseline_head
from tfssl.storage.run import TrainingRun


def count_embedded_examples(counts):
    """Patches the encoder to append the size of each request that misses the store to `counts`."""
    iter_embeddings = BatchEmbedder.iter_embeddings

    def count_and_embed(embedder, inputs, indices):
        counts.append(len(indices))
        return iter_embeddings(embedder, inputs, indices)

    return mock.patch.object(BatchEmbedder, "iter_embeddings", count_and_embed)


class FrozenRunTest(helpers.TestCase):
    def setUp(self):
        super().setUp()
        self.root = self.create_temp_directory()
        self.enterContext(mock.patch.dict("os.environ", TFSSL_CACHE=str(self.root / "cache")))
        self.backbone = self.root / "encoder.keras"
        self.make_pretrained_backbone().save(self.backbone)
        self.images, self.labels = helpers.make_images(60)
        self.pool = helpers.make_images(90, seed=1)[0]

    def make_pretrained_backbone(self):
        """Returns a tiny network with the input marker and the normalised output of a pretrained encoder."""
        images = keras.Input((12, 12, 3))
        x = helpers.make_backbone()(keras.layers.Rescaling(1, name="published_input")(images))
        x = keras.layers.UnitNormalization()(keras.layers.GlobalAveragePooling2D()(x))
        return keras.Model(images, keras.layers.Rescaling(8)(x))

    def train(self, output="run", label_count=60, **settings):
        data = self.images[:label_count], self.labels[:label_count]
        settings = {"unlabeled": self.pool, "backbone": self.backbone, "progress": False, **settings}
        return tfssl.train(data=data, output=self.root / output, **settings)

    def test_default_cross_validates_and_fits_on_all_labels(self):
        result = self.train()
        self.assertEqual((result["method"], result["steps"]), ("feature_propagation", 0))
        self.assertEqual((result["counts"]["labeled"], result["counts"]["test"]), (60, 0))
        self.assertEqual(result["metrics"]["cross_validation"], {"folds": 5, "examples": 60})
        self.assertEqual((result["metrics"]["accuracy"], result["calibration"]["on"]), (1, "held-out"))
        self.assertEqual(tfssl.evaluate(result["output"])["accuracy"], 1)
        predictions = tfssl.predict(TrainingRun(result["output"]).saved_model_path, self.pool[:3])
        self.assertEqual([prediction["label"] for prediction in predictions], ["0", "1", "2"])
        self.assertEqual(self.train(), result)
        self.assertIn("Recall", tfssl.runs.report(result["output"]).read_text())

    def test_each_example_is_embedded_once_across_commands(self):
        counts = []
        self.enterContext(count_embedded_examples(counts))
        test_set = helpers.make_images(30, seed=2)
        run = self.train(label_count=30, test=test_set)["output"]
        self.assertEqual(sum(counts), 30 + 90 + 30)
        self.assertEqual(tfssl.evaluate(run)["accuracy"], 1)
        tfssl.suggest(run, self.pool, 3)
        settings = {"unlabeled": self.pool, "test": test_set, "backbone": self.backbone, "progress": False}
        comparison = tfssl.compare((self.images, self.labels), output=self.root / "comparison", **settings)
        self.assertEqual(sum(counts), 60 + 90 + 30)
        self.assertEqual(comparison["baselines"], {"logistic_regression": 1})
        self.assertEqual(list(comparison["methods"]), ["feature_propagation"])
        self.assertTrue(TrainingRun(self.root / "comparison" / comparison["ship"]["run"]).is_finished)

    def test_pool_is_cut_at_the_deadline_and_the_result_says_so(self):
        result = self.train(minutes=0.01)
        self.assertEqual((result["counts"]["unlabeled"], result["counts"]["unlabeled_used"]), (90, 0))
        self.assertEqual(TrainingRun(result["output"]).config.max_unlabeled, 0)
        self.assertIn("Only 0 of 90", result["notes"][0])

    def test_whole_pool_is_embedded_before_a_distant_deadline(self):
        encoder = Encoder.from_backbone(self.make_pretrained_backbone())
        data = tfssl.load_data((self.images, self.labels), helpers.make_images(600, seed=3)[0])
        self.assertEqual(head_fitting.embed_until(time.monotonic() + 1000, encoder, data, progress=False), 600)
        self.assertEqual(encoder.count_missing(data.unlabeled), 0)

    def test_fine_tuning_without_a_gain_keeps_the_frozen_encoder(self):
        result = self.train(method="feature_propagation", fine_tune=True, steps=4, objectives={"uda": False})
        self.assertEqual((result["steps"], result["metrics"]["val_accuracy_frozen"]), (4, 1))
        self.assertIn("stays frozen", result["notes"][0])
        kernel = TrainingRun(result["output"]).load_classifier().get_weights()[0]
        self.assertAllEqual(kernel, self.make_pretrained_backbone().get_weights()[0])

    def test_head_on_an_unnormalised_backbone_matches_numpy(self):
        backbone = tfssl.backbones.adapt(helpers.make_backbone())
        embeddings = backbone(self.images).numpy()
        head = fit_baseline_head(embeddings, self.labels, 3)
        classifier = head_fitting.build_classifier(backbone, head)
        self.assertAllClose(classifier(self.images), head.predict_probabilities(embeddings), atol=1e-4)

    def test_method_without_an_encoder_is_rejected(self):
        with self.assertRaisesUserError("needs a trained encoder"):
            self.train(method="feature_propagation", backbone=None)

    def test_stage_setting_is_rejected_without_a_stage(self):
        with self.assertRaisesUserError("`batch_size` applies to training steps"):
            self.train(method="feature_propagation", batch_size=8)


class BackboneRunTest(helpers.TestCase):
    def test_labels_that_the_backbone_was_trained_on_are_never_tested(self):
        root = self.create_temp_directory()
        images = helpers.make_noise(120, 4, 4, 3).repeat(3, 1).repeat(3, 2)
        labels = np.arange(120) % 2
        settings = {"steps": 2, "batch_size": 8, "progress": False}
        first = images[:60], labels[:60]
        tfssl.train("supervised", first, root / "first", holdout=False, backbone_options={"width": 4}, **settings)
        tfssl.train("supervised", (images, labels), root / "second", backbone=root / "first", **settings)
        tested = {image.tobytes() for image in TrainingRun(root / "second").load_test_set().inputs}
        self.assertNotEmpty(tested)
        self.assertNoCommonElements(tested, {image.tobytes() for image in first[0]})
