import csv
import json
import subprocess
import sys

from absl.testing import parameterized

from tests import helpers
from tests.helpers import run_cli
from tfssl.cli.main import rewrite_parameters_as_flags


def run_cli_process(*arguments, python_flags=()):
    return subprocess.run([sys.executable, *python_flags, "-m", "tfssl", *arguments], capture_output=True, text=True)


class CliTest(helpers.TestCase, parameterized.TestCase):
    def test_from_images_to_predictions(self):
        root = self.create_temp_directory()
        images = helpers.write_image_directory(root / "images", names=("=1+1", "<b>", "é a"))
        run = root / "run [1]"
        self.assertIn("No problems found", run_cli("check", f"--data={images}")[1])

        train = ("train", f"--data={images}", "--method=supervised", "--steps=40", f"--output={run}")
        status, stdout, stderr = run_cli(*train, "--set=backbone_options.width=8", "--set=optimizer.learning_rate=3e-2")
        self.assertEqual(status, 0, stderr)
        self.assertRegex(
            stdout, r"Accuracy: 100.0% \(95% interval [\d.]+% to 100.0%, \d+ test examples\)\nAlways predicting"
        )
        self.assertIn("40/40", stderr)
        self.assertNotIn("<b>", (run / "report.html").read_text())
        self.assertEqual(json.loads(run_cli("evaluate", run)[1])["accuracy"], 1)
        self.assertRegex(run_cli(*train)[2], r"other settings \(backbone_options.width.* another --output")

        new_images = helpers.write_image_directory(root / "new", names=["."], seed=1)
        self.assertLen(run_cli("suggest", run, f"--data={new_images}", "--count=3")[1].splitlines(), 4)
        stdout = run_cli("predict", run, f"--data={new_images}", f"--support={images}", "--probabilities")[1]
        self.assertStartsWith(stdout, "id,label,confidence,p(<b>),p(=1+1),p(é a)\n")

        export = ("export", run, f"--output={root / 'export'}")
        self.assertEqual(run_cli(*export)[0], 0)
        self.assertEqual(json.loads(run_cli("evaluate", root / "export", f"--data={images}")[1])["accuracy"], 1)
        (images / "broken.jpg").touch()
        predict = ("predict", root / "export", f"--data={images}", "--ood_score", f"--output={root / 'labels.csv'}")
        self.assertEqual(run_cli(*predict)[0], 0)
        rows = {row["id"]: row for row in csv.DictReader((root / "labels.csv").read_text("utf-8").splitlines())}
        self.assertEqual(list(rows["é a/2.png"]), ["id", "label", "confidence", "ood_score"])
        labels = [rows[name]["label"] for name in ("é a/2.png", "'=1+1/0.png", "broken.jpg")]
        self.assertEqual(labels, ["é a", "'=1+1", ""])
        for command in (predict, export):
            self.assertRegex(run_cli(*command)[2], "exists already")

    def test_list_names_every_registry(self):
        self.assertContainsInOrder(["uda", "rotnet", "wide_resnet", "probe"], run_cli("list")[1])

    def test_parameters_are_rewritten_as_flags(self):
        message = "Set `image_size`, `steps=5` or `accumulate=2`, not `Data`, `top` or `tfssl check`."
        self.assertEqual(
            rewrite_parameters_as_flags(message, {"image_size", "steps", "set"}),
            "Set --image_size, --steps=5 or --set=accumulate=2, not `Data`, `top` or `tfssl check`.",
        )

    def test_user_error_exits_with_2_and_one_line(self):
        process = run_cli_process("train", "--data=/no/such/directory")
        self.assertEqual((process.returncode, process.stdout), (2, ""))
        self.assertRegex(process.stderr, r"\Atfssl: [^\n]*/no/such/directory[^\n]*\n\Z")

    @parameterized.parameters((["--help"], 0), (["train", "--help"], 0), (["train", "--stepz=1"], 2))
    def test_flag_parsing_does_not_import_tensorflow(self, arguments, status):
        process = run_cli_process(*arguments, python_flags=["-X", "importtime"])
        self.assertEqual(process.returncode, status)
        self.assertNotIn("tensorflow", process.stderr)
