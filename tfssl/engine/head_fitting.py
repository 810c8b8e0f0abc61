"""Fits and evaluates the linear head of a frozen run, on embeddings from the store."""

import dataclasses
import logging
import time

import keras
import numpy as np

from tfssl.backbones import adapter
from tfssl.backbones.layers import FEATURE_LENGTH
from tfssl.backbones.pretrained_models import is_pretrained
from tfssl.config.schema import FOLD_COUNT, RunConfig
from tfssl.data import Data, Examples
from tfssl.data.identities import TrainedExamples
from tfssl.embeddings import Encoder
from tfssl.evaluation import calibration
from tfssl.methods.frozen import FEATURE_PROPAGATION
from tfssl.propagation import LinearHead, PropagationResult, describe_class_name, feature_propagation

_FIRST_POOL_CHUNK_SIZE = 256
_MIN_PROBABILITY = 1e-30
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class HeadPredictions:
    """The uncalibrated predictions of both heads for labelled examples that they were not fitted on.

    Attributes:
        examples: The examples.
        ids: Their ids, if they are known.
        embeddings: Their embeddings, of shape `[example_count, feature_count]`.
        logits: The logits of the deployed head, of shape `[example_count, class_count]`.
        baseline_logits: The logits of the labels-only head, of the same shape.
        fold_count: The number of cross-validation folds, or 0 for a validation or test set.
    """

    examples: Examples
    ids: np.ndarray | None
    embeddings: np.ndarray
    logits: np.ndarray
    baseline_logits: np.ndarray
    fold_count: int = 0


@dataclasses.dataclass(frozen=True)
class FittedHead:
    """A head with the predictions that evaluate it. Each of those is `None` if there are no such examples."""

    result: PropagationResult
    unlabeled_count: int
    cross_validated: HeadPredictions | None
    val: HeadPredictions | None
    test: HeadPredictions | None

    @property
    def evaluated(self) -> HeadPredictions | None:
        """The predictions that the run's metrics come from."""
        return self.test or self.cross_validated


def select_pool(config: RunConfig, data: Data) -> Data:
    """Returns `data` with only the unlabelled examples that the run uses."""
    count = config.max_unlabeled if config.method == FEATURE_PROPAGATION else 0
    if count is None or count >= len(data.unlabeled):
        return data
    return dataclasses.replace(data, unlabeled=data.unlabeled[np.sort(_shuffle_pool(data)[:count])])


def embed_until(deadline: float, encoder: Encoder, data: Data, progress: bool) -> int:
    """Embeds all labelled examples into the store, and then the pool until `deadline`, a value of `time.monotonic`.

    Returns:
        The number of unlabelled examples that were embedded. `select_pool` selects the same ones.
    """
    for examples in filter(None, (data.labeled, data.val, data.test)):
        encoder.embed(examples.inputs, progress)
    order = _shuffle_pool(data)
    count = 0
    chunk_size = _FIRST_POOL_CHUNK_SIZE
    while count < len(order) and chunk_size > 0:
        chunk = data.unlabeled[order[count : count + chunk_size]]
        missing_count = encoder.count_missing(chunk)
        if missing_count and time.monotonic() > deadline:
            break
        start_time = time.monotonic()
        encoder.embed(chunk, progress)
        count += len(chunk)
        if missing_count > len(chunk) // 2:  # Aim at half of the remaining time, from the measured throughput.
            seconds_per_example = (time.monotonic() - start_time) / missing_count
            chunk_size = max(int((deadline - time.monotonic()) / seconds_per_example / 2), _FIRST_POOL_CHUNK_SIZE // 8)
    return count


def fit_head(
    config: RunConfig,
    encoder: Encoder,
    data: Data,
    progress: bool,
    cross_validate: bool = True,
    trained_examples: TrainedExamples | None = None,
) -> FittedHead:
    """Fits the head of `config.method` on all training labels of `data`.

    Args:
        config: The run's config.
        encoder: The frozen encoder.
        data: The splits, with the pool that `select_pool` chose.
        progress: Whether to show progress bars.
        cross_validate: Whether to compute out-of-fold predictions, where no test set or validation set replaces them.
        trained_examples: What the encoder was trained on. Such examples are left out of the out-of-fold predictions.
    """
    labeled = encoder.embed(data.labeled.inputs, progress)
    unlabeled = encoder.embed(data.unlabeled, progress) if len(data.unlabeled) else None
    uses_class_names = data.is_text and config.method == FEATURE_PROPAGATION
    class_descriptions = [describe_class_name(name) for name in data.class_names]
    needs_folds = cross_validate and (data.test is None or data.counts["val"] < calibration.MIN_LABEL_COUNT)
    result = feature_propagation(
        labeled,
        data.labeled.labels,
        unlabeled,
        len(data.class_names),
        groups=data.labeled_groups,
        class_name_embeddings=encoder.embed(class_descriptions, progress=False) if uses_class_names else None,
        options=config.propagation,
        fold_count=FOLD_COUNT if needs_folds else 0,
        seed=config.seed,
    )
    return FittedHead(
        result,
        unlabeled_count=len(data.unlabeled) if result.uses_unlabeled else 0,
        cross_validated=_collect_out_of_fold(result, data, labeled, trained_examples),
        val=predict_split(result, encoder, data.val, None, progress),
        test=predict_split(result, encoder, data.test, data.test_ids, progress),
    )


def predict_split(
    result: PropagationResult, encoder: Encoder, examples: Examples | None, ids: np.ndarray | None, progress: bool
) -> HeadPredictions | None:
    """Applies both heads of `result` to `examples`, if there are any."""
    if examples is None:
        return None
    embeddings = encoder.embed(examples.inputs, progress)
    logits = result.head.compute_logits(embeddings)
    return HeadPredictions(examples, ids, embeddings, logits, result.baseline_head.compute_logits(embeddings))


def build_classifier(backbone: keras.Model, head: LinearHead) -> keras.Model:
    """Returns `backbone` with `head` as an ordinary dense layer, in the layout of every tfssl classifier."""
    features = backbone.output
    if not is_pretrained(backbone):  # A pretrained backbone normalises its features itself.
        features = keras.layers.UnitNormalization(name="unit_features")(features)
        features = keras.layers.Rescaling(FEATURE_LENGTH, name="scaled_features")(features)
    dense = keras.layers.Dense(len(head.bias), name="class_logits")
    logits = dense(keras.layers.Identity(name=adapter.EMBEDDING)(features))
    dense.set_weights([head.kernel / FEATURE_LENGTH, head.bias])
    return keras.Model(backbone.input, keras.layers.Softmax(name="probabilities")(logits), name="classifier")


def _collect_out_of_fold(
    result: PropagationResult, data: Data, embeddings: np.ndarray, trained_examples: TrainedExamples | None
) -> HeadPredictions | None:
    predictions = result.out_of_fold
    if predictions is None:
        return None
    is_unseen = np.ones(len(predictions.indices), bool)
    if trained_examples:
        is_unseen = ~trained_examples.match_inputs(data.labeled.inputs[predictions.indices])
    if not is_unseen.any():
        _log.warning("The backbone was trained on all these labels, so there is no accuracy to report. Pass `test`.")
        return None
    indices = predictions.indices[is_unseen]
    return HeadPredictions(
        examples=data.labeled.take(indices),
        ids=None if data.labeled_ids is None else data.labeled_ids[indices],
        embeddings=embeddings[indices],
        logits=np.log(predictions.probabilities[is_unseen] + _MIN_PROBABILITY),
        baseline_logits=np.log(predictions.baseline_probabilities[is_unseen] + _MIN_PROBABILITY),
        fold_count=predictions.fold_count,
    )


def _shuffle_pool(data: Data) -> np.ndarray:
    return np.random.default_rng(0).permutation(len(data.unlabeled))
