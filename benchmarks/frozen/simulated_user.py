"""Compares the labelling page's selection and head with random labels and a logistic regression."""

import argparse

import numpy as np

from benchmarks.frozen import embedded_data
from benchmarks.frozen.embedded_data import EmbeddedData, print_row
from tfssl import propagation
from tfssl.labeling import sampling
from tfssl.labeling.learner import Learner

LABELS_PER_CLASS = (1, 2, 3, 4, 5, 7, 10, 14, 20)
RANDOM_FRACTION = 0.2


def simulate_session(data: EmbeddedData, seed: int, balanced: bool) -> list[float]:
    """Answers the chosen examples with their true labels, and refits at each of `LABELS_PER_CLASS`."""
    groups = np.arange(len(data.train_labels))
    is_reserved = sampling.reserve_test_examples(groups, {}, RANDOM_FRACTION, seed)
    learner = Learner(data.train_embeddings, groups, is_reserved, seed)
    learner.build_graph()
    chosen: list[int] = []
    classifier = None
    scores = []
    for count in LABELS_PER_CLASS:
        chosen += learner.select_candidates(classifier, chosen, count * data.class_count - len(chosen))
        classifier = learner.fit_classifier(tuple((index, str(data.train_labels[index])) for index in chosen))
        predictions = np.full(len(data.test_labels), data.train_labels[chosen[0]])
        if classifier:
            predictions = np.array(classifier.predict_names(data.test_embeddings), int)
        scores.append(data.score_predictions(predictions, balanced))
    return scores


def score_random_labels(data: EmbeddedData, seed: int, balanced: bool) -> list[float]:
    order = np.random.default_rng(seed).permutation(len(data.train_labels))
    scores = []
    for count in LABELS_PER_CLASS:
        indices = order[: count * data.class_count]
        labels = data.train_labels[indices]
        if len(set(labels)) == 1:
            scores.append(data.score_predictions(np.full(len(data.test_labels), labels[0]), balanced))
        else:
            head = propagation.fit_baseline_head(data.train_embeddings[indices], labels, data.class_count)
            scores.append(data.score_head(head, balanced))
    return scores


def print_curves(data: EmbeddedData, arguments: argparse.Namespace) -> None:
    seeds = range(arguments.draws)
    random_scores = np.array([score_random_labels(data, seed, arguments.balanced) for seed in seeds])
    chosen_scores = np.array([simulate_session(data, seed, arguments.balanced) for seed in seeds])
    is_matched = chosen_scores.mean(axis=0) >= random_scores[:, -1].mean()
    match = LABELS_PER_CLASS[is_matched.argmax()] if is_matched.any() else "none"
    for name, scores, last_cell in (("random", random_scores, ""), ("tfssl", chosen_scores, match)):
        cells = (f"{column.mean():.1f} ± {column.std(ddof=1):.1f}" for column in scores.T)
        print_row(f"{data.name}, {name}", *cells, last_cell)


def main(argv: list[str] | None = None) -> None:
    arguments = embedded_data.create_parser(__doc__).parse_args(argv)
    print_row("Labels per class", *LABELS_PER_CLASS, f"Matches {LABELS_PER_CLASS[-1]} random labels at")
    for path in arguments.data:
        print_curves(embedded_data.load_embedded_data(path, arguments), arguments)


if __name__ == "__main__":
    main()
