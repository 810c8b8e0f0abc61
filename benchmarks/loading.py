"""Measures data loading: many small files, 12-megapixel images beside Keras's loader, and texts.

python benchmarks/loading.py WORK_DIRECTORY FLOWERS_DIRECTORY reviews_train.csv [small_images|large_images|texts ...]
"""

import functools
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import tfssl  # isort: skip  (imported first, so that it can enable oneDNN)
import keras
import numpy as np
import tensorflow as tf
import timing
from PIL import Image

from tfssl.data import disk_cache


def time_functions(functions: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Prints and returns the median milliseconds of each function."""

    def time_calls(function: Callable[[], object], call_count: int) -> float:
        return timeit.timeit(function, number=call_count) / call_count

    timers = {name: functools.partial(time_calls, function) for name, function in functions.items()}
    seconds = timing.time_interleaved(timers)
    medians = {name: round(1000 * statistics.median(values), 2) for name, values in seconds.items()}
    print(timing.describe_hardware(), medians)
    return medians


def clear_image_cache() -> None:
    shutil.rmtree(disk_cache.get_cache_directory(), ignore_errors=True)


def write_small_images(directory: Path, flowers_directory: Path, image_count: int) -> None:
    """Writes distinct 64-pixel crops into five class directories."""
    sources = [Image.open(path).resize((160, 160)) for path in sorted(flowers_directory.glob("*/*.jpg"))]
    for index, source in zip(range(image_count), itertools.cycle(sources), strict=False):
        left, top = divmod(index // len(sources), 20)
        path = directory / str(index % len(sources) // 100) / f"{index}.jpg"
        path.parent.mkdir(exist_ok=True, parents=True)
        source.crop((4 * left, 4 * top, 4 * left + 64, 4 * top + 64)).save(path)


def measure_small_images(work_directory: Path, flowers_directory: Path) -> None:
    """Times a short run of the CLI with an empty image cache and with a filled one."""
    run_directory = work_directory / "run"
    for image_count in (20_000, 200_000):
        directory = work_directory / f"small_{image_count}"
        if not directory.exists():
            write_small_images(directory, flowers_directory, image_count)
        clear_image_cache()
        flags = [f"--data={directory}", f"--output={run_directory}", "--steps=20"]
        for cache_state in ("empty", "filled"):
            shutil.rmtree(run_directory, ignore_errors=True)
            start = time.time()
            command = [sys.executable, "-m", "tfssl", "train", *flags]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
                _, status, usage = os.wait4(process.pid, 0)
            if status:
                raise RuntimeError(f"{command} failed with status {status}.")
            loading_seconds = (run_directory / "run.json").stat().st_mtime - start
            print(
                f"{image_count:,} files, {cache_state} cache: loaded at {loading_seconds:.0f} s, "
                f"finished at {time.time() - start:.0f} s, peak memory {usage.ru_maxrss / 1e6:.2f} GB"
            )


def write_large_images(directory: Path, flowers_directory: Path, noise_amplitude: int) -> None:
    """Writes enlarged images of 4032x3024. An amplitude of 6 makes the files as large as a phone camera's."""
    noise = np.random.default_rng(0).integers(-noise_amplitude, noise_amplitude + 1, (3024, 4032, 3))
    for index, source_path in enumerate(sorted(flowers_directory.glob("*/*.jpg"))[::32]):
        path = directory / str(index % 2) / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = np.asarray(Image.open(source_path).resize((4032, 3024))) + noise
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=90)


def load_with_tfssl(directory: Path, image_size: int) -> None:
    clear_image_cache()
    tfssl.load_data(directory, image_size=image_size)


def load_with_keras(directory: Path, image_size: int) -> None:
    list(keras.utils.image_dataset_from_directory(directory, image_size=(image_size, image_size), verbose=False))


def measure_large_images(work_directory: Path, flowers_directory: Path) -> None:
    for noise_amplitude, image_size in itertools.product((0, 6), (64, 224)):
        directory = work_directory / f"large_{noise_amplitude}"
        if not directory.exists():
            write_large_images(directory, flowers_directory, noise_amplitude)
        sizes = [path.stat().st_size for path in directory.glob("*/*")]
        print(f"{len(sizes)} images of {np.mean(sizes) / 1e6:.1f} MB at {image_size} pixels, with an empty cache:")
        loaders = {"tfssl": load_with_tfssl, "Keras": load_with_keras}
        time_functions({name: functools.partial(load, directory, image_size) for name, load in loaders.items()})


def measure_texts(work_directory: Path, reviews_path: Path) -> None:
    start = time.perf_counter()
    data = tfssl.load_data(reviews_path)
    print(f"Reading the table: {sum(data.counts.values()) / (time.perf_counter() - start):,.0f} texts a second")
    model = tfssl.JointModel(tfssl.backbones.bag_of_words(data.labeled.inputs[:4000]), data.class_names, [tfssl.UDA()])
    model.export(work_directory / "text_export")
    saved_model = tf.saved_model.load(work_directory / "text_export")
    batches = iter(model.batches(data, 2, 256))
    texts = tf.constant(data.test.inputs[:256])
    medians = time_functions({"augmentation": lambda: next(batches), "SavedModel": lambda: saved_model.serve(texts)})
    print({name: f"{256_000 / milliseconds:,.0f} texts a second" for name, milliseconds in medians.items()})


def main(work_directory: str, flowers_directory: str, reviews_path: str, *names: str) -> None:
    os.environ["TFSSL_CACHE"] = str(Path(work_directory, "cache"))
    measurements = {
        "small_images": lambda: measure_small_images(Path(work_directory), Path(flowers_directory)),
        "large_images": lambda: measure_large_images(Path(work_directory), Path(flowers_directory)),
        "texts": lambda: measure_texts(Path(work_directory), Path(reviews_path)),
    }
    for name in names or measurements:
        measurements[name]()


if __name__ == "__main__":
    main(*sys.argv[1:])
