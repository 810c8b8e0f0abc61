"""Times tfssl beside PyTorch on one pretrained encoder, and prints the results as JSON.

    python benchmarks/embedding_speed.py embed MODEL DATA PEER_PYTHON --count=N [--image_size=112]
    python benchmarks/embedding_speed.py train MODEL DATA PEER_PYTHON --count=N

`embed` times only the embedding, at equal resolution, with PyTorch at its fastest batch size and texts sorted by
length. `train` times whole processes: `tfssl train` on a cold store and again with twice the labels, and a
transformers and scikit-learn script at the model's defaults.

MODEL is a Hub ID. DATA is a directory with one subdirectory of images per class, or a CSV file with `text` and `label`
columns, from which `--count` examples are sampled. PEER_PYTHON needs torch, torchvision, transformers and scikit-learn.
"""

import argparse
import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

LABELS_PER_CLASS = 5
TEST_FRACTION = 0.2
SCRIPT_BATCH_SIZE = 32
PEER_BATCH_SIZES = (16, 32, 64)
WARMUP_COUNT = 32


def read_clock(arguments: argparse.Namespace) -> float:
    """Returns the wall time, or with `--cpu_time` the CPU time of this process and its finished children."""
    return sum(os.times()[:4]) if arguments.cpu_time else time.perf_counter()


def sample_examples(data: Path, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns `count` image paths or texts in a fixed random order, and their labels."""
    if data.is_dir():
        examples = [(str(path), path.parent.name) for path in sorted(data.rglob("*.jpg"))]
    else:
        with data.open(newline="", encoding="utf-8") as file:
            examples = [(row["text"], row["label"]) for row in csv.DictReader(file)]
    if count > len(examples):
        sys.exit(f"--count is {count}, but {data} has {len(examples)} examples.")
    items, labels = np.random.default_rng(0).permutation(np.array(examples, object))[:count].T
    return items, labels


def split_indices(labels: np.ndarray, labels_per_class: int) -> dict[str, np.ndarray]:
    """Returns the indices of the labelled, the unlabelled and the test examples."""
    test_indices, pool_indices = np.split(np.arange(len(labels)), [int(TEST_FRACTION * len(labels))])
    by_class = [pool_indices[labels[pool_indices] == label][:labels_per_class] for label in np.unique(labels)]
    labeled_indices = np.concatenate(by_class)
    return {"data": labeled_indices, "unlabeled": np.setdiff1d(pool_indices, labeled_indices), "test": test_indices}


def load_inputs(arguments: argparse.Namespace) -> np.ndarray:
    """Returns texts, or decoded images of `--image_size` pixels."""
    items, _ = sample_examples(arguments.data, arguments.count + WARMUP_COUNT)
    if not arguments.data.is_dir():
        return items
    return np.stack([Image.open(path).convert("RGB").resize((arguments.image_size,) * 2) for path in items])


def load_peer_encoder(arguments: argparse.Namespace, **processor_options):
    """Returns a function that embeds images or texts in batches with transformers."""
    import torch
    import transformers

    model = transformers.AutoModel.from_pretrained(arguments.model)
    has_images = arguments.data.is_dir()
    processor_class = transformers.AutoImageProcessor if has_images else transformers.AutoTokenizer
    processor = processor_class.from_pretrained(arguments.model, **processor_options)

    @torch.inference_mode()
    def embed_batch(batch: np.ndarray) -> torch.Tensor:
        if has_images:
            images = [Image.open(item).convert("RGB") if isinstance(item, str) else item for item in batch]
            return model(**processor(images, return_tensors="pt")).last_hidden_state[:, 0].clone()
        tokens = processor(list(batch), padding=True, truncation=True, max_length=256, return_tensors="pt")
        return (model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1)

    def embed_inputs(inputs: np.ndarray, batch_size: int) -> np.ndarray:
        batches = [embed_batch(inputs[start : start + batch_size]) for start in range(0, len(inputs), batch_size)]
        return torch.nn.functional.normalize(torch.cat(batches)).numpy()

    return embed_inputs


def time_peer_embedding(arguments: argparse.Namespace) -> dict:
    """Returns PyTorch's examples per second at each batch size."""
    inputs = load_inputs(arguments)
    options = {"do_resize": False, "do_center_crop": False} if arguments.data.is_dir() else {}
    embed_inputs = load_peer_encoder(arguments, **options)
    embed_inputs(inputs[:WARMUP_COUNT], SCRIPT_BATCH_SIZE)
    inputs = inputs[WARMUP_COUNT:]
    if not arguments.data.is_dir():
        inputs = np.array(sorted(inputs, key=len), object)
    rates = {}
    for batch_size in PEER_BATCH_SIZES:
        start = read_clock(arguments)
        embed_inputs(inputs, batch_size)
        rates[batch_size] = round(len(inputs) / (read_clock(arguments) - start), 1)
    return rates


def run_peer_script(arguments: argparse.Namespace) -> dict:
    """Embeds all the examples, fits a logistic regression on the labelled ones, and returns its test accuracy."""
    from sklearn.linear_model import LogisticRegression

    items, labels = sample_examples(arguments.data, arguments.count)
    embeddings = load_peer_encoder(arguments)(items, SCRIPT_BATCH_SIZE)
    splits = split_indices(labels, LABELS_PER_CLASS)
    classifier = LogisticRegression(C=20, max_iter=1000).fit(embeddings[splits["data"]], labels[splits["data"]])
    return {"accuracy": classifier.score(embeddings[splits["test"]], labels[splits["test"]])}


def run_process(arguments: argparse.Namespace, *command: str | Path) -> tuple[str, float]:
    """Returns a command's standard output and its duration in seconds."""
    start = read_clock(arguments)
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return output, round(read_clock(arguments) - start, 1)


def time_tfssl_embedding(arguments: argparse.Namespace, directory: Path) -> dict:
    """Returns tfssl's examples per second, including its store, for as many repetitions as PyTorch has."""
    from tfssl.embeddings import Encoder

    inputs = load_inputs(arguments)
    encoder = Encoder.from_name(f"hf://{arguments.model}", inputs.shape[1:])
    encoder.embed(inputs[:WARMUP_COUNT], progress=False)
    rates = []
    for repetition in range(len(PEER_BATCH_SIZES)):
        os.environ["TFSSL_CACHE"] = str(directory / f"cache{repetition}")
        start = read_clock(arguments)
        encoder.embed(inputs[WARMUP_COUNT:], progress=False)
        rates.append(round(arguments.count / (read_clock(arguments) - start), 1))
    return {"rates": rates}


def write_split(path: Path, items: np.ndarray, labels: np.ndarray, has_images: bool) -> Path:
    """Writes one split as a directory of images or a CSV file, and returns its path."""
    if has_images:
        for index, (item, label) in enumerate(zip(items, labels, strict=True)):
            (path / label).mkdir(parents=True, exist_ok=True)
            shutil.copy(item, path / label / f"{index}.jpg")
        return path
    path = path.with_suffix(".csv")
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *zip(items, labels, strict=True)])
    return path


def time_tfssl_training(arguments: argparse.Namespace, directory: Path) -> dict:
    """Returns the duration and the accuracy of `tfssl train`, on a cold store and then with twice the labels."""
    items, labels = sample_examples(arguments.data, arguments.count)
    results = {}
    for name, labels_per_class in (("cold", LABELS_PER_CLASS), ("warm", 2 * LABELS_PER_CLASS)):
        flags = [f"--backbone=hf://{arguments.model}", f"--output={directory / name}"]
        for split, indices in split_indices(labels, labels_per_class).items():
            split_labels = np.full(len(indices), "") if split == "unlabeled" else labels[indices]
            path = write_split(directory / f"{name}_{split}", items[indices], split_labels, arguments.data.is_dir())
            flags.append(f"--{split}={path}")
        _, seconds = run_process(arguments, sys.executable, "-m", "tfssl", "train", *flags)
        result = json.loads((directory / name / "result.json").read_text())
        results[name] = {"seconds": seconds, "accuracy": result["metrics"]["accuracy"]}
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=["embed", "train"])
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("peer_python")
    parser.add_argument("--count", type=int, required=True)
    parser.add_argument("--image_size", type=int, default=112)
    parser.add_argument("--only", choices=["tfssl", "pytorch"], help="Time only one side.")
    parser.add_argument("--cpu_time", action="store_true", help="Measure CPU seconds, for a machine that is shared.")
    parser.add_argument("--as_peer", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_peer:
        run_peer = time_peer_embedding if arguments.mode == "embed" else run_peer_script
        print(json.dumps(run_peer(arguments)))
        return
    if arguments.only != "pytorch":
        time_tfssl = time_tfssl_embedding if arguments.mode == "embed" else time_tfssl_training
        with tempfile.TemporaryDirectory() as directory:
            os.environ["TFSSL_CACHE"] = str(Path(directory, "cache"))
            print(json.dumps({"tfssl": time_tfssl(arguments, Path(directory))}), flush=True)
    if arguments.only != "tfssl":
        output, seconds = run_process(arguments, arguments.peer_python, __file__, *sys.argv[1:], "--as_peer")
        print(json.dumps({"pytorch": json.loads(output), "process_seconds": seconds}))


if __name__ == "__main__":
    main()
