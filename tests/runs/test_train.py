from unittest import mock

from absl.testing import parameterized

import tfssl
from tests import helpers
from tfssl.engine import time_budget
from tfssl.storage.run import TrainingRun


class TrainTest(helpers.TestCase, parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.root = self.create_temp_directory()
        self.npz = helpers.write_npz(self.root / "data.npz")

    def train(self, method="supervised", output="run", **settings):
        settings = {"data": self.npz, "steps": 40, "labels_per_class": 8, **helpers.TINY, **settings}
        return TrainingRun(tfssl.train(method, output=self.root / output, **settings)["output"])

    def test_only_the_last_validation_uses_the_whole_set(self):
        images, labels = helpers.make_images(1003, seed=5)
        labels[:100] = 0
        run = self.train(val=(images, labels), validations=2)
        intermediate, last = (record["val_accuracy"] for record in run.read_metrics() if "val_accuracy" in record)
        self.assertAllClose(1000 * intermediate, round(1000 * intermediate))
        self.assertAllClose(last, (run.load_classifier()(images).numpy().argmax(-1) == labels).mean())

    def test_rotnet_without_labels_exports_features_that_start_another_run(self):
        pretrained = self.train("rotnet", "pretrained", data=helpers.make_images(100)[0], labels_per_class=None)
        result = pretrained.read_result()
        self.assertEmpty(result["class_names"])
        self.assertRegex(result["notes"][0], "fixed cue")
        self.assertGreater(result["metrics"]["held_out_rotation_accuracy"], 0.9)
        self.assertEqual(result["counts"]["unlabeled_used"], 90)
        self.assertEqual(list(pretrained.predictor(helpers.make_images()[0])), ["embedding"])
        with self.assertRaisesUserError("feature extractor"):
            tfssl.predict(pretrained.path, self.npz)
        run = self.train(backbone=pretrained.path, backbone_options={}, top={"frozen": True, "kind": "linear"}, steps=4)
        self.assertAllClose(
            *(trained.load_classifier().get_weights()[:10] for trained in (run, pretrained)), rtol=0, atol=0
        )

    def test_swwae_starts_from_a_trained_classifier_and_trains_its_encoder_last(self):
        first_run = self.train(output="first")
        first_weights = first_run.load_classifier().get_weights()
        run = self.train("swwae_all", backbone=first_run.path, backbone_options={}, steps=19)
        weights = run.load_classifier().get_weights()
        self.assertEqual(list(run.config.get_stage_steps()), ["layerwise_decoder", "stacked_decoder", "joint"])
        self.assertAllClose(run.load_backbone("stacked_decoder").get_weights(), first_weights[:-2], rtol=0, atol=0)
        self.assertNotAllClose(weights[0], first_weights[0], atol=1e-4)
        self.assertAllClose(weights[-2], first_weights[-2], atol=0.05)  # The classification head was inherited.

    def test_reconstruction_is_better_from_shallow_depths_and_known_switches(self):
        run = self.train()
        result = tfssl.evaluate(run.path, protocol="reconstruction", steps=100, depths=["block1", "block2"])
        self.assertGreater(result["depths"]["block1"]["swwae"]["psnr"], result["depths"]["block2"]["sae"]["psnr"])
        self.assertEqual(result["picture"], str(run.figure_directory / "reconstruction.png"))
        with self.assertRaisesUserError("GlobalAveragePooling2D. cannot be mirrored"):
            tfssl.evaluate(run.path, protocol="reconstruction", depths=["class_logits"])

    def test_images_without_an_orientation_are_reported(self):
        run = self.train("rotnet", data=helpers.make_noise(600, 12, 12, 3), labels_per_class=None)
        self.assertRegex(run.read_result()["notes"][0], "near chance .25%")

    def test_saved_backbone_sets_the_image_shape(self):
        helpers.make_backbone(batch_norm=True, side=8).save(self.root / "network.keras")
        run = self.train(backbone=self.root / "network.keras", backbone_options={}, steps=2)
        self.assertEqual(run.predictor.input_shape, (8, 8, 3))

    def test_mixed_precision_on_two_replicas_exports_float32(self):
        with helpers.use_two_replicas():
            run = self.train("lorot_e", xla=True, precision="mixed_float16", optimizer={"learning_rate": 0.03})
        self.assertGreater(run.read_result()["metrics"]["accuracy"], 0.6)
        self.assertEqual({layer.compute_dtype for layer in run.load_classifier().layers}, {"float32"})

    def test_minutes_are_converted_to_steps_by_a_trial(self):
        with mock.patch.object(time_budget, "_MIN_TRIAL_SECONDS", 0.1):
            run = self.train(steps=None, minutes=0.01)
        self.assertEqual((run.config.steps, run.config.minutes), (run.read_result()["steps"], 0.01))

    def test_non_finite_loss_exports_nothing(self):
        with self.assertRaisesUserError("nothing was exported"):
            self.train(optimizer={"name": "sgd", "learning_rate": 1e30})
        run = TrainingRun(self.root / "run")
        self.assertFalse(run.saved_model_path.exists() or run.model_path.exists())

    @parameterized.parameters(
        ({"method": "udda"}, "'udda'"),
        ({"backbone_options": {"wide": 1}}, "backbone_options.wide"),
        ({"method": "rotnet", "top": {"feature_map": "conv9"}}, "'conv9'.*block1, block2"),
        ({"method": "lorot_e", "image_size": 13}, "even"),
        ({"accumulate": 3}, "(multiples? of|divisible by) 3"),
        ({"data": helpers.make_images()[0]}, "labels"),
    )
    def test_invalid_config_does_not_create_output_directory(self, settings, message):
        with self.assertRaisesUserError(message):
            self.train(**settings)
        self.assertFalse((self.root / "run").exists())

    def test_directory_in_use_is_rejected(self):
        with self.assertRaisesUserError("in use"):
            self.train(output=".")


class RefitTest(helpers.TestCase):
    def train_refitted(self, **settings):
        output = self.create_temp_directory()
        tfssl.train("supervised", helpers.make_texts(), output, steps=10, refit=True, progress=False, **settings)
        return TrainingRun(output)

    def test_exported_model_was_trained_on_the_holdout_and_is_not_evaluated_on_it(self):
        run = self.train_refitted()
        refit_run = TrainingRun(run.refit_directory)
        self.assertLess(run.read_result()["counts"]["labeled"], 60)
        self.assertEqual(refit_run.read_result()["counts"]["labeled"], 60)
        self.assertAllClose(run.load_classifier().get_weights(), refit_run.load_classifier().get_weights())
        with self.assertRaisesUserError("was refitted"):
            tfssl.evaluate(run.path)
        self.assertEqual(tfssl.runs.report(run.path), run.report_path)

    def test_user_test_set_stays_available(self):
        run = self.train_refitted(test=helpers.make_texts(20, seed=1))
        self.assertEqual(tfssl.evaluate(run.path)["count"], 20)
        self.assertEqual(tfssl.runs.report(run.path), run.report_path)
