import tempfile
from pathlib import Path
from unittest import mock

import tfssl
from tests import helpers
from tfssl.augment import CropAndFlip
from tfssl.evaluation import probing
from tfssl.runs import report
from tfssl.storage.run import TrainingRun


class ProtocolsTest(helpers.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        root = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.path = root / "run"
        stages = {"pretrain": {"share": 1}, "classifier": {"share": 2}}
        cls.result = tfssl.train(
            "rotnet", helpers.write_npz(root / "d.npz"), cls.path, steps=90, snapshots=2, stages=stages, **helpers.TINY
        )

    def evaluate_run(self, protocol, **options):
        return tfssl.evaluate(self.path, protocol=protocol, **options)

    def test_accuracy_equals_that_of_the_result(self):
        self.assertEqual(
            self.evaluate_run("accuracy")["accuracy_interval"], self.result["metrics"]["accuracy_interval"]
        )

    def test_accuracy_skips_and_counts_unknown_classes(self):
        results = self.evaluate_run("accuracy", data=helpers.make_images(40, classes=4, seed=5))
        self.assertEqual((results["count"], results["unknown_class_count"]), (30, 10))

    def test_probe_and_knn_read_every_block_of_the_pretrained_network(self):
        probe_results = self.evaluate_run("probe", steps=40, random_control=True)
        for results in (probe_results, probe_results["random_control"], self.evaluate_run("knn")):
            self.assertEqual(list(results["feature_maps"]), ["block1", "block2", "block3"])
            self.assertGreater(results["feature_maps"]["block1"], 0.8)

    def test_probe_flips_only_if_the_run_does(self):
        for flip in (False, True):
            with (
                mock.patch.object(TrainingRun, "get_augmentation", return_value=CropAndFlip(flip=flip)),
                mock.patch.object(probing, "build_probes"),
                mock.patch.object(probing, "fit_probes", side_effect=InterruptedError) as fit_probes,
                self.assertRaises((InterruptedError, tfssl.UserError)),
            ):
                self.evaluate_run("probe")
            self.assertEqual(fit_probes.call_args.args[2].flip, flip)

    def test_snapshots(self):
        curve = self.evaluate_run("snapshots", steps=2)["curve"]
        self.assertEqual([point["step"] for point in curve], [15, 30])
        self.assertEqual(curve[-1]["held_out_rotation_accuracy"], self.result["metrics"]["held_out_rotation_accuracy"])

    def test_few_labels_is_limited_to_the_class_size(self):
        (point,) = self.evaluate_run("few_labels", steps=40, labels_per_class=[50, 99])["curve"]
        self.assertEqual(point["labels_per_class"], 20)
        self.assertGreater(min(point["accuracy"], point["supervised"]["accuracy"]), 0.6)

    def test_ood_separates_noise(self):
        self.assertGreater(self.evaluate_run("ood", data=helpers.make_noise(20, 30, 30) // 4)["auroc"], 0.7)

    def test_ood_needs_outliers(self):
        with self.assertRaisesUserError("outliers"):
            self.evaluate_run("ood")

    def test_attack_of_size_zero_changes_nothing(self):
        results = self.evaluate_run("adversarial", epsilon=0, steps=1)
        self.assertEqual(results["accuracy"], results["clean_accuracy"])

    def test_large_attack_destroys_the_accuracy(self):
        self.assertLess(self.evaluate_run("adversarial", epsilon=200, step_size=20)["accuracy"], 0.2)

    def test_affinity(self):
        affinity = self.evaluate_run("affinity")["affinity"]
        self.assertEqual(list(affinity), ["lorot_i", "lorot_e", "rotation"])
        self.assertBetween(affinity["lorot_i"], 0.9, 1.1)

    def test_report_draws_every_figure(self):
        page = report(self.path, beside=self.path, outliers=helpers.make_noise(9, 12, 12, 3)).read_text()
        figure_names = sorted(path.stem for path in (self.path / "pictures").iterdir())
        self.assertEqual(figure_names, ["activation", "attention", "filters", "tsne", "views"])
        self.assertContainsInOrder(["t-SNE", "Class activation", "Attention", "filters", "Training views"], page)
