"""The examples in the docs, and the models' scripts, run as they are written."""

import contextlib
import json
import re
import runpy
import shlex
from pathlib import Path
from unittest import mock

import keras
from absl.testing import parameterized

import tfssl
from tests import helpers
from tfssl.cli.parser import parse_arguments
from tfssl.methods import METHODS
from tfssl.objectives import OBJECTIVES
from tfssl.storage.run import open_run

PAGES = sorted(
    path.relative_to(helpers.ROOT).as_posix()
    for pattern in ("README.md", "CHANGELOG.md", "docs/*.md", "models/*/*.md")
    for path in helpers.ROOT.glob(pattern)
)


def read_code_blocks(page, language):
    return "".join(re.findall(f"```{language}\n(.*?)```", (helpers.ROOT / page).read_text(), re.DOTALL))


def list_commands(page):
    lines = read_code_blocks(page, "sh").splitlines()
    return [shlex.split(line.split(" > ")[0], comments=True)[1:] for line in lines if line.startswith("tfssl ")]


def run_code(code, **variables):
    exec(code, variables)
    return variables


class ExamplesTest(helpers.TestCase, parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.enterContext(contextlib.chdir(self.create_temp_directory()))

    @parameterized.parameters("README.md", "docs/keras.md")
    def test_keras_examples(self, page):
        fit = tfssl.JointModel.fit

        def fit_one_step(model, batches, **options):
            return fit(model, batches, **options | {"epochs": 1, "steps_per_epoch": 1})

        helpers.write_image_directory(Path("photos/labeled"))
        helpers.write_image_directory(Path("photos/rest"), names=["."], seed=1)
        with mock.patch.object(tfssl.JointModel, "fit", fit_one_step):
            variables = run_code(read_code_blocks(page, "python"))
        test_set = variables["data"].test
        self.assertEqual(variables["model"].predict(test_set).shape, (len(test_set.labels), 3))
        self.assertLen(list(Path().glob("saved_models/*/saved_model.pb")), 1)

    @parameterized.parameters(*PAGES)
    def test_commands_parse_and_links_resolve(self, page):
        for arguments in list_commands(page):
            self.assertEqual(parse_arguments(["tfssl", *arguments]).command, arguments[0])
        path = helpers.ROOT / page
        for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", path.read_text()):
            target = path.parent / file if file else path
            self.assertTrue(target.exists(), (page, file))
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)$", target.read_text().lower())
                anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                self.assertIn(anchor, anchors, (page, file))

    def test_text(self):
        helpers.write_table(Path("reviews.csv"), ("text", "label"), *zip(*helpers.make_texts(), strict=True))
        variables = run_code(read_code_blocks("docs/text.md", "python"), tfssl=tfssl, keras=keras)
        self.assertEqual(variables["model"].evaluate(variables["data"].test)[1], 1)

    def test_deployment_commands(self):
        images = helpers.write_image_directory(Path("photos"))
        tfssl.train("supervised", images, "runs/photos", steps=40, **helpers.TINY)
        statuses = {helpers.run_cli(*arguments)[0] for arguments in list_commands("docs/deployment.md")}
        self.assertEqual(statuses, {0})

    def test_notebook(self):
        cells = json.loads((helpers.ROOT / "docs/tour.ipynb").read_bytes())["cells"]
        code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
        variables = run_code(code.replace("steps=3000", "steps=60, backbone_options={'width': 8}"))
        self.assertLen(set(variables["indices"]), 10)
        self.assertTrue(Path("runs/tour.tflite").exists())

    def test_adding_a_method(self):
        with mock.patch.dict(OBJECTIVES), mock.patch.dict(METHODS):
            run_code(read_code_blocks("docs/adding-a-method.md", "python"), __name__="example")
            result = tfssl.train("pseudo_label", helpers.make_images(), "run", steps=40, **helpers.TINY)
            self.assertGreater(result["metrics"]["accuracy"], 0.6)
            self.assertGreater(open_run("run").read_metrics()[-1]["loss/pseudo_label"], 0)

    @parameterized.parameters("uda", "rotnet", "lorot", "css", "swwae")
    def test_model_script(self, name):
        main = runpy.run_path(str(helpers.ROOT / "models" / name / "fit.py"))["main"]
        self.assertGreater(main(helpers.write_npz(Path("data.npz")), "40", Path("export"))["accuracy"], 0.6)
        self.assertTrue(Path("export/saved_model.pb").exists())
