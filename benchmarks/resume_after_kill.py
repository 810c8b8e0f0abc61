"""Kills runs at random times, resumes them, and compares their final weights with those of uninterrupted runs.

    python benchmarks/resume_after_kill.py WORK_DIRECTORY [KILLS_PER_METHOD] [METHOD ...]

Each attempt is a fork of this process, made before TensorFlow has run anything, so TensorFlow is imported only once.
"""

import json
import multiprocessing
import random
import signal
import sys
import time
import zipfile
from pathlib import Path

import h5py
import numpy as np

import tfssl
from tfssl.methods import METHODS

SETTINGS = {"steps": 100, "batch_size": 8, "unlabeled_batch_size": 8, "backbone_options": {"width": 8}}


def train_until_timeout(method: str, run_directory: Path, timeout: float | None) -> bool:
    """Returns whether the run finished within `timeout` seconds. Otherwise it is killed."""
    arguments = {"method": method, "data": run_directory.parent / "data.npz", "output": run_directory, **SETTINGS}
    process = multiprocessing.get_context("fork").Process(target=tfssl.train, kwargs=arguments | {"progress": False})
    process.start()
    process.join(timeout)
    process.kill()
    process.join()
    if process.exitcode not in (0, -signal.SIGKILL):
        raise RuntimeError(f"Training {method} failed with exit code {process.exitcode}.")
    return process.exitcode == 0


def read_logged_steps(run_directory: Path) -> list[int]:
    """Returns the steps of the complete lines of metrics.jsonl."""
    path = run_directory / "metrics.jsonl"
    if not path.exists():
        return []
    return [json.loads(line)["step"] for line in path.read_text().split("\n")[:-1]]


def read_weights(run_directory: Path) -> list[bytes]:
    weights = []

    def append_dataset(name: str, entry: object) -> None:
        if isinstance(entry, h5py.Dataset):
            weights.append(entry[()].tobytes())

    with zipfile.ZipFile(run_directory / "model.keras") as archive, h5py.File(archive.open("model.weights.h5")) as file:
        file.visititems(append_dataset)
    return weights


def main(work_directory: str, kills_per_method: str = "3", *methods: str) -> None:
    root = Path(work_directory)
    root.mkdir(parents=True, exist_ok=True)
    images = np.random.default_rng(0).integers(0, 256, (200, 16, 16, 3), np.uint8)
    np.savez(root / "data.npz", x_train=images, y_train=np.arange(200) % 10)
    generator = random.Random(0)
    for method in methods or METHODS:
        reference = root / f"{method}-uninterrupted"
        resumed = root / f"{method}-resumed"
        start = time.monotonic()
        train_until_timeout(method, reference, None)
        seconds = time.monotonic() - start
        kill_steps = []
        for _ in range(int(kills_per_method)):
            if train_until_timeout(method, resumed, generator.uniform(0.1, 0.8) * seconds):
                break
            kill_steps.append(max(read_logged_steps(resumed), default=0))
        train_until_timeout(method, resumed, None)
        is_identical = all(read(resumed) == read(reference) for read in (read_weights, read_logged_steps))
        verdict = "are identical" if is_identical else "DIFFER"
        print(f"{method}: killed after steps {kill_steps}; the weights and logged steps {verdict}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
