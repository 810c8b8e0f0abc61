"""Completes a run whose method fits a head on a frozen encoder. No example passes through the encoder twice."""

import dataclasses
import logging
from typing import Any

import numpy as np
from scipy import special

from tfssl.backbones.pretrained_models import is_pretrained
from tfssl.data import Data
from tfssl.embeddings import Encoder
from tfssl.engine import finalize, fine_tuning, head_fitting
from tfssl.engine.head_fitting import FittedHead, HeadPredictions
from tfssl.engine.inputs import TrainingInputs
from tfssl.engine.trainer import TrainingSummary
from tfssl.evaluation import calibration
from tfssl.methods.frozen import FEATURE_PROPAGATION
from tfssl.propagation import LinearHead
from tfssl.report import figures, html
from tfssl.serving.export_spec import verify_outputs
from tfssl.storage.results import Calibration, TrainingResult
from tfssl.storage.run import TrainingRun
from tfssl.training import distribute

_VERIFICATION_EXAMPLE_COUNT = 4
_log = logging.getLogger(__name__)


def complete_frozen_run(run: TrainingRun, inputs: TrainingInputs, progress: bool) -> TrainingResult | None:
    """Fits, calibrates, exports and evaluates the head. Returns `None` on a worker that is not the chief."""
    config = run.config
    frozen_encoder = inputs.encoder
    assert frozen_encoder is not None
    tuned_encoder = None
    summary = TrainingSummary()
    if config.stages:
        plan = fine_tuning.plan_fine_tuning(inputs, frozen_encoder, progress)
        tuned_encoder, summary = fine_tuning.fine_tune_encoder(run, plan, progress)
    if not distribute.is_chief():
        return None

    data = head_fitting.select_pool(config, inputs.data)
    fitted = head_fitting.fit_head(config, frozen_encoder, data, progress, trained_examples=inputs.trained_examples)
    if tuned_encoder:
        fitted = _refit_on_tuned_encoder(run, tuned_encoder, data, fitted, summary, progress)
    if config.method == FEATURE_PROPAGATION:
        summary.notes += _describe_pool_use(inputs.data, data, fitted)
    for note in summary.notes:
        _log.warning("%s", note)

    encoder = tuned_encoder or frozen_encoder
    fitted_calibration = _fit_calibration(fitted)
    scale = fitted_calibration["scale"] if fitted_calibration else 1.0
    head = LinearHead(scale * fitted.result.head.kernel, scale * fitted.result.head.bias)
    classifier = head_fitting.build_classifier(encoder.load_backbone(), head)
    run.save_model(classifier)
    predictor = finalize.export_classifier(run, classifier, data, data.class_names, "cosine")
    samples = np.asarray(data.labeled.inputs[:_VERIFICATION_EXAMPLE_COUNT])
    verify_outputs(predictor(samples), {"probabilities": head.predict_probabilities(encoder.embed(samples, False))})

    evaluated = fitted.evaluated
    examples = evaluated.examples if evaluated else None
    probabilities = special.softmax(scale * evaluated.logits, -1) if evaluated else None
    if examples and not data.test:
        run.write_test_set(examples)
    summary.class_names = data.class_names
    metrics = finalize.evaluate_predictions(run, inputs, examples, probabilities, evaluated.ids if evaluated else None)
    result = finalize.create_result(run, inputs, summary, fitted_calibration, metrics | _describe_baseline(evaluated))
    result["counts"]["unlabeled_used"] = len(data.unlabeled) if tuned_encoder else fitted.unlabeled_count
    if is_pretrained(classifier):  # Any other classifier normalises the stored embeddings before its head.
        result["encoder_key"] = encoder.key
    if evaluated:
        indices = figures.sample_indices(len(evaluated.embeddings))
        model = figures.ModelVisualization(
            config.method, encoder.load_backbone(), classifier, evaluated.embeddings[indices]
        )
        figures.save_model_figures([model], evaluated.examples.take(indices), run.figure_directory, data.class_names)
    html.write_run_report(run, result, examples, probabilities, evaluated.ids if evaluated else None)
    return result


def _refit_on_tuned_encoder(
    run: TrainingRun, encoder: Encoder, data: Data, frozen: FittedHead, summary: TrainingSummary, progress: bool
) -> FittedHead:
    """The tuned encoder has seen the labels, so cross-validating on it would overstate the accuracy."""
    fitted = head_fitting.fit_head(run.config, encoder, data, progress, cross_validate=False)
    if fitted.test:
        return fitted
    summary.notes.append("The accuracy is that of the frozen encoder, because the fine-tuned one has seen the labels.")
    return dataclasses.replace(fitted, cross_validated=frozen.cross_validated)


def _describe_pool_use(all_data: Data, data: Data, fitted: FittedHead) -> list[str]:
    notes = []
    if len(data.unlabeled) < len(all_data.unlabeled):
        notes.append(
            f"Only {len(data.unlabeled)} of {len(all_data.unlabeled)} unlabelled examples were embedded in time."
        )
    if len(data.unlabeled) and not fitted.result.uses_unlabeled:
        notes.append(fitted.result.reason)
    return notes


def _fit_calibration(fitted: FittedHead) -> Calibration | None:
    """Fits a factor on the logits to the validation set, or else to the out-of-fold predictions."""
    out_of_fold_name = "cross-validated" if fitted.test else "held-out"
    for name, predictions in (("validation", fitted.val), (out_of_fold_name, fitted.cross_validated)):
        if predictions and len(predictions.logits) >= calibration.MIN_LABEL_COUNT:
            scale = calibration.fit_logit_scale(predictions.logits, predictions.examples.labels)
            return Calibration(scale=scale, on=name, examples=len(predictions.logits))
    return None


def _describe_baseline(predictions: HeadPredictions | None) -> dict[str, Any]:
    if predictions is None:
        return {}
    labels = predictions.examples.labels
    metrics: dict[str, Any] = {"labels_only_accuracy": float(np.mean(predictions.baseline_logits.argmax(-1) == labels))}
    if predictions.fold_count:
        metrics["cross_validation"] = {"folds": predictions.fold_count, "examples": len(labels)}
    return metrics
