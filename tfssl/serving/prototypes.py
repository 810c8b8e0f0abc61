"""Classifies by the nearest class mean, into classes that the network was not necessarily trained on."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np

from tfssl.backbones import adapter
from tfssl.backbones.heads import COSINE_SCALE, Similarity


class Prototypes(NamedTuple):
    """The mean embedding of each class.

    Attributes:
        means: An array of shape `[class_count, embedding_size]`.
        class_names: The name of each class.
        similarity: How an embedding is compared with the means.
    """

    means: np.ndarray
    class_names: list[str]
    similarity: Similarity

    @classmethod
    def from_embeddings(
        cls, embeddings: np.ndarray, labels: np.ndarray, class_names: Sequence[str], similarity: Similarity
    ) -> Prototypes:
        """Averages the embeddings of each class. Classes without examples are omitted."""
        present_labels = np.unique(labels)
        means = np.stack([embeddings[labels == label].mean(0) for label in present_labels])
        return cls(means, [class_names[label] for label in present_labels], similarity)

    def compute_logits(self, embeddings: keras.KerasTensor | np.ndarray) -> keras.KerasTensor:
        """Returns the logits from built-in layers only, so that a classifier with them loads without tfssl."""
        if self.similarity == "cosine":
            embeddings = keras.layers.UnitNormalization(name="unit_embedding")(embeddings)
            kernel = COSINE_SCALE * self.means / np.linalg.norm(self.means, axis=1, keepdims=True).clip(min=1e-12)
            bias = np.zeros(len(kernel))
        else:
            # The negative squared distance, without the embedding's own norm, which is the same for every class.
            kernel = 2 * self.means
            bias = -np.sum(self.means**2, axis=1)
        head = keras.layers.Dense(len(kernel), name="class_logits")
        head.build(embeddings.shape)
        head.set_weights([kernel.T, bias])
        return head(embeddings)

    def build_classifier(self, model: keras.Model) -> keras.Model:
        """Returns a model that applies these prototypes to the embedding of `model`, as its classification head."""
        backbone = adapter.adapt(model)
        logits = self.compute_logits(keras.layers.Identity(name=adapter.EMBEDDING)(backbone.output))
        return keras.Model(backbone.input, keras.layers.Softmax(name="probabilities")(logits), name="classifier")
