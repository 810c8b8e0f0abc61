import html as html_entities
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from absl.testing import parameterized

from tests import helpers
from tfssl.data import Examples
from tfssl.evaluation.metrics import compute_classification_metrics
from tfssl.report import html
from tfssl.storage.run_directory import RunDirectory

MARKUP = "<img src=x onerror=\"document.title='ran'\"> & a_long_name_that_has_no_space_to_break_at_"
MEASUREMENT_SCRIPT = """<pre></pre><script>onload = () => document.querySelector("pre").textContent = JSON.stringify(
  Array.from(document.querySelectorAll("iframe"), ({contentDocument: page}) => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth, title: page.title,
    images: Array.from(page.images, image => image.naturalWidth), text: page.body.innerText})))</script>"""


def write_report(directory, probabilities, labels, class_names, **overrides):
    """Writes the report of a run with these predictions, and returns its path."""
    run = RunDirectory(directory)
    for step in (1, 2):
        counts = [step] * len(class_names)
        run.append_metrics({"step": step, "loss/supervised": 1 / step, "mask_rate": 0.5, "pseudo_label_counts": counts})
    result = {
        "method": "uda",
        "backbone": "small_convnet",
        "seed": 0,
        "steps": 2,
        "metrics": compute_classification_metrics(probabilities, labels, class_names),
        "counts": {"labeled": 10, "unlabeled": 2000, "unlabeled_used": 53, "test": len(labels)},
        "class_names": class_names,
    }
    result["metrics"] |= overrides.pop("metrics", {})
    test = Examples(helpers.make_noise(len(labels), 16, 16, 3), labels)
    ids = [f"{MARKUP}{index}.png" for index in range(len(labels))]
    html.write_run_report(run, result | overrides, test, probabilities, ids)
    return run.report_path


def read_text(path):
    return " ".join(html_entities.unescape(re.sub(r"<[^>]+>", " ", path.read_text())).split())


class ContentTest(helpers.TestCase):
    def test_leads_with_baselines_and_the_weakest_class(self):
        labels = np.repeat([0, 1], [90, 10])
        probabilities = np.tile([0.9, 0.1], (100, 1))
        path = write_report(
            self.create_temp_directory(),
            probabilities,
            labels,
            ["intact", "defective"],
            metrics={"labels_only_accuracy": 0.85, "cross_validation": {"folds": 5, "examples": 100}},
            calibration={"on": "held-out", "examples": 100},
            left_out={"unusable": 0, "leaked": 3, "unknown_class": 2},
        )
        expected = [
            "90.0% accuracy",
            "5-fold cross-validation on 100",
            "Majority rate 90.0%",
            "Labels only 85.0%",
            "Balanced accuracy 50.0%",
            "not significantly above the majority rate",
            "0 of the 10 examples of “defective”",
            "backbone small_convnet",
            "53 of the 2,000 unlabelled",
            "left out: 3 that duplicate",
            "2. defective 0.0% never predicted 10 intact 1. intact 100.0% 90.0% 90",
            "cross-fitted",
            f"{MARKUP}90.png defective, predicted as intact",
            "Losses",
        ]
        self.assertContainsInOrder(expected, read_text(path))

    def test_run_without_test_set_or_logs(self):
        run = RunDirectory(self.create_temp_directory())
        result = {"method": "rotnet", "metrics": {}, "class_names": [], "counts": {"labeled": 0, "unlabeled": 9}}
        html.write_run_report(run, result, None, None)
        self.assertContainsInOrder(["A feature extractor", "9 unlabelled"], read_text(run.report_path))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
class BrowserTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters(2, 100)
    def test_fits_a_phone_and_a_desktop_and_keeps_text_as_text(self, class_count):
        root = self.create_temp_directory()
        labels = np.arange(20 * class_count) % class_count
        predictions = np.where(np.arange(len(labels)) < len(labels) / 2, labels, (labels + 1) % class_count)
        noise = np.random.default_rng(0).dirichlet([1] * class_count, len(labels))
        probabilities = 0.6 * np.eye(class_count)[predictions] + 0.4 * noise
        report = write_report(root, probabilities, labels, [f"{MARKUP}{index}" for index in range(class_count)])
        self.assertLess(report.stat().st_size, 5e6)
        frames = (
            f'<iframe width={width} srcdoc="{html_entities.escape(report.read_text())}"></iframe>'
            for width in (360, 1200)
        )
        (root / "frames.html").write_text("<meta charset=utf-8>" + "".join(frames) + MEASUREMENT_SCRIPT)
        offline = "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server", "--disable-background-networking"
        command = "chromium", "--headless", "--no-sandbox", *offline, f"--user-data-dir={root}/profile", "--dump-dom"
        dom = subprocess.run(
            [*command, (root / "frames.html").as_uri()], capture_output=True, text=True, timeout=120
        ).stdout
        phone, desktop = json.loads(html_entities.unescape(re.search(r"<pre>(.*?)</pre>", dom, re.DOTALL)[1]))
        for page in (phone, desktop):
            self.assertEqual((page["overflow"], page["title"]), (0, "tfssl: uda"))
            self.assertStartsWith(page["text"], "50.0% accuracy")
            self.assertIn(f"{MARKUP}1", page["text"])
            self.assertGreater(min(page["images"]), 0)
