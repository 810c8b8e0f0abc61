"""The benchmark suites of speed.py. Each suite is one table, and each of its cases is a group of lines."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from timing import BenchmarkProcess, has_bfloat16

TUNING_LABELS = {False: "default", True: "tuned"}
MASKING_LABELS = {False: "mask rate 1", True: "mask rate 2/3"}


class BenchmarkContext(NamedTuple):
    data_directory: Path
    pytorch_python: str
    work_directory: Path  # Empty at the start of a suite.

    @property
    def cifar10_path(self) -> Path:
        return self.data_directory / "cifar10.npz"

    def create_pytorch_baselines(self, name: str, target: str, /, **arguments: object) -> dict[str, BenchmarkProcess]:
        """Returns a PyTorch benchmark with its default settings and with its tuned ones."""
        return {
            f"{name}, {label}": BenchmarkProcess(target, self.pytorch_python, is_tuned=is_tuned, **arguments)
            for is_tuned, label in TUNING_LABELS.items()
        }

    def write_exports(self, network: str, image_size: int) -> Path:
        directory = self.work_directory / f"{network}{image_size}"
        arguments = {"directory": directory, "network": network, "image_size": image_size}
        with BenchmarkProcess("tfssl_impl.write_exports", **arguments) as process:
            process.read_reply()
        return directory


class BenchmarkCase(NamedTuple):
    title: str
    variants: dict[str, BenchmarkProcess]  # tfssl's, by name. A single variant has the empty name.
    baselines: dict[str, BenchmarkProcess]


class BenchmarkSuite(NamedTuple):
    title: str
    generate_cases: Callable[[BenchmarkContext], Iterator[BenchmarkCase]]


def generate_uda_cases(context: BenchmarkContext) -> Iterator[BenchmarkCase]:
    tfssl_target = "tfssl_impl.create_uda_benchmark"
    semilearn_target = "semilearn_impl.create_uda_benchmark"
    for image_size, labeled_size, unlabeled_size, copy_counts in ((32, 16, 112, (1, 4)), (40, 12, 36, (1,))):
        sizes = {"image_size": image_size, "labeled_size": labeled_size, "unlabeled_size": unlabeled_size}
        variants = {}
        for copies, (is_masked, label) in itertools.product(copy_counts, MASKING_LABELS.items()):
            name = f"{label}, `copies={copies}`" if copies > 1 else label
            variants[name] = BenchmarkProcess(
                tfssl_target, path=context.cifar10_path, is_masked=is_masked, copies=copies, **sizes
            )
        baselines = context.create_pytorch_baselines("semilearn", semilearn_target, path=context.cifar10_path, **sizes)
        yield BenchmarkCase(f"{labeled_size} + {unlabeled_size} images of {image_size} pixels", variants, baselines)
    if has_bfloat16():
        arguments = {"path": context.cifar10_path, "image_size": 32, "labeled_size": 16, "unlabeled_size": 112}
        variants = {
            label: BenchmarkProcess(tfssl_target, is_masked=is_masked, precision="mixed_bfloat16", **arguments)
            for is_masked, label in MASKING_LABELS.items()
        }
        baselines = {
            name: BenchmarkProcess(
                semilearn_target, context.pytorch_python, is_tuned=is_tuned, use_bfloat16=is_tuned, **arguments
            )
            for name, is_tuned in (("semilearn, default, in float32", False), ("semilearn, tuned", True))
        }
        yield BenchmarkCase("16 + 112 images of 32 pixels, in bfloat16", variants, baselines)


def generate_randaugment_cases(context: BenchmarkContext) -> Iterator[BenchmarkCase]:
    for (image_size, batch_size), policy in itertools.product(((32, 128), (96, 48), (224, 16)), ("fixmatch", "uda")):
        arguments = {"path": context.cifar10_path, "image_size": image_size, "batch_size": batch_size}
        variants = {"": BenchmarkProcess("tfssl_impl.create_randaugment_benchmark", policy=policy, **arguments)}
        baselines = {"Pillow": BenchmarkProcess("pillow_impl.create_randaugment_benchmark", policy=policy, **arguments)}
        if (image_size, policy) == (224, "fixmatch"):
            for library in ("keras.layers", "keras_cv"):
                baselines[library] = BenchmarkProcess(
                    "keras_impl.create_randaugment_benchmark", library=library, **arguments
                )
        yield BenchmarkCase(f"`{policy}`, {batch_size} images of {image_size} pixels", variants, baselines)


def generate_step_cases(context: BenchmarkContext) -> Iterator[BenchmarkCase]:
    cases = [(method, "small_convnet", 64) for method in ("supervised", "rotnet", "lorot", "swwae")]
    cases += [("supervised", "small_convnet", 512), ("supervised", "wide_resnet", 48)]
    for method, network, batch_size in cases:
        arguments = {"path": context.cifar10_path, "method": method, "network": network, "batch_size": batch_size}
        variants = {"": BenchmarkProcess("tfssl_impl.create_step_benchmark", **arguments)}
        baselines = {"Keras": BenchmarkProcess("keras_impl.create_step_benchmark", **arguments)}
        baselines |= context.create_pytorch_baselines("PyTorch", "pytorch_impl.create_step_benchmark", **arguments)
        yield BenchmarkCase(f"{method}, `{network}`, {batch_size} images", variants, baselines)


def generate_unpooling_cases(context: BenchmarkContext) -> Iterator[BenchmarkCase]:
    for shape in ((64, 32, 32, 32), (8, 112, 112, 128)):
        variants = {"": BenchmarkProcess("tfssl_impl.create_unpooling_benchmark", shape=shape)}
        baselines = context.create_pytorch_baselines("PyTorch", "pytorch_impl.create_unpooling_benchmark", shape=shape)
        yield BenchmarkCase(" x ".join(map(str, shape)), variants, baselines)


def generate_fewshot_cases(context: BenchmarkContext) -> Iterator[BenchmarkCase]:
    path = context.data_directory / "cifar100.npz"

    def create_variants(mode: str) -> dict[str, BenchmarkProcess]:
        return {"": BenchmarkProcess("tfssl_impl.create_episode_benchmark", path=path, mode=mode)}

    def create_baselines(name: str, mode: str) -> dict[str, BenchmarkProcess]:
        return context.create_pytorch_baselines(name, "easyfsl_impl.create_episode_benchmark", path=path, mode=mode)

    yield BenchmarkCase(
        "A training episode of 105 images", create_variants("train"), create_baselines("easyfsl", "train")
    )
    baselines = create_baselines("easyfsl's loop", "loop") | create_baselines("easyfsl on features", "features")
    yield BenchmarkCase("Evaluating 600 episodes", create_variants("evaluate"), baselines)


def generate_serving_cases(context: BenchmarkContext) -> Iterator[BenchmarkCase]:
    for network in ("small_convnet", "wide_resnet"):
        directory = context.write_exports(network, 32)
        for batch_size, (label, flag) in itertools.product((1, 256), (("on", "1"), ("off", "0"))):
            tfssl_export, keras_export = (
                BenchmarkProcess(
                    "saved_model_impl.create_serving_benchmark",
                    environment={"TF_ENABLE_ONEDNN_OPTS": flag},
                    path=context.cifar10_path,
                    export_path=directory / name,
                    batch_size=batch_size,
                )
                for name in ("tfssl", "keras")
            )
            title = f"`{network}`, batch {batch_size}, oneDNN {label}"
            yield BenchmarkCase(title, {"": tfssl_export}, {"`model.export`": keras_export})


def generate_predict_cases(context: BenchmarkContext) -> Iterator[BenchmarkCase]:
    export_directory = context.write_exports("small_convnet", 64)
    source_paths = sorted((context.data_directory / "flowers").rglob("*.jpg"))
    for image_count in (1000, 10_000):
        image_directory = context.work_directory / str(image_count)
        image_directory.mkdir()
        for index, (left, top) in enumerate(np.random.default_rng(0).integers(0, 16, (image_count, 2)).tolist()):
            with Image.open(source_paths[index % len(source_paths)]) as image:
                image.crop((left, top, *image.size)).save(image_directory / f"{index}.jpg", quality=90)
        variant = BenchmarkProcess(
            "tfssl_impl.create_predict_benchmark",
            export_path=export_directory / "tfssl",
            image_directory=image_directory,
        )
        baselines = {
            f"Keras, batch {batch_size}": BenchmarkProcess(
                "keras_impl.create_predict_benchmark",
                model_path=export_directory / "model.keras",
                image_directory=image_directory,
                batch_size=batch_size,
            )
            for batch_size in (32, 256)
        }
        yield BenchmarkCase(f"{image_count:,} images", {"": variant}, baselines)


def generate_startup_cases(context: BenchmarkContext) -> Iterator[BenchmarkCase]:
    variants = {
        "`--help`": BenchmarkProcess("process_impl.create_python_benchmark", arguments=["-m", "tfssl", "--help"]),
        "`train`, to its first step": BenchmarkProcess("process_impl.create_first_step_benchmark"),
    }
    baseline = BenchmarkProcess("process_impl.create_python_benchmark", arguments=["-c", "import tensorflow"])
    yield BenchmarkCase("The CLI", variants, {"`import tensorflow`": baseline})


SUITES = {
    "uda": BenchmarkSuite("A UDA step on WRN-28-2", generate_uda_cases),
    "randaugment": BenchmarkSuite("RandAugment, in CPU time", generate_randaugment_cases),
    "steps": BenchmarkSuite("A training step at 32 pixels", generate_step_cases),
    "unpool": BenchmarkSuite("Pooling and unpooling, forward and backward", generate_unpooling_cases),
    "fewshot": BenchmarkSuite("5-way 5-shot on Conv-4", generate_fewshot_cases),
    "serving": BenchmarkSuite("The SavedModel, at 32 pixels", generate_serving_cases),
    "predict": BenchmarkSuite("`predict` on JPEG files, with `small_convnet` at 64 pixels", generate_predict_cases),
    "start": BenchmarkSuite("Start-up", generate_startup_cases),
}
