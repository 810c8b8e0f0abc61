import csv
import json

import numpy as np
import pytest
from PIL import Image

import tfssl
from tests import helpers
from tests.voc import synthetic_dataset
from tfssl.storage.run import open_run
from tfssl.voc import feature_pyramid


class TransferTest(helpers.TestCase):
    def setUp(self):
        super().setUp()
        self.root = self.create_temp_directory()
        self.voc = synthetic_dataset.write_dataset(self.root / "voc")
        self.output = self.root / "run"

    def transfer(self, task, output="run", **settings):
        settings = {"image_size": 96, "batch_size": 4, "progress": False} | settings
        return tfssl.transfer(helpers.FIXTURE, self.voc, task, self.root / output, **settings)

    def test_classification_resumes_and_does_not_change_frozen_convolutions(self):
        settings = {"steps": 50, "frozen": True, "optimizer": {"learning_rate": 0.03}}
        self.assertGreater(self.transfer("classification", "complete", **settings)["metrics"]["map"], 0.95)
        with helpers.raise_after_step(23), self.assertRaises(KeyboardInterrupt):
            self.transfer("classification", **settings)
        with self.assertRaisesUserError("other settings"):
            self.transfer("classification", steps=9)
        self.assertEqual(self.transfer("classification", **settings)["resumed_from_step"], 20)
        resumed, complete = (open_run(self.root / name).load_classifier().get_weights() for name in ("run", "complete"))
        self.assertAllClose(resumed, complete)
        self.assertAllEqual(resumed[0], open_run(helpers.FIXTURE).load_classifier().get_weights()[0])
        predictions = tfssl.predict(self.output / "saved_model", self.voc / "JPEGImages/2.jpg")
        self.assertCountEqual([prediction["label"] for prediction in predictions], ["box", "disc"])
        with self.assertRaisesUserError("is a transfer"):
            tfssl.suggest(self.output, self.voc / "JPEGImages")

    @pytest.mark.cv
    def test_detection_through_the_cli(self):
        flags = "--task=detection", "--steps=60", "--image_size=96", "--set=batch_size=2", f"--output={self.output}"
        status, _, stderr = helpers.run_cli("transfer", helpers.FIXTURE, f"--data={self.voc}", *flags)
        self.assertEqual(status, 0, stderr)
        metrics = json.loads(helpers.run_cli("evaluate", self.output)[1])
        self.assertGreater(metrics["map"], 0.4)
        self.assertAllClose(metrics["map"], open_run(self.output).read_result()["metrics"]["map"])

        Image.open(self.voc / "JPEGImages/0.jpg").resize((192, 256)).save(self.root / "tall.png")
        stdout = helpers.run_cli("predict", self.output, f"--data={self.root / 'tall.png'}", "--min_confidence=0.1")[1]
        row = next(csv.DictReader(stdout.splitlines()))
        y, x = np.nonzero(Image.open(self.voc / "SegmentationClass/0.png").resize((192, 256), 0))
        corners = [int(row[key]) for key in ("xmin", "ymin", "xmax", "ymax")]
        self.assertAllClose(corners, [x.min(), y.min(), x.max(), y.max()], atol=20)
        self.assertLess(tfssl.export(self.output, self.root / "model.tflite", "litert"), 1e-3)

    @pytest.mark.cv
    def test_segmentation_from_a_rescaled_backbone(self):
        metrics = self.transfer("segmentation", steps=50, rescale=True)["metrics"]
        self.assertGreater(metrics["miou"], 0.7)
        self.assertEqual(list(metrics["miou_by_class"]), ["background", "box", "disc"])
        tfssl.predict(self.output, self.voc / "JPEGImages/2.jpg", masks=self.root / "masks")
        predicted_mask = np.array(Image.open(self.root / "masks/2.jpg.png"))
        expected_mask = np.array(Image.open(self.voc / "SegmentationClass/2.png"))
        self.assertGreater(np.mean(predicted_mask == expected_mask), 0.85)
        self.assertLess(tfssl.export(self.output, self.root / "export"), 1e-3)

    def test_every_backbone_gets_the_strides_that_it_lacks(self):
        for name, side in (("small_convnet", 32), ("wide_resnet", 32), ("conv4", 32), ("alexnet", 64), ("nin", 32)):
            backbone = getattr(tfssl.backbones, name)((side, side, 3))
            levels = feature_pyramid.build_pyramid(feature_pyramid.build_trunk(backbone, (96, 128, 3))).output
            self.assertEqual([levels[f"P{i}"].shape[1:3] for i in (2, 3, 4, 5)], [(24, 32), (12, 16), (6, 8), (3, 4)])
