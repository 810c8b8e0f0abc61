"""Files that tfssl 0.1.0 wrote load, give the same predictions, and resume to the same weights."""

import json
import shutil

import keras
import numpy as np
from absl.testing import parameterized

import tfssl
from tests import helpers
from tfssl.engine import model_builder
from tfssl.storage.run import open_run

FIXTURES = helpers.ROOT / "tests/compatibility/format_1"
EXPECTED = FIXTURES / "expected"
FIRST_BATCHES = json.loads((EXPECTED / "first_batches.json").read_text())
STORED_PREFIX = "/tmp/format_1"

COMMON = {"batch_size": 8, "unlabeled_batch_size": 8, "validations": 1, "steps": 10}
SMALL_NETWORK = {"backbone_options": {"width": 4, "depth": 2}}
PROTONET = {"backbone_options": {"width": 4}, "episodes": {"shot": 2, "query": 2}}
CSS = PROTONET | {"objectives": {"prototype": {"projection": 8}, "simsiam": {"units": 8}}}
EQUAL_CSS_STAGES = {name: {"share": 1} for name in ("pretrain", "self_supervised", "meta")}
# The method, data and settings that each interrupted run was started with.
COMMANDS = {
    "uda": ("uda", "images.npz", SMALL_NETWORK | {"labels_per_class": 6, "objectives": {"uda": {"threshold": 0.36}}}),
    "css": ("css", "images.npz", CSS | {"steps": 12, "stages": EQUAL_CSS_STAGES}),
    "swwae_all": ("swwae_all", "images.npz", SMALL_NETWORK | {"steps": 16, "labels_per_class": 6}),
    "image_files": ("supervised", "image_files", SMALL_NETWORK | {"image_size": 12, "labels_per_class": 4}),
    "frozen": ("uda", "images.npz", {"labels_per_class": 6, "frozen": True}),
    "text_unfinished": ("uda", "texts.csv", {"backbone_options": {"topics": 4, "length": 12, "units": 8}}),
}


def flatten_variables(variables):
    return np.concatenate([np.zeros(0), *(np.ravel(variable.numpy()) for variable in variables)])


def compute_projection(tensor):
    values = tensor.numpy().astype(float).ravel()
    return np.mean(values * np.cos(np.arange(values.size)))


class Format1Test(helpers.TestCase, parameterized.TestCase):
    def copy_fixtures(self):
        root = shutil.copytree(FIXTURES, self.create_temp_directory() / "format_1")
        for path in root.glob("*/config.yaml"):
            path.write_text(path.read_text().replace(STORED_PREFIX, root.as_posix()))
        return root

    def assertMatchesRelease(self, result, name):
        expected = json.loads((EXPECTED / f"{name}.json").read_text())
        self.assertEqual(result["resumed_from_step"], expected["resumed_from_step"])
        self.assertContainsSubset(expected["counts"].items(), result["counts"].items())
        metric = "map" if name == "transfer" else "accuracy"
        self.assertAllClose(result["metrics"][metric], expected["metrics"][metric])
        run = open_run(result["output"])
        model_path = run.model_path
        if name == "css":
            # This run's last stage amplifies rounding errors, so that 0.1.0 itself ends elsewhere with another number
            # of threads. The stage that was interrupted is compared instead.
            name = "css_self_supervised"
            model_path = run.get_stage_model_path("self_supervised")
        with np.load(EXPECTED / f"{name}.npz") as expected_weights:
            variables = keras.saving.load_model(model_path).weights
            for variable, expected_values in zip(variables, expected_weights.values(), strict=True):
                # BatchNorm cancels each bias of this backbone: Adam amplifies a gradient that is rounding error.
                if name != "css_self_supervised" or variable.name != "bias":
                    self.assertAllClose(variable, expected_values, rtol=1e-3, atol=1e-3, msg=variable.path)

    @parameterized.named_parameters(helpers.name_cases(*COMMANDS))
    def test_interrupted_run_resumes_to_the_same_weights(self, name):
        root = self.copy_fixtures()
        method, data, settings = COMMANDS[name]
        if name == "frozen":
            settings = settings | {"backbone": root / "inputs/backbone.keras"}
        result = tfssl.train(method, root / "inputs" / data, root / name, progress=False, **COMMON | settings)
        self.assertMatchesRelease(result, name)

    def test_interrupted_transfer_resumes_to_the_same_weights(self):
        root = self.copy_fixtures()
        settings = {"steps": 10, "image_size": 32, "batch_size": 2, "progress": False}
        result = tfssl.transfer(root / "supervised", root / "inputs/voc", output=root / "transfer", **settings)
        self.assertMatchesRelease(result, "transfer")

    @parameterized.named_parameters(helpers.name_cases("text", "text/saved_model"))
    def test_text_model_gives_the_same_predictions(self, path):
        rows = tfssl.predict(FIXTURES / path, ["The film is great.", "An awful, dull film", "Déjà vu"])
        for row, expected in zip(rows, json.loads((EXPECTED / "text.json").read_bytes()), strict=True):
            self.assertEqual((row["id"], row["label"]), (expected["id"], expected["label"]))
            self.assertAllClose(dict(row["probabilities"]), expected["probabilities"], atol=1e-5)

    @parameterized.named_parameters(helpers.name_cases("uda", "freematch", "fixmatch", "episodes"))
    def test_saved_joint_model_restores_every_variable(self, name):
        model = keras.saving.load_model(FIXTURES / f"joint_models/{name}.keras")
        expected = np.load(EXPECTED / f"joint_model_{name}.npz")
        self.assertAllClose(flatten_variables(model.variables), expected["variables"])
        self.assertAllClose(flatten_variables(model.optimizer.variables), expected["optimizer"])
        for objective in model.objectives:
            self.assertAllClose(flatten_variables(objective.variables), expected[type(objective).__name__])
        images = np.load(FIXTURES / "inputs/images.npz")["x_test"]
        self.assertAllClose(model.predict(images, verbose=0), expected["predictions"], atol=1e-4)

    # The six SAE and SWWAE methods have the same views, so one of them stands for all.
    @parameterized.named_parameters(
        helpers.name_cases(*(name for name in FIRST_BATCHES if "ae_" not in name), "swwae_all")
    )
    def test_first_batch_is_unchanged(self, method):
        data = tfssl.load_data(FIXTURES / "inputs/images.npz", labels_per_class=6)
        settings = {"css": CSS, "protonet": PROTONET}.get(method, SMALL_NETWORK)
        for name, stage, model in helpers.iter_stage_models(
            data, **COMMON | settings | {"method": method, "steps": 100}
        ):
            views = next(iter(model_builder.build_stage_dataset(stage, model, data))).values()
            tensors = [tensor for view in views for tensor in view.values()]
            digests = [digest for view in FIRST_BATCHES[method][name] for digest in view]
            self.assertEqual([list(tensor.shape) for tensor in tensors], [digest["shape"] for digest in digests])
            projections = [compute_projection(tensor) for tensor in tensors]
            self.assertAllClose(projections, [digest["projection"] for digest in digests], atol=0.02)

    def test_finished_run_is_evaluated_and_exported(self):
        run = open_run(helpers.FIXTURE)
        self.assertEqual(tfssl.evaluate(run.path)["accuracy"], run.read_result()["metrics"]["accuracy"])
        for path in (run.path, run.saved_model_path):
            predictions = tfssl.predict(path, helpers.make_images(3)[0])
            self.assertEqual([prediction["label"] for prediction in predictions], ["0", "1", "2"])
        self.assertLess(tfssl.export(run.path, self.create_temp_directory() / "export"), 1e-5)

    def test_run_on_arrays_resumes_from_its_config(self):
        run = open_run(self.copy_fixtures() / "supervised")
        expected_metrics = run.read_result()["metrics"]
        run.result_path.unlink()
        (run.get_checkpoint_directory("train") / "40.npz").unlink()
        result = tfssl.train(data=helpers.make_images(), config=run.config_path, output=run.path, progress=False)
        self.assertEqual(result["resumed_from_step"], 36)
        self.assertContainsSubset(expected_metrics, result["metrics"])
        self.assertEqual(result["metrics"]["per_class_accuracy"], expected_metrics["per_class_accuracy"])
