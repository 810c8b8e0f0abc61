"""Runs a frozen backbone once on a few views of each example, so that training reads their embeddings."""

import dataclasses

import keras
import numpy as np
import pydantic
import tensorflow as tf
from tqdm import tqdm

from tfssl.augment import seeds
from tfssl.augment.augmenters import Augmenter, ImageAugmenter
from tfssl.backbones import inference
from tfssl.data import Data, Examples, lazy_images
from tfssl.settings import Settings
from tfssl.training import devices


class Cache(Settings):
    """Which embeddings of a frozen backbone are computed before training.

    Attributes:
        strong_views: The number of strongly augmented views of each example, in addition to the unaugmented one.
        unlabeled: The maximum number of unlabelled examples that are used.
    """

    strong_views: pydantic.NonNegativeInt = 2
    unlabeled: pydantic.NonNegativeInt = 50_000


class CachedAugmenter:
    """Maps example indices to embeddings: of the example for a weak view, and of a random cached view for a strong one.

    Attributes:
        index_data: The data set to sample from, in which each input is replaced by its index.
    """

    def __init__(self, backbone: keras.Model, data: Data, augmenter: Augmenter, cache: Cache) -> None:
        self._predict = inference.make_predict_function(backbone)
        self._data = data
        self._cache = cache
        self._augmenter = augmenter
        weak_augmentation = None
        if isinstance(augmenter, ImageAugmenter):
            self._augmenter = ImageAugmenter(augmenter.weak, vectorized=devices.has_gpu())
            weak_augmentation = augmenter.weak
        weights_hash = hash(tuple(np.asarray(weight).tobytes() for weight in backbone.weights))
        self._key = (weights_hash, cache, weak_augmentation)
        self.default_strong_augmentation = augmenter.default_strong_augmentation

        permutation = np.random.default_rng(0).permutation(data.counts["unlabeled"])
        self._unlabeled_indices = np.sort(permutation[: cache.unlabeled])
        labeled_count = data.counts["labeled"]
        indices = np.arange(labeled_count + len(self._unlabeled_indices))
        self.index_data = dataclasses.replace(
            data, labeled=Examples(indices[:labeled_count], data.labeled.labels), unlabeled=indices[labeled_count:]
        )

    def __call__(self, indices: tf.Tensor, seed: seeds.Seed, strong: Settings | None) -> tf.Tensor:
        with tf.init_scope():
            embeddings = tf.constant(self._get_or_compute_embeddings(strong if self._cache.strong_views else None))
        view_indices = seeds.sample_integers(seed, "view", tf.shape(indices), embeddings.shape[1])
        return tf.gather_nd(embeddings, tf.stack([tf.cast(indices, tf.int32), view_indices], 1))

    def _get_or_compute_embeddings(self, strong: Settings | None) -> np.ndarray:
        """The embeddings are stored with the data, so that the timing run and the training run share them."""
        key = (*self._key, strong)
        if key not in self._data.derived:
            self._data.derived[key] = self._compute_embeddings(strong)
        return self._data.derived[key]

    def _compute_embeddings(self, strong: Settings | None) -> np.ndarray:
        """Returns an array of shape `[example_count, view_count, embedding_size]`."""
        unlabeled = self._data.unlabeled[self._unlabeled_indices]
        inputs = lazy_images.concatenate_inputs([self._data.labeled.inputs, unlabeled])
        view_count = self._cache.strong_views if strong else 1
        offset = 0
        with tqdm(desc="features", total=view_count * len(inputs), disable=None, leave=False) as progress_bar:

            def embed_batch(batch: np.ndarray) -> np.ndarray:
                nonlocal offset
                if strong:
                    batch = self._augmenter(tf.constant(batch), [0, offset], strong).numpy()
                offset += len(batch)
                progress_bar.update(len(batch))
                return self._predict(batch)

            return np.stack([inference.apply_in_batches(embed_batch, inputs) for _ in range(view_count)], 1)
