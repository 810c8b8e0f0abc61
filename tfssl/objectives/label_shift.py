"""Tests whether the unlabelled examples have other class frequencies than the labelled ones, before any training.

A network's own predictions cannot show this, since training and BatchNorm adapt them to the pool. This is black box
shift detection (Lipton et al., ICML 2018, arXiv:1802.03916), with kernel ridge regression as the black box.
"""

import math

import numpy as np
from scipy import stats

from tfssl.data import Data
from tfssl.data.examples import Inputs

_MAX_EXAMPLES = 1000  # Of each of the two sets.
_THUMBNAIL_SIZE = 16
_MAX_CHARACTERS = 2000
_RIDGE_PENALTY = 0.3
_SIGNIFICANCE_LEVEL = 0.01


def detect_label_shift(data: Data) -> bool:
    """Returns whether there is evidence that the unlabelled examples' class frequencies differ from the labels'."""
    rng = np.random.default_rng(0)
    labeled_indices = np.sort(rng.permutation(data.counts["labeled"])[:_MAX_EXAMPLES])
    pool_indices = np.sort(rng.permutation(data.counts["unlabeled"])[:_MAX_EXAMPLES])
    if len(labeled_indices) < 2 or not len(pool_indices):
        return False
    compute_similarities = _compute_text_similarities if data.is_text else _compute_image_similarities
    similarities = compute_similarities(data.labeled.inputs, labeled_indices, data.unlabeled, pool_indices)
    targets = np.eye(len(data.class_names))[data.labeled.labels[labeled_indices]]
    return _compute_p_value(similarities, targets) < _SIGNIFICANCE_LEVEL


def _compute_p_value(similarities: np.ndarray, targets: np.ndarray) -> float:
    """Compares the predicted classes of the pool with the leave-one-out predictions of the labelled examples.

    Args:
        similarities: The cosines of the labelled and then the unlabelled examples to the labelled ones, of shape
            `[labeled_count + pool_count, labeled_count]`.
        targets: One-hot labels of shape `[labeled_count, class_count]`.

    Returns:
        The p-value of a chi-squared test of whether the two sets of predictions have the same class frequencies.
    """
    labeled_count, class_count = targets.shape
    kernel = np.exp(2 * (similarities - 1))
    inverse = np.linalg.inv(kernel[:labeled_count] + _RIDGE_PENALTY * np.eye(labeled_count))
    coefficients = inverse @ targets
    held_out_predictions = np.eye(class_count)[(targets - coefficients / np.diag(inverse)[:, None]).argmax(-1)]
    pool_counts = np.bincount((kernel[labeled_count:] @ coefficients).argmax(-1), minlength=class_count)
    table = np.stack([held_out_predictions.sum(0), pool_counts])
    return float(stats.chi2_contingency(table[:, table.any(0)]).pvalue)


def _compute_image_similarities(
    labeled: Inputs, labeled_indices: np.ndarray, pool: Inputs, pool_indices: np.ndarray
) -> np.ndarray:
    stride = math.ceil(max(labeled.shape[1:3]) / _THUMBNAIL_SIZE)
    thumbnails = [
        np.asarray(images[index : index + 1])[0, ::stride, ::stride].flatten()
        for images, indices in ((labeled, labeled_indices), (pool, pool_indices))
        for index in indices
    ]
    features = np.array(thumbnails, np.float32)
    features -= features[: len(labeled_indices)].mean(0)
    features /= np.linalg.norm(features, axis=1, keepdims=True).clip(min=1e-6)
    return features @ features[: len(labeled_indices)].T


def _compute_text_similarities(
    labeled: Inputs, labeled_indices: np.ndarray, pool: Inputs, pool_indices: np.ndarray
) -> np.ndarray:
    from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

    texts = [str(text)[-_MAX_CHARACTERS:] for text in (*labeled[labeled_indices], *pool[pool_indices])]
    counts = HashingVectorizer(alternate_sign=False, norm=None).transform(texts)
    features = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    return (features @ features[: len(labeled_indices)].T).toarray()
