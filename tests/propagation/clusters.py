"""Synthetic embeddings with known classes."""

import numpy as np


def make_clusters(sizes, noise=1.6, dimension=48, seed=0):
    """Returns shuffled embeddings around one centre for each of `sizes`, their labels, and the centres."""
    generator = np.random.default_rng(seed)
    centers = np.random.default_rng(1000).normal(size=(len(sizes), dimension)) + 2
    labels = generator.permutation(np.repeat(np.arange(len(sizes)), sizes))
    embeddings = centers[labels] + noise * generator.normal(size=(len(labels), dimension))
    return embeddings.astype(np.float32), labels, centers.astype(np.float32)


def mask_first_per_class(labels, count):
    """Returns a boolean mask of the first `count` examples of each class."""
    mask = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        mask[np.flatnonzero(labels == label)[:count]] = True
    return mask
