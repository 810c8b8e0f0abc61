"""Times each feature through the CLI, Keras and the SavedModel, at two data set sizes.

    python benchmarks/interfaces.py DATA_DIRECTORY

DATA_DIRECTORY contains cifar10.npz and the tables of prepare_reviews.py.
"""

import csv
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import tfssl  # isort: skip  (imported first, so that it can enable oneDNN)
import keras
import numpy as np
import tensorflow as tf
import timing

from tfssl.backbones import inference

EXAMPLE_COUNTS = (2000, 20_000)
STEPS = 200


def write_images(data_directory: Path, example_count: int, work_directory: Path) -> tuple[Path, np.ndarray]:
    with np.load(data_directory / "cifar10.npz") as arrays:
        images = arrays["x_train"][:example_count]
        labels = arrays["y_train"][:example_count]
    path = work_directory / "images.npz"
    np.savez(path, x_train=images, y_train=labels)
    return path, images


def write_texts(data_directory: Path, example_count: int, work_directory: Path) -> tuple[Path, np.ndarray]:
    with (data_directory / "reviews_train.csv").open(encoding="utf-8", newline="") as file:
        header, *records = list(csv.reader(file))[: example_count + 1]
    path = work_directory / "texts.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *records])
    return path, np.array([record[header.index("text")] for record in records], object)


def create_cli_call(*arguments: object) -> Callable[[], object]:
    command = [sys.executable, "-m", "tfssl", *map(str, arguments)]
    return lambda: subprocess.run(command, check=True, capture_output=True)


def generate_calls(path: Path, inputs: np.ndarray, work_directory: Path) -> Iterator[tuple[str, Callable[[], object]]]:
    """Yields each feature's title and call. A call may depend on the outputs of the earlier ones."""
    run_directory = work_directory / "run"
    data_flag = f"--data={path}"
    backbone_name = "bag_of_words" if inputs.dtype == object else "small_convnet"
    training_flags = ["--method=uda", f"--backbone={backbone_name}", "--labels_per_class=50", f"--steps={STEPS}"]
    yield "CLI: `check`", create_cli_call("check", data_flag)
    yield (
        f"`train`, {STEPS} steps of `uda`",
        create_cli_call("train", data_flag, *training_flags, f"--output={run_directory}"),
    )
    for command in ("evaluate", "predict", "suggest"):
        yield f"`{command}`", create_cli_call(command, run_directory, data_flag)
    yield "`export`", create_cli_call("export", run_directory, f"--output={work_directory / 'export'}")

    data = tfssl.load_data(path, labels_per_class=50)
    backbone = tfssl.backbones.build(backbone_name, data.training_inputs(), {})
    model = tfssl.JointModel(backbone, data.class_names, [tfssl.Supervised(), tfssl.UDA()])
    model.compile(keras.optimizers.Adam())
    yield (
        f"Keras: `fit`, {STEPS} steps",
        lambda: model.fit(model.batches(data, 32, 64), steps_per_epoch=STEPS, verbose=0),
    )
    yield "`predict`", lambda: model.predict(inputs, verbose=0)

    saved_model = tf.saved_model.load(str(run_directory / "saved_model"))
    yield (
        "SavedModel, in batches of 128",
        lambda: inference.apply_in_batches(lambda batch: saved_model.serve(batch)["label"], inputs),
    )


def main(data_directory: str) -> None:
    columns = {}
    for modality, write_data in (("images", write_images), ("texts", write_texts)):
        for example_count in EXAMPLE_COUNTS:
            column = []
            with tempfile.TemporaryDirectory() as work_directory:
                path, inputs = write_data(Path(data_directory), example_count, Path(work_directory))
                for title, call in generate_calls(path, inputs, Path(work_directory)):
                    start = time.perf_counter()
                    call()
                    column.append((title, f"{time.perf_counter() - start:.1f}"))
            columns[f"{example_count:,} {modality}"] = column
    print(timing.describe_hardware())
    print("| Seconds |", " | ".join(columns), "|\n" + "|---" * (1 + len(columns)) + "|")
    for cells in zip(*columns.values(), strict=True):
        titles, seconds = zip(*cells, strict=True)
        print("|", " | ".join([titles[0], *seconds]), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
