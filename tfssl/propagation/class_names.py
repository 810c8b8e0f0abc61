"""Turns the embeddings of the class names into one extra labelled example for each class."""

import re

import numpy as np

from tfssl.propagation.graph import EmbeddingPool
from tfssl.propagation.linear_head import normalize_rows, standardize_features

_NEIGHBOR_COUNT = 10
_MIN_MEAN_COSINE = 0.09


def describe_class_name(name: str) -> str:
    """Returns the text to embed for a class name: "card_arrival" and "CardArrival" become two words."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[_/|.-]", " ", name).split()) or name


def compute_name_directions(name_embeddings: np.ndarray) -> np.ndarray:
    """Returns a unit vector for each name. Centring removes what all names share, such as their brevity."""
    return normalize_rows(standardize_features(normalize_rows(name_embeddings))[0])


def names_agree_with_labels(directions: np.ndarray, embeddings: np.ndarray, labels: np.ndarray) -> bool:
    """Returns whether the classes' mean embeddings point in the `directions` of their names.

    The mean cosine is near 0 for names without meaning, such as "type_3".
    """
    classes = np.unique(labels)
    class_means = np.stack([embeddings[labels == label].mean(axis=0) for label in classes])
    cosines = np.sum(normalize_rows(standardize_features(class_means)[0]) * directions[classes], axis=1)
    return bool(cosines.mean() > _MIN_MEAN_COSINE)


def compute_name_embeddings(directions: np.ndarray, pool: EmbeddingPool) -> np.ndarray:
    """Returns an embedding for each name, at the typical distance of an example from the mean of `pool`."""
    return pool.mean + pool.scale * directions


def compute_name_graph_features(directions: np.ndarray, pool: EmbeddingPool) -> np.ndarray:
    """Returns graph features for the names, which are no nodes: each takes those of its nearest examples."""
    count = min(_NEIGHBOR_COUNT, len(pool.embeddings))
    nearest = np.argpartition(-directions @ pool.embeddings.T, count - 1, axis=1)[:, :count]
    return pool.join_features(compute_name_embeddings(directions, pool), pool.smoothed[nearest].mean(axis=1))
