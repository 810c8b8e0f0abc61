"""Synthetic data, tiny networks, and shortcuts for running tfssl."""

import contextlib
import csv
import io
import tempfile
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

import tfssl
from tfssl.cli.main import run_command
from tfssl.cli.parser import parse_arguments
from tfssl.config import resolver
from tfssl.config.loader import load_user_config
from tfssl.engine import inputs, model_builder
from tfssl.methods.run_info import BackboneInfo, DatasetInfo, DeviceInfo
from tfssl.objectives.base import BuildContext, NetworkOutputs, Step
from tfssl.storage.run_directory import RunDirectory
from tfssl.training import distribute

ROOT = Path(__file__).parent.parent
FIXTURE = ROOT / "tests/compatibility/format_1/supervised"
TINY = {"backbone_options": {"width": 8, "depth": 3}, "batch_size": 8, "unlabeled_batch_size": 8, "progress": False}


class TestCase(tf.test.TestCase):
    def create_temp_directory(self):
        return Path(tempfile.mkdtemp(dir=self.get_temp_dir()))

    def assertRaisesUserError(self, message):
        return self.assertRaisesRegex(tfssl.UserError, message)


get_mirrored_strategy = distribute.get_strategy  # It mirrors over the two logical CPUs of conftest.py.


def use_two_replicas():
    return mock.patch.object(distribute, "get_strategy", get_mirrored_strategy)


def make_noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def name_cases(*names):
    """Returns the arguments of `parameterized.named_parameters` for tests that take one string."""
    return [(name, name) for name in names]


def make_images(count=60, side=12, classes=3, seed=0):
    """The class is the bright channel, and the top rows are darker, so both class and rotation can be learned."""
    labels = np.arange(count) % classes
    images = make_noise(count, side, side, 3, seed=seed) // 4
    images[np.arange(count), side // 3 :, :, labels % 3] += 180
    return images, labels


def make_texts(count=60, seed=0):
    rng = np.random.default_rng(seed)
    moods = {"bad": ["awful", "dull", "poor"], "good": ["great", "fine", "lovely"]}
    labels = [list(moods)[index % 2] for index in range(count)]
    return [
        f"The film {seed}{index} is {' and '.join(rng.choice(moods[label], 3))}." for index, label in enumerate(labels)
    ], labels


def make_data(**options):
    return tfssl.load_data(
        make_images(), make_images(seed=1)[0], make_images(15, seed=2), make_images(30, seed=3), **options
    )


def write_npz(path, **options):
    x, y = make_images(**options)
    x_test, y_test = make_images(**options | {"count": 30, "seed": 1})
    np.savez(path, x_train=x, y_train=y, x_test=x_test, y_test=y_test)
    return path


def write_image_directory(root, names=("a", "b", "c"), **options):
    for index, (image, label) in enumerate(zip(*make_images(classes=len(names), **options), strict=True)):
        (root / names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / names[label] / f"{index}.png")
    return root


def make_backbone(batch_norm=False, side=12):
    keras.utils.set_random_seed(0)
    norm = [keras.layers.BatchNormalization(momentum=0.5)] if batch_norm else []
    stem = [keras.Input((side, side, 3)), keras.layers.Rescaling(1 / 64, -1), keras.layers.Conv2D(6, 3)]
    return keras.Sequential([*stem, *norm, keras.layers.ReLU()])


def make_model(objectives=None, batch_norm=False, optimizer=None, jit_compile="auto", **options):
    model = tfssl.JointModel(make_backbone(batch_norm), ["0", "1", "2"], objectives, **options)
    model.compile(optimizer or keras.optimizers.SGD(0.1, momentum=0.9), jit_compile=jit_compile)
    return model


def attach_objective(objective, classes=3):
    network = tfssl.backbones.adapt(make_backbone())
    objective.attach(BuildContext(network, [objective], [], classes, False, network.output))
    return objective


def make_logits_step(objectives, views, progress=0.0):
    """A step whose network passes its inputs on, so that a test can specify the logits."""
    views = tf.nest.map_structure(
        tf.convert_to_tensor,
        {k: {f: np.asarray(x) if not tf.is_tensor(x) else x for f, x in v.items()} for k, v in views.items()},
    )
    step = Step(objectives, lambda x: NetworkOutputs(x, x), views, tf.constant(progress), tf.constant([0, 0]))
    step.prepare()
    return step


def as_float32(values):
    return np.array(values, np.float32)


def resolve_config(data, config=None, device=DeviceInfo(), backbone_info=BackboneInfo(), **settings):  # noqa: B008
    return resolver.resolve_config(
        load_user_config(config, settings), DatasetInfo.from_data(data), backbone_info, device
    )


def iter_stage_models(data, config=None, **settings):
    resolved = resolve_config(data, config, **settings)
    return model_builder.iter_stage_models(resolved, data, inputs.build_initial_backbone(resolved, data))


def run_cli(*arguments):
    """Returns the exit status, standard output and standard error of a command."""
    with contextlib.redirect_stdout(io.StringIO()) as stdout, contextlib.redirect_stderr(io.StringIO()) as stderr:
        status = run_command(parse_arguments(["tfssl", *map(str, arguments)]))
    return status, stdout.getvalue(), stderr.getvalue()


def write_table(path, *rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def call_after_step(step, action):
    """Patches training to call `action` when it has logged `step`, and before it saves that step."""
    append_metrics = RunDirectory.append_metrics

    def append_and_call(run, record):
        append_metrics(run, record)
        if record["step"] == step:
            action()

    return mock.patch.object(RunDirectory, "append_metrics", append_and_call)


def raise_after_step(step, error=KeyboardInterrupt):
    return call_after_step(step, mock.Mock(side_effect=error))
