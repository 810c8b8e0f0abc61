import os
from unittest import mock

import numpy as np
import pandas as pd
from absl.testing import parameterized

import tfssl
from tests import helpers
from tfssl.runs.prediction import PredictionStream

TEXT_RUN = helpers.FIXTURE.parent / "text/saved_model"


class PredictTest(helpers.TestCase, parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.root = self.create_temp_directory()
        self.table = helpers.write_table(self.root / "new.csv", ("id", "text"), ("007", "great"), ("=2", "dull"))

    def test_label_is_empty_below_min_confidence(self):
        (prediction,) = tfssl.predict(helpers.FIXTURE / "saved_model", np.full((1, 12, 12, 3), 100), min_confidence=1)
        self.assertEqual(prediction["label"], "")
        self.assertEqual(max(prediction["probabilities"].values()), prediction["confidence"])

    def test_ids_are_those_of_the_table(self):
        self.assertEqual([prediction["id"] for prediction in tfssl.predict(TEXT_RUN, self.table)], ["007", "=2"])

    def test_blank_rows_keep_their_index_even_in_the_last_chunk(self):
        self.table.write_text("text\nfirst\n\n" + "good film\n" * 2998 + '""\n' * 10 + "last\n")
        predictions = tfssl.predict(TEXT_RUN, self.table)
        self.assertEqual([prediction["id"] for prediction in predictions], list(range(3011)))
        self.assertEqual(["label" in prediction for prediction in predictions[:3]], [True, False, True])

    def test_stream_holds_no_probabilities_unless_requested(self):
        prediction = next(iter(PredictionStream(TEXT_RUN, self.table, include_probabilities=False)))
        self.assertEqual(list(prediction), ["id", "label", "confidence", "ood_score"])

    @parameterized.parameters(("a [1].xlsx", pd.read_excel), ("new/a.parquet", pd.read_parquet))
    def test_output_has_the_format_of_its_suffix(self, name, read_table):
        with mock.patch.dict(os.environ, HOME=str(self.root)):
            status, _, stderr = helpers.run_cli("predict", TEXT_RUN, f"--data={self.table}", f"--output=~/{name}")
        self.assertEqual(status, 0, stderr)
        self.assertEqual(list(read_table(self.root / name).columns), ["id", "label", "confidence"])

    @parameterized.parameters(("new.csv", "also an input"), ("a.html", "html"), ("new.csv/a.csv", "not a directory"))
    def test_invalid_output_is_rejected_before_the_model_is_opened(self, name, message):
        content = self.table.read_bytes()
        arguments = (f"--data={self.table}", f"--output={self.root / name}", "--overwrite")
        status, _, stderr = helpers.run_cli("predict", self.root / "no_run", *arguments)
        self.assertEqual((status, self.table.read_bytes()), (2, content))
        self.assertRegex(stderr, message)


class ExportTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters(("a.onnx", "litert", "`format` is litert"), ("a.keras", None, "does not export"))
    def test_suffix_of_another_format_is_rejected(self, name, format, message):
        with self.assertRaisesUserError(message):
            tfssl.export(helpers.FIXTURE, self.create_temp_directory() / name, format)

    def test_format_follows_the_suffix_and_home_is_expanded(self):
        home = self.create_temp_directory()
        with mock.patch.dict(os.environ, HOME=str(home)):
            tfssl.export(helpers.FIXTURE, "~/model.tflite")
        self.assertEqual((home / "model.tflite").read_bytes()[4:8], b"TFL3")
