"""Predicts with a frozen run from the embedding store, so that an example that was embedded once is not again."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from tfssl.embeddings import Encoder
from tfssl.serving.export_spec import ArrayDict, compute_probabilities
from tfssl.serving.saved_model import Predictor


class StoredEmbeddingPredictor(Predictor):
    """A `Predictor` that applies the head of `classifier` to embeddings that are stored under `encoder_key`."""

    def __init__(self, path: Path, module: tf.Module, classifier: keras.Model, encoder_key: str) -> None:
        super().__init__(path, module)
        self._encoder = Encoder.from_backbone(classifier, key=encoder_key)
        self._head = classifier.get_layer("class_logits")

    def __call__(self, inputs: np.ndarray) -> ArrayDict:
        embeddings = self._encoder.embed(inputs)
        outputs = compute_probabilities({"embedding": embeddings, "logits": self._head(embeddings)})
        return {name: np.asarray(output) for name, output in outputs.items()}
