"""Measures the gain of `feature_propagation` over the labels-only head, on whole, skewed and out-of-class pools."""

import argparse
import collections
import dataclasses
from pathlib import Path

import numpy as np

from benchmarks.frozen import embedded_data
from benchmarks.frozen.embedded_data import EmbeddedData, draw_per_class, print_row
from tfssl.propagation import PropagationOptions
from tfssl.propagation.graph import EmbeddingPool
from tfssl.propagation.heads import fit_heads
from tfssl.propagation.method import build_supervision

SKEW_RATIO = 10
OUTLIER_FRACTION = 0.3


def skew_pool(data: EmbeddedData, generator: np.random.Generator) -> EmbeddedData:
    """Lets the class sizes fall geometrically from their median to a tenth of it, in a random order."""
    fractions = generator.permutation(np.geomspace(1, 1 / SKEW_RATIO, data.class_count))
    counts = (fractions * np.median(np.bincount(data.train_labels))).astype(int)
    kept = draw_per_class(data.train_labels, counts, generator)
    return dataclasses.replace(data, train_embeddings=data.train_embeddings[kept], train_labels=data.train_labels[kept])


def add_outliers(data: EmbeddedData, outliers: np.ndarray | None, generator: np.random.Generator) -> EmbeddedData:
    """Makes 30% of the pool `outliers` or, without them, examples of 30% of the classes, which leave the task."""
    classes = np.arange(data.class_count)
    if outliers is None:
        classes = np.sort(generator.permutation(classes)[round(OUTLIER_FRACTION * data.class_count) :])
        outliers = data.train_embeddings[~np.isin(data.train_labels, classes)]
    inliers = generator.permutation(np.flatnonzero(np.isin(data.train_labels, classes)))
    total = min(len(outliers) / OUTLIER_FRACTION, len(inliers) / (1 - OUTLIER_FRACTION))
    inliers = inliers[: int(total * (1 - OUTLIER_FRACTION))]
    outliers = generator.permutation(outliers)[: int(total * OUTLIER_FRACTION)]
    is_tested = np.isin(data.test_labels, classes)
    return EmbeddedData(
        data.name,
        np.vstack([data.train_embeddings[inliers], outliers]),
        np.concatenate([np.searchsorted(classes, data.train_labels[inliers]), np.full(len(outliers), -1)]),
        data.test_embeddings[is_tested],
        np.searchsorted(classes, data.test_labels[is_tested]),
        None if data.name_embeddings is None else data.name_embeddings[classes],
    )


def score_heads(
    data: EmbeddedData, pool: EmbeddingPool, labels_per_class: int, seed: int, arguments: argparse.Namespace
) -> tuple[float, float]:
    """Returns the scores of the labels-only head and of the deployed head, for one draw of labels."""
    indices = draw_per_class(data.train_labels, labels_per_class, np.random.default_rng(seed))
    names = None if arguments.no_class_names else data.name_embeddings
    supervision = build_supervision(pool, indices, data.train_labels[indices], data.class_count, None, names)
    heads = fit_heads(pool, supervision, np.setdiff1d(np.arange(len(data.train_labels)), indices), seed)
    return data.score_head(heads.baseline_head, arguments.balanced), data.score_head(heads.head, arguments.balanced)


def measure_gains(data: EmbeddedData, arguments: argparse.Namespace) -> list[str]:
    """Returns, for each label count, the baseline's mean score and the mean and standard deviation of the gain."""
    outliers = np.load(arguments.outliers)["train_embeddings"] if arguments.outliers else None
    whole_pool = EmbeddingPool(data.train_embeddings, PropagationOptions())
    scores = collections.defaultdict(list)
    for seed in range(arguments.draws):
        variant = data
        pool = whole_pool
        if arguments.pool != "whole":
            generator = np.random.default_rng([seed, 1])
            variant = (
                skew_pool(data, generator) if arguments.pool == "skewed" else add_outliers(data, outliers, generator)
            )
            pool = EmbeddingPool(variant.train_embeddings, PropagationOptions())
        for count in arguments.labels_per_class:
            scores[count].append(score_heads(variant, pool, count, seed, arguments))

    cells = []
    for pairs in scores.values():
        baseline_scores, head_scores = np.transpose(pairs)
        gains = head_scores - baseline_scores
        cells.append(f"{baseline_scores.mean():.1f} **{gains.mean():+.1f}** ± {gains.std(ddof=1):.1f}")
    return cells


def main(argv: list[str] | None = None) -> None:
    parser = embedded_data.create_parser(__doc__)
    parser.add_argument("--labels_per_class", type=int, nargs="+", default=[2, 5])
    parser.add_argument("--pool", choices=["whole", "skewed", "out_of_class"], default="whole")
    parser.add_argument("--outliers", type=Path, help="The .npz of another data set, for a task of two classes.")
    parser.add_argument("--no_class_names", action="store_true")
    arguments = parser.parse_args(argv)
    print_row("Data", *(f"{count} labels per class" for count in arguments.labels_per_class))
    for path in arguments.data:
        data = embedded_data.load_embedded_data(path, arguments)
        print_row(data.name, *measure_gains(data, arguments))


if __name__ == "__main__":
    main()
