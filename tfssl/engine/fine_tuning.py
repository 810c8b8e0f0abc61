"""Fine-tunes the encoder of a frozen run from its propagated pseudo-labels, and keeps the result if it is better."""

import dataclasses
import math

import numpy as np

from tfssl.config.schema import FOLD_COUNT
from tfssl.data import Data, Examples, lazy_images
from tfssl.embeddings import Encoder
from tfssl.engine import head_fitting, trainer
from tfssl.engine.head_fitting import HeadPredictions
from tfssl.engine.inputs import TrainingInputs
from tfssl.engine.trainer import TrainingSummary
from tfssl.engine.validation import ValidationData
from tfssl.errors import UserError
from tfssl.propagation import folds
from tfssl.storage.run import TrainingRun

_PSEUDO_LABELED_FRACTION = 0.5  # Of the examples that are predicted as each class, the most confident ones.


@dataclasses.dataclass(frozen=True)
class FineTuningPlan:
    """What the fine-tuning stage starts from, and what it is judged by.

    Attributes:
        inputs: The stage's inputs: the encoder with its head, and the labels with the confident pseudo-labels.
        data: The run's data, with a validation set that neither the head nor the stage has seen.
        frozen_predictions: The frozen head's predictions for that validation set.
    """

    inputs: TrainingInputs
    data: Data
    frozen_predictions: HeadPredictions


def plan_fine_tuning(inputs: TrainingInputs, encoder: Encoder, progress: bool) -> FineTuningPlan:
    """Fits a head without the validation labels, and pseudo-labels the pool with it."""
    data = dataclasses.replace(_ensure_validation_set(head_fitting.select_pool(inputs.config, inputs.data)), test=None)
    fitted = head_fitting.fit_head(inputs.config, encoder, data, progress, cross_validate=False)
    assert fitted.val is not None
    probabilities = fitted.result.pseudo_labels
    is_confident = _select_confident_examples(probabilities)
    # The true labels are repeated until they make up about half of the labelled stream.
    repeat_count = max(1, int(is_confident.sum()) // len(data.labeled.labels))
    labeled = data.labeled.take(np.tile(np.arange(len(data.labeled.labels)), repeat_count))
    pseudo_labeled = Examples(
        lazy_images.concatenate_inputs([labeled.inputs, data.unlabeled[is_confident]]),
        np.concatenate([labeled.labels, probabilities.argmax(-1)[is_confident]]).astype(np.int32),
    )
    training_data = dataclasses.replace(data, labeled=pseudo_labeled, unlabeled=data.unlabeled[~is_confident])
    classifier = head_fitting.build_classifier(encoder.load_backbone(), fitted.result.head)
    validation = ValidationData(data.val, np.asarray(data.labeled.inputs[:0]))
    stage_inputs = dataclasses.replace(inputs, training_data=training_data, validation=validation, backbone=classifier)
    return FineTuningPlan(stage_inputs, data, fitted.val)


def fine_tune_encoder(run: TrainingRun, plan: FineTuningPlan, progress: bool) -> tuple[Encoder | None, TrainingSummary]:
    """Trains the stage, and returns the tuned encoder if a head on it validates better than the frozen one.

    Better means that the validation examples that it gains outnumber those that it loses by more than one standard
    deviation of that difference under chance.
    """
    summary = trainer.train_stages(run, plan.inputs, progress)
    encoder = Encoder.from_backbone(run.load_classifier())
    predictions = head_fitting.fit_head(run.config, encoder, plan.data, progress, cross_validate=False).val
    assert predictions is not None
    labels = predictions.examples.labels
    is_correct = predictions.logits.argmax(-1) == labels
    was_correct = plan.frozen_predictions.logits.argmax(-1) == labels
    is_better = int(is_correct.sum()) - int(was_correct.sum()) > math.sqrt(np.sum(is_correct != was_correct))
    decision = "the fine-tuned encoder is kept" if is_better else "that is no clear gain, so the encoder stays frozen"
    summary.metrics = {"val_accuracy_frozen": float(was_correct.mean()), "val_accuracy_tuned": float(is_correct.mean())}
    summary.notes = [
        f"Fine-tuning took the accuracy on {len(labels)} validation examples from {was_correct.mean():.1%} to "
        f"{is_correct.mean():.1%}: {decision}."
    ]
    return encoder if is_better else None, summary


def _ensure_validation_set(data: Data) -> Data:
    if data.val:
        return data
    groups = folds.encode_groups(data.labeled_groups, len(data.labeled.labels))
    is_held_out = folds.assign_folds(data.labeled.labels, groups, FOLD_COUNT, seed=0) == 0
    if not is_held_out.any():
        raise UserError("`fine_tune` needs labels to validate on. Pass `val`, or label more examples of each class.")
    return dataclasses.replace(
        data,
        labeled=data.labeled.take(~is_held_out),
        val=data.labeled.take(is_held_out),
        labeled_groups=groups[~is_held_out],
        labeled_ids=None,
    )


def _select_confident_examples(probabilities: np.ndarray) -> np.ndarray:
    labels = probabilities.argmax(-1)
    confidences = probabilities.max(-1)
    is_confident = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        is_class = labels == label
        is_confident[is_class] = confidences[is_class] > np.quantile(
            confidences[is_class], 1 - _PSEUDO_LABELED_FRACTION
        )
    return is_confident
