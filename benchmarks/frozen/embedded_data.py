"""The embedded data sets of the frozen-feature benchmarks, and their common command-line arguments."""

import argparse
import dataclasses
from pathlib import Path

import numpy as np
from sklearn import metrics

import tfssl
from tfssl import propagation
from tfssl.embeddings import Encoder


@dataclasses.dataclass(frozen=True)
class EmbeddedData:
    """Fully labelled training and test embeddings, with the embeddings of the class names if they are texts."""

    name: str
    train_embeddings: np.ndarray
    train_labels: np.ndarray
    test_embeddings: np.ndarray
    test_labels: np.ndarray
    name_embeddings: np.ndarray | None

    @property
    def class_count(self) -> int:
        return int(self.train_labels.max()) + 1

    def score_predictions(self, predictions: np.ndarray, balanced: bool) -> float:
        """Returns the test accuracy or the mean test recall of the classes, in percent."""
        if balanced:
            return 100 * metrics.recall_score(
                self.test_labels, predictions, labels=np.unique(self.test_labels), average="macro"
            )
        return 100 * metrics.accuracy_score(self.test_labels, predictions)

    def score_head(self, head: propagation.LinearHead, balanced: bool) -> float:
        return self.score_predictions(head.compute_logits(self.test_embeddings).argmax(axis=1), balanced)


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "data",
        nargs="+",
        type=Path,
        help="Fully labelled data for --backbone. Without --backbone, an .npz with train_embeddings, train_labels, "
        "test_embeddings, test_labels and, optionally, name_embeddings in the order of the sorted labels.",
    )
    parser.add_argument("--backbone", help="The pretrained encoder that embeds the data, through the embedding store.")
    parser.add_argument("--test", help="The test set, if the data has none.")
    parser.add_argument("--image_size", type=int)
    parser.add_argument("--draws", type=int, default=5, help="The number of seeds.")
    parser.add_argument("--balanced", action="store_true", help="Report balanced accuracy.")
    return parser


def load_embedded_data(path: Path, arguments: argparse.Namespace) -> EmbeddedData:
    if arguments.backbone:
        return embed_data(path, arguments)
    with np.load(path) as arrays:
        class_names, train_labels = np.unique(arrays["train_labels"], return_inverse=True)
        return EmbeddedData(
            path.stem,
            arrays["train_embeddings"],
            train_labels,
            arrays["test_embeddings"],
            np.searchsorted(class_names, arrays["test_labels"]),
            arrays.get("name_embeddings"),
        )


def embed_data(path: Path, arguments: argparse.Namespace) -> EmbeddedData:
    data = tfssl.load_data(path, test=arguments.test, image_size=arguments.image_size)
    encoder = Encoder.from_name(arguments.backbone, data.input_shape)
    name_embeddings = None
    if not data.input_shape:
        name_embeddings = encoder.embed(np.array(list(map(propagation.describe_class_name, data.class_names)), object))
    train_inputs, train_labels = data.labeled
    test_inputs, test_labels = data.test
    return EmbeddedData(
        path.stem, encoder.embed(train_inputs), train_labels, encoder.embed(test_inputs), test_labels, name_embeddings
    )


def draw_per_class(labels: np.ndarray, counts: int | np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Returns the indices of up to `counts` random examples of each class. A label of -1 is never drawn."""
    limits = np.broadcast_to(counts, labels.max() + 1)
    return np.concatenate(
        [generator.permutation(np.flatnonzero(labels == label))[:limit] for label, limit in enumerate(limits)]
    )


def print_row(*cells: object) -> None:
    """Prints one row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)
