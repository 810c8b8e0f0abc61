"""Measures the size, latency and accuracy of a run's exports, each in its own runtime.

python benchmarks/exports.py RUN
"""

import functools
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import tfssl  # isort: skip  (imported first, so that it can enable oneDNN)
import numpy as np
import onnxruntime
import tensorflow as tf
import timing

from tfssl.backbones import inference
from tfssl.storage.run import open_run


def load_predict_function(export_format: str, path: Path) -> Callable[[np.ndarray], np.ndarray]:
    if export_format == "onnx":
        session = onnxruntime.InferenceSession(path)
        return lambda images: session.run(["probabilities"], {"images": images})[0]
    if export_format == "litert":
        signature = tf.lite.Interpreter(str(path), num_threads=2).get_signature_runner()
        return lambda images: signature(images=images)["probabilities"]
    model = tf.saved_model.load(str(path))
    return lambda images: model.serve(images)["probabilities"].numpy()


def main(run: str) -> None:
    images, labels = open_run(run).load_test_set()
    print(timing.describe_hardware(), "\n| Format | MB | Milliseconds for 1 image | For 64 | Accuracy |")
    for export_format, int8 in (("saved_model", False), ("litert", False), ("litert", True), ("onnx", False)):
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "export")
            tfssl.export(run, path, export_format, int8=int8)
            byte_count = sum(file.stat().st_size for file in Path(directory).rglob("*") if file.is_file())
            predict = load_predict_function(export_format, path)
            cells = [f"{export_format}, int8" if int8 else export_format, f"{byte_count / 1e6:.2f}"]
            for batch_size in (1, 64):
                seconds = timeit.repeat(functools.partial(predict, images[:batch_size]), number=1, repeat=50)
                cells.append(f"{1000 * np.median(seconds):.2f}")
            accuracy = np.mean(inference.apply_in_batches(predict, images).argmax(-1) == labels)
        print("|", " | ".join([*cells, f"{accuracy:.1%}"]), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
