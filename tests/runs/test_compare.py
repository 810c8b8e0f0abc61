import json
from unittest import mock

from absl.testing import parameterized

import tfssl
from tests import helpers
from tfssl.cli import formatting
from tfssl.engine import comparisons
from tfssl.storage.comparison_directory import ComparisonDirectory
from tfssl.storage.run import TrainingRun
from tfssl.training import distribute

MARKUP = "<script>alert(1)</script>"


class CompareTest(helpers.TestCase, parameterized.TestCase):
    def test_comparison_names_a_model_and_resumes(self):
        root = self.create_temp_directory()
        texts, labels = helpers.make_texts(400)
        data = [f"{text} {MARKUP}" for text in texts], [MARKUP + label for label in labels]
        result = tfssl.compare(data, output=root, steps=90, progress=False)
        self.assertEqual(json.loads((root / "comparison.json").read_text()) | {"output": str(root)}, result)
        self.assertEqual(result["runs"], ["supervised", "supervised_strong", "uda"])
        self.assertEqual([TrainingRun(root / name).config.steps for name in result["runs"]], [30] * 3)
        uda_result = TrainingRun(root / "uda").read_result()
        self.assertEqual(result["methods"]["uda"]["accuracy"], uda_result["metrics"]["accuracy"])
        self.assertEqual(result["methods"]["uda"]["verdict"], "unclear")
        self.assertEqual(result["test_examples"], uda_result["counts"]["test"])
        self.assertEqual(uda_result["calibration"]["on"], "held-out")
        self.assertIn(result["advice"], "\n".join(formatting.format_comparison(result)))
        page = (root / "uda/report.html").read_text()
        self.assertIn("&lt;script&gt;", page)
        self.assertNotRegex(page, "<script|http")

        self.enterContext(mock.patch.object(tfssl.JointModel, "fit", side_effect=AssertionError))
        self.assertEqual(tfssl.compare(data, output=root, steps=90)["methods"], result["methods"])
        with self.subTest("another plan"), self.assertRaisesUserError("another comparison"):
            tfssl.compare(data, ["fixmatch"], root, steps=90)
        with (
            self.subTest("only the chief writes"),
            mock.patch.object(distribute, "is_chief", lambda: False),
            mock.patch.multiple(ComparisonDirectory, write_plan=None, write_result=None),
        ):
            self.assertEqual(tfssl.compare(data, output=root, steps=90)["methods"], result["methods"])

    def test_several_workers_require_an_output(self):
        with mock.patch.object(distribute, "get_worker_count", lambda: 2), self.assertRaisesUserError("`output`"):
            tfssl.compare(helpers.make_texts(300))

    def test_few_labels_are_each_tested_once(self):
        data = helpers.make_texts(46)
        self.assertEqual(comparisons.choose_fold_count(tfssl.load_data(data), can_reload=True), 5)
        tested_texts = [text for fold in range(5) for text in tfssl.load_data(data, fold=fold).test.inputs]
        self.assertCountEqual(tested_texts, data[0])

    @parameterized.parameters(
        (300, {"minutes": 1}, "too little for 3 models.* `minutes=1.5`"),
        (14, {}, "14 test labels are too few"),
        (300, {"methods": ["uda", "vat"]}, "vat works on images"),
    )
    def test_invalid_comparison_writes_nothing(self, text_count, settings, message):
        output = self.create_temp_directory() / "comparison"
        with self.assertRaisesUserError(message):
            tfssl.compare(helpers.make_texts(text_count), output=output, **settings)
        self.assertFalse(output.exists())
