"""Converts the four IDX files of Fashion-MNIST to an .npz file.

    python benchmarks/prepare_fashion_mnist.py IDX_DIRECTORY OUTPUT.npz [--demo]

Debian's dataset-fashion-mnist package has the files. The output contains 10,100 training images, 4,000 other training
images for validation, and the 10,000 test images. With --demo it has 1,000 validation and 2,000 test images, which is
the demo data of the package.
"""

import gzip
import sys
from pathlib import Path

import numpy as np

CLASS_NAMES = ["t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot"]
TRAINING_SIZE = 10_100


def read_split(directory: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    images = gzip.decompress((directory / f"{split}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((directory / f"{split}-labels-idx1-ubyte.gz").read_bytes())
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28), np.frombuffer(labels, np.uint8, offset=8)


def main(idx_directory: str, output_path: str, *flags: str) -> None:
    images, labels = read_split(Path(idx_directory), "train")
    test_images, test_labels = read_split(Path(idx_directory), "t10k")
    validation_size = 1000 if "--demo" in flags else 4000
    test_size = 2000 if "--demo" in flags else 10_000
    np.savez_compressed(
        output_path,
        x_train=images[:TRAINING_SIZE],
        y_train=labels[:TRAINING_SIZE],
        x_val=images[-validation_size:],
        y_val=labels[-validation_size:],
        x_test=test_images[:test_size],
        y_test=test_labels[:test_size],
        class_names=CLASS_NAMES,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
