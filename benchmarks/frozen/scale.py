"""Times propagation, selection and the labelling page on a large pool of noisy mixtures of real embeddings."""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.frozen import embedded_data
from benchmarks.frozen.embedded_data import EmbeddedData, draw_per_class, print_row
from tfssl import propagation
from tfssl.data.source import TableOptions
from tfssl.labeling import server
from tfssl.labeling.examples import LabelingExamples
from tfssl.labeling.label_store import LabelStore
from tfssl.labeling.label_table import LabelTable
from tfssl.labeling.session import LabelingSession

SECONDS_PER_ANSWER = 0.2


def enlarge_pool(data: EmbeddedData, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns `size` embeddings and their labels. Each mixes two examples of one class with Gaussian noise."""
    generator = np.random.default_rng(0)
    labels = generator.choice(data.train_labels, size)
    embeddings = generator.standard_normal((size, data.train_embeddings.shape[1]), np.float32)
    embeddings *= 0.3 * data.train_embeddings.std(axis=0)
    for label in range(data.class_count):
        members = data.train_embeddings[data.train_labels == label]
        mask = labels == label
        embeddings[mask] += 0.7 * generator.choice(members, mask.sum()) + 0.3 * generator.choice(members, mask.sum())
    return embeddings, labels


def time_propagation(data: EmbeddedData, embeddings: np.ndarray, labels: np.ndarray) -> None:
    indices = draw_per_class(labels, 5, np.random.default_rng(0))
    start = time.perf_counter()
    result = propagation.feature_propagation(embeddings[indices], labels[indices], embeddings, data.class_count)
    print_row("feature_propagation", f"{time.perf_counter() - start:.1f} s", result.reason)
    print_row("Peak memory", f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")


def time_selection(embeddings: np.ndarray) -> None:
    for count in (50, 1000):
        start = time.perf_counter()
        propagation.select_examples(embeddings, np.full(len(embeddings), -1), count)
        print_row(f"select_examples, {count}", f"{time.perf_counter() - start:.1f} s")


def time_page(embeddings: np.ndarray, labels: np.ndarray, output: Path, answer_count: int) -> None:
    """Times the two requests between an answer and the next example, while the graph and the heads are computed."""
    texts = np.array([f"text {index}" for index in range(len(labels))], object)
    examples = LabelingExamples(texts, texts, None, np.full(len(texts), None), np.full(len(texts), ""), embeddings)
    table = LabelTable(output, examples, TableOptions())
    store = LabelStore(table, examples, TableOptions(), map(str, np.unique(labels)), 0.2, seed=0)
    seconds = []
    with LabelingSession(examples, store, "", 0.2, seed=0) as session:
        client = server.create_app(session, "token").test_client()
        for _ in range(answer_count):
            index = session.list_next_examples(1)[0]["index"]
            start = time.perf_counter()
            client.post("/token/edits", json={"changes": [{"index": index, "label": str(labels[index])}]})
            client.get("/token/examples")
            seconds.append(time.perf_counter() - start)
            time.sleep(SECONDS_PER_ANSWER)
        label_count = session.get_status()["label_count"]
    print_row(f"Next example, {label_count} labels", f"median {np.median(seconds):.3f} s, at most {max(seconds):.3f} s")


def main(argv: list[str] | None = None) -> None:
    parser = embedded_data.create_parser(__doc__)
    parser.add_argument("--size", type=int, default=200_000, help="Selection and the page use half of this pool.")
    parser.add_argument("--answer_count", type=int, default=150)
    arguments = parser.parse_args(argv)
    data = embedded_data.load_embedded_data(arguments.data[0], arguments)
    embeddings, labels = enlarge_pool(data, arguments.size)
    time_propagation(data, embeddings, labels)
    half = arguments.size // 2
    time_selection(embeddings[:half])
    with tempfile.TemporaryDirectory() as directory:
        time_page(embeddings[:half], labels[:half], Path(directory) / "labels.csv", arguments.answer_count)


if __name__ == "__main__":
    main()
