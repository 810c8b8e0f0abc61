"""The trained models in saved_models/."""

import hashlib
import json
import shlex
import subprocess
import sys

from absl.testing import parameterized

import tfssl
from tests import helpers
from tfssl.cli.parser import parse_arguments

DIRECTORY = helpers.ROOT / "saved_models"
MANIFEST = json.loads((DIRECTORY / "manifest.json").read_bytes())
NAMES = ("uda", "rotnet", "lorot", "css", "swwae")
MAX_TOTAL_BYTES = 40e6
SERVE_WITHOUT_TFSSL = """
import sys
sys.modules["tfssl"] = sys.modules["keras"] = None
import tensorflow as tf
for directory in sys.argv[1:]:
    model = tf.saved_model.load(directory)
    probabilities = model.signatures["serving_default"](images=tf.zeros([1, 40, 50, 3], tf.uint8))["probabilities"]
    print(probabilities.shape[1], round(float(tf.reduce_sum(probabilities)), 3))
"""


class SavedModelsTest(helpers.TestCase, parameterized.TestCase):
    def test_manifest_has_the_checksum_of_every_file(self):
        self.assertCountEqual(MANIFEST, NAMES)
        for name, entry in MANIFEST.items():
            checksums = {
                path.relative_to(DIRECTORY / name).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
                for path in (DIRECTORY / name).rglob("*")
                if path.is_file()
            }
            self.assertEqual(checksums, entry["sha256"])

    def test_manifest_commands_parse(self):
        for entry in MANIFEST.values():
            self.assertEqual(parse_arguments(shlex.split(entry["command"])).command, "train")

    def test_list_command_prints_the_scores(self):
        _, stdout, _ = helpers.run_cli("list")
        for name, entry in MANIFEST.items():
            self.assertRegex(stdout, f"{name} +{entry['data']}: {entry['score']:.1%}")

    def test_total_size_is_within_the_limit(self):
        self.assertLess(sum(path.stat().st_size for path in DIRECTORY.rglob("*")), MAX_TOTAL_BYTES)

    def test_tensorflow_alone_serves_the_models(self):
        command = [sys.executable, "-c", SERVE_WITHOUT_TFSSL, *(DIRECTORY / name for name in NAMES)]
        output = subprocess.check_output(command, text=True)
        self.assertEqual(output.splitlines(), [f"{100 if name == 'css' else 10} 1.0" for name in NAMES])

    @parameterized.parameters(*NAMES)
    def test_predicts_new_classes_from_support_examples(self, name):
        root = self.create_temp_directory()
        images = helpers.write_image_directory(root / "images", count=30, side=32)
        support = helpers.write_image_directory(root / "support", count=6, side=32, seed=1)
        predictions = tfssl.predict(DIRECTORY / name, images, support=support)
        self.assertGreater(sum(prediction["id"].startswith(prediction["label"]) for prediction in predictions), 26)

    @parameterized.parameters("uda", "css")  # The other three have the architecture of `uda`.
    def test_fine_tunes_on_new_classes(self, name):
        root = self.create_temp_directory()
        images = helpers.write_image_directory(root / "images", count=30, side=32)
        result = tfssl.train(
            "supervised", images, root / "run", backbone=DIRECTORY / name, steps=30, batch_size=8, progress=False
        )
        self.assertGreater(result["metrics"]["accuracy"], 0.8)
