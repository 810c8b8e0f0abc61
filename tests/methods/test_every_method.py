"""What holds for every method that trains by steps."""

import numpy as np
from absl.testing import parameterized

import tfssl
from tests import helpers
from tfssl.engine import model_builder
from tfssl.methods import METHODS
from tfssl.methods.frozen import HEAD_METHODS
from tfssl.storage.run import TrainingRun

# `sae_first` and `swwae_all` together have both kinds of unpooling, and every stage and loss of these four.
DECODER_VARIANTS = ("sae_layerwise", "sae_all", "swwae_first", "swwae_layerwise")
# These are `supervised_strong` and `uda` with other options.
OPTION_VARIANTS = ("supervised", "fixmatch")
STEP_METHODS = [name for name in METHODS if name not in (*HEAD_METHODS, *DECODER_VARIANTS, *OPTION_VARIANTS)]
LOSSES_BY_METHOD_PREFIX = {
    "supervised": [],
    "protonet": ["prototype"],
    "css": ["prototype", "simsiam", "condition", "fusion"],
    "uda": ["consistency"],
    "freematch": ["consistency", "fairness"],
    "softmatch": ["consistency"],
    "mixmatch": ["consistency"],
    "vat": ["consistency", "entropy"],
    "rot": ["rotation"],
    "lorot": ["lorot"],
    "sae": ["reconstruction"],
    "swwae": ["reconstruction"],
}
FEW_SHOT = {"protonet": {}, "css": {"objectives": {"prototype": {"projection": 16}, "simsiam": {"units": 16}}}}
# Augmentation is slow to compile. These have the other methods' operations, and the replay test compiles those of CSS.
AUGMENTED_ON_DEVICE = ("uda", "mixmatch", "rotation", "lorot_i", "lorot_e", "protonet")
# Each of them ends with another kind of network: the other methods' exports are the same as UDA's.
EXPORTED_METHODS = ("uda", "rotnet", "css")
RUN_FILES = "config.yaml result.json metrics.jsonl checkpoints tensorboard model.keras saved_model report.html".split()  # noqa: SIM905


def get_settings(method):
    settings = {"batch_size": 8, "unlabeled_batch_size": 8}
    if method in FEW_SHOT:
        return settings | {"backbone_options": {"width": 8}, "episodes": {"shot": 2, "query": 2}, **FEW_SHOT[method]}
    if method.startswith(("sae", "swwae")) and not method.endswith("_all"):  # The `_all` variant covers these stages.
        settings["stages"] = {"classifier": {"share": 0}, "layerwise_decoder": {"share": 0}}
    return settings | {"backbone_options": {"width": 8, "depth": 2}}


def get_expected_losses(method):
    losses = set() if method in FEW_SHOT else {"supervised"}
    for prefix, names in LOSSES_BY_METHOD_PREFIX.items():
        if any(part.startswith(prefix) for part in method.split("+")):
            losses.update(names)
    return losses


class EveryMethodTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.named_parameters(helpers.name_cases(*STEP_METHODS, "uda+rotation"))
    def test_learns_on_two_replicas_resumes_reloads_and_exports(self, method):
        root = self.create_temp_directory()
        run = TrainingRun(root / "run")
        data = helpers.write_npz(root / "data.npz")
        settings = get_settings(method) | {"steps": 60, "labels_per_class": 8, "validations": 1, "progress": False}
        settings["optimizer"] = {"learning_rate": 0.03}
        with helpers.use_two_replicas(), helpers.raise_after_step(60), self.assertRaises(KeyboardInterrupt):
            tfssl.train(method, data, run.path, **settings)
        result = tfssl.train(method, data, run.path, **settings)
        self.assertBetween(result["resumed_from_step"], 50, 59)
        self.assertGreater(result["metrics"]["accuracy"], 0.6)
        self.assertContainsSubset({"labeled": 24, "unlabeled": 36, "test": 30}.items(), result["counts"].items())
        self.assertContainsSubset(RUN_FILES, [path.name for path in run.path.iterdir()])

        records = run.read_metrics()
        steps = [record["step"] for record in records]
        self.assertGreaterEqual(len(steps), 20)
        self.assertEqual((steps, steps[-1]), (sorted(set(steps)), 60))
        losses = {key.removeprefix("loss/") for record in records for key in record if key.startswith("loss/")}
        self.assertEqual(losses, get_expected_losses(method))

        images, labels = run.load_test_set()
        self.assertEqual(np.mean(np.argmax(run.load_classifier()(images), -1) == labels), result["metrics"]["accuracy"])
        if method in EXPORTED_METHODS:
            for name in ("model.tflite", "model.onnx"):
                self.assertLess(tfssl.export(run.path, root / name), 1e-3)

    @parameterized.named_parameters(helpers.name_cases(*STEP_METHODS))
    def test_compiles_under_xla_in_mixed_precision_with_its_augmentation(self, method):
        data = helpers.make_data()
        settings = get_settings(method) | {"method": method, "steps": 40, "xla": True, "precision": "mixed_float16"}
        settings["on_device"] = method in AUGMENTED_ON_DEVICE
        for _, stage, model in helpers.iter_stage_models(data, **settings):
            dataset = model_builder.build_stage_dataset(stage, model, data)
            history = model.fit(dataset, steps_per_epoch=2, verbose=0).history
            self.assertTrue(model.use_xla)
            self.assertTrue(np.isfinite(history["loss"][0]))
