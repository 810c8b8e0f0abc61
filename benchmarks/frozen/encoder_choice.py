"""Compares encoders by their labels-only heads. Each .npz holds the same examples, and the first is the default."""

import numpy as np

from benchmarks.frozen import embedded_data
from benchmarks.frozen.embedded_data import draw_per_class, print_row
from tfssl import propagation


def main(argv: list[str] | None = None) -> None:
    parser = embedded_data.create_parser(__doc__)
    parser.add_argument("--labels_per_class", type=int, nargs="+", default=[5, 20])
    arguments = parser.parse_args(argv)
    candidates = [embedded_data.load_embedded_data(path, arguments) for path in arguments.data]
    labels = candidates[0].train_labels
    print_row("Labels per class", *(data.name for data in candidates), "Chosen")
    for count in arguments.labels_per_class:
        rows = []
        for seed in range(arguments.draws):
            indices = draw_per_class(labels, count, np.random.default_rng(seed))
            embeddings = {data.name: data.train_embeddings[indices] for data in candidates}
            scores = {}
            for data in candidates:
                head = propagation.fit_baseline_head(embeddings[data.name], labels[indices], data.class_count)
                scores[data.name] = data.score_head(head, arguments.balanced)
            rows.append([*scores.values(), scores[propagation.choose_encoder(embeddings, labels[indices])]])
        print_row(count, *(f"{score:.1f}" for score in np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
