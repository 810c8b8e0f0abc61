"""Nearest-prototype accuracy over few-shot episodes."""

from typing import Any

import numpy as np
import pydantic
import tensorflow as tf

from tfssl.augment import seeds
from tfssl.backbones import inference
from tfssl.backbones.heads import Similarity
from tfssl.data import Episodes, Examples
from tfssl.evaluation import metrics
from tfssl.evaluation.base import EvaluationContext, EvaluationProtocol
from tfssl.objectives import losses
from tfssl.storage.run import Run

_EPISODE_CHUNK_SIZE = 25


class FewShot(EvaluationProtocol, Episodes):
    """Nearest-prototype accuracy over episodes of the run's novel classes, or of the classes in `data`.

    Attributes:
        episodes: The number of episodes.
        head: The similarity between a query and a prototype. The default is the run's.
        stage: The stage whose backbone is evaluated. The default is the final model.
        seed: The seed of the episodes.
    """

    episodes: pydantic.PositiveInt = 600
    head: Similarity | None = None
    stage: str | None = None
    seed: pydantic.NonNegativeInt = 0

    def evaluate(self, context: EvaluationContext) -> dict[str, Any]:
        return self.evaluate_examples(context.run, *context.load_unseen_examples())

    def evaluate_examples(self, run: Run, examples: Examples, class_names: list[str]) -> dict[str, Any]:
        """Evaluates `run` on episodes of `examples`, whose labels are indices into `class_names`."""
        sizes = self.fit_to_labels(examples.labels, class_names)
        if self.stage:
            embeddings = inference.make_predict_function(run.load_backbone(self.stage))(examples.inputs)
        else:
            embeddings = run.predictor(examples.inputs)["embedding"]
        similarity = self.head or run.predictor.similarity
        accuracies = compute_episode_accuracies(
            embeddings, examples.labels, sizes, similarity, self.episodes, self.seed
        )
        evaluated_names = [class_names[label] for label in np.unique(examples.labels)]
        trained_names = run.get_trained_classes()
        return {
            **metrics.compute_mean_accuracy(accuracies),
            **sizes.model_dump(),
            "episodes": self.episodes,
            "classes": len(evaluated_names),
            "classes_seen_in_training": [name for name in evaluated_names if name in trained_names],
        }


def compute_episode_accuracies(
    embeddings: np.ndarray,
    labels: np.ndarray,
    sizes: Episodes,
    similarity: Similarity,
    episode_count: int,
    seed: int = 0,
) -> np.ndarray:
    """Samples episodes and computes the accuracy of each.

    Args:
        embeddings: Of shape `[example_count, embedding_size]`.
        labels: Class indices of shape `[example_count]`.
        sizes: The sizes of an episode, which must fit `labels`.
        similarity: The similarity between a query and a prototype.
        episode_count: The number of episodes.
        seed: The seed of the episodes.

    Returns:
        Accuracies of shape `[episode_count]`.
    """
    indices = sample_episode_indices(labels, sizes, episode_count, seed)
    embedding_table = tf.constant(embeddings)
    chunks = (indices[start : start + _EPISODE_CHUNK_SIZE] for start in range(0, episode_count, _EPISODE_CHUNK_SIZE))
    accuracies = [compute_batch_accuracies(embedding_table, chunk, sizes.shot, similarity) for chunk in chunks]
    return np.concatenate(accuracies, dtype=float)


def sample_episode_indices(labels: np.ndarray, sizes: Episodes, episode_count: int, seed: int = 0) -> np.ndarray:
    """Returns example indices of shape `[episode_count, way, shot + query]`, with the support examples first."""
    indices_by_class = tf.constant(sizes.group_indices_by_class(labels))
    chunks = [
        sizes.sample_indices(indices_by_class, _EPISODE_CHUNK_SIZE, seeds.derive_seed([seed, 0], start))
        for start in range(0, episode_count, _EPISODE_CHUNK_SIZE)
    ]
    return np.concatenate(chunks)[:episode_count]


def compute_batch_accuracies(
    embeddings: tf.Tensor, indices: tf.Tensor | np.ndarray, shot: int, similarity: Similarity
) -> tf.Tensor:
    """Computes the accuracies of a batch of episodes, with operations that XLA can compile.

    A query is compared only with the means of the support examples, so other queries cannot change its prediction.

    Args:
        embeddings: Of shape `[example_count, embedding_size]`.
        indices: Example indices of shape `[episode_count, way, shot + query]`.
        shot: The number of support examples of each class.
        similarity: The similarity between a query and a prototype.

    Returns:
        Accuracies of shape `[episode_count]`.
    """
    episode_count, way, examples_per_class = indices.shape
    prototypes = tf.reduce_mean(tf.gather(embeddings, indices[..., :shot]), 2)
    queries = tf.gather(embeddings, tf.reshape(indices[..., shot:], [episode_count, -1]))
    predictions = tf.argmax(losses.prototype_logits(queries, prototypes, similarity), -1)
    labels = np.repeat(np.arange(way), examples_per_class - shot)
    return tf.reduce_mean(tf.cast(predictions == labels, tf.float64), -1)
