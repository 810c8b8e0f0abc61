import json
import shutil
from unittest import mock

import keras
import tensorflow as tf
from absl.testing import parameterized

import tfssl
from tests import helpers
from tfssl.storage.json_files import FORMAT
from tfssl.storage.run import SavedModelRun, TrainingRun, TransferRun, load_keras_model, open_run
from tfssl.storage.run_directory import RunDirectory


class RunTest(helpers.TestCase, parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.path = shutil.copytree(helpers.FIXTURE, self.create_temp_directory() / "run")

    def test_open_run_tells_the_kinds_apart(self):
        paths = (self.path, self.path / "saved_model", helpers.FIXTURE.parent / "transfer")
        self.assertEqual([type(open_run(path)) for path in paths], [TrainingRun, SavedModelRun, TransferRun])
        with self.assertRaisesUserError("neither a run directory nor a SavedModel"):
            open_run(self.path / "pictures")

    def test_opening_a_run_does_not_load_its_saved_model(self):
        with mock.patch.object(tf.saved_model, "load", side_effect=AssertionError):
            self.assertLen(tfssl.predict(self.path, helpers.make_images(3)[0]), 3)

    def test_models_that_contain_code_are_rejected(self):
        keras.Sequential([keras.Input((12, 12, 3)), keras.layers.Lambda(lambda x: x)]).save(self.path / "model.keras")
        with self.assertRaisesUserError("Lambda layer, which is code"):
            tfssl.evaluate(self.path)
        with self.assertRaisesUserError("neither a .keras file"):
            load_keras_model(self.path / "model.h5")

    @parameterized.parameters(
        ("test.npz", "PK", "test.npz is corrupt"),
        ("run.json", "{}", "run.json is corrupt"),
        ("run.json", "[]", "run.json is corrupt"),
        ("result.json", '{"form', "result.json is corrupt"),
        ("run.json", json.dumps({"format": FORMAT + 1}), "from a later tfssl"),
    )
    def test_unreadable_file_is_named(self, name, content, message):
        (self.path / name).write_text(content)
        with self.assertRaisesUserError(message):
            tfssl.evaluate(self.path)

    def test_incomplete_last_metrics_line_is_ignored(self):
        run = RunDirectory(self.path)
        with run.metrics_path.open("a") as file:
            file.write('{"step": 41, "sta')
        self.assertEqual(run.read_metrics()[-1]["step"], 40)

    @parameterized.parameters("report.html", "test.npz", "notes.txt")
    def test_directory_with_a_lock_and_other_files_is_not_overwritten(self, name):
        run = RunDirectory(self.create_temp_directory())
        (run.path / ".lock").touch()
        run.validate_as_output()
        (run.path / name).touch()
        with self.assertRaisesUserError("in use and is not a run"):
            run.validate_as_output()
