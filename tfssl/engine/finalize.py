"""Turns the last stage's network into a calibrated export, its metrics and its report."""

import dataclasses
from typing import Any

import keras
import numpy as np

from tfssl import files
from tfssl.backbones import adapter, inference
from tfssl.backbones.heads import CosineHead, Similarity
from tfssl.data import UNLABELED, Data, Examples, lazy_images, splits
from tfssl.data.identities import TrainedExamples
from tfssl.engine.inputs import TrainingInputs
from tfssl.engine.trainer import TrainingSummary
from tfssl.evaluation import calibration
from tfssl.evaluation.fewshot import FewShot
from tfssl.evaluation.metrics import compute_classification_metrics
from tfssl.report import figures, html
from tfssl.serving import saved_model
from tfssl.serving.export_spec import ExportSpec
from tfssl.serving.prototypes import Prototypes
from tfssl.storage.json_files import FORMAT
from tfssl.storage.results import Calibration, TrainingResult
from tfssl.storage.run import TrainingRun

_SUPPORT_EXAMPLES_PER_CLASS = 80
_MAX_CALIBRATION_EXAMPLES = 2000
_VERIFICATION_EXAMPLE_COUNT = 4


def finalize_run(run: TrainingRun, inputs: TrainingInputs, summary: TrainingSummary) -> TrainingResult:
    """Calibrates and exports model.keras, evaluates the reloaded export, and writes the report."""
    data = inputs.data
    class_names = summary.class_names
    if run.config.classes and not class_names:
        class_names = _add_prototype_head(run, data, summary.similarity)
    fitted_calibration = _calibrate_classifier(run, data, class_names)
    classifier = run.load_classifier()
    predictor = export_classifier(run, classifier, data, class_names, summary.similarity)

    test_set, test_ids = _remap_labels(data, "test", class_names) if class_names and data.test else (None, None)
    outputs = predictor(test_set.inputs) if test_set else {}
    metrics = evaluate_predictions(run, inputs, test_set, outputs.get("probabilities"), test_ids)
    summary = dataclasses.replace(summary, class_names=class_names)
    result = create_result(run, inputs, summary, fitted_calibration, metrics | _evaluate_novel_classes(run, data))
    _save_figures(run, classifier, test_set, outputs, inputs.validation.held_out_inputs)
    html.write_run_report(run, result, test_set, outputs.get("probabilities"), test_ids)
    return result


def create_result(
    run: TrainingRun,
    inputs: TrainingInputs,
    summary: TrainingSummary,
    fitted_calibration: Calibration | None,
    metrics: dict[str, Any],
) -> TrainingResult:
    """Returns the content of result.json, without the run's duration."""
    return TrainingResult(
        format=FORMAT,
        method=run.config.method,
        backbone=str(run.config.backbone),
        seed=run.config.seed,
        steps=run.config.steps or 0,
        resumed_from_step=summary.resumed_from_step,
        class_names=summary.class_names,
        similarity=summary.similarity,
        counts=inputs.data.counts | {"unlabeled_used": inputs.count_unlabeled_used()},
        left_out=dict(inputs.data.left_out),
        calibration=fitted_calibration,
        metrics=metrics | summary.metrics,
        notes=summary.notes,
    )


def scale_logits(classifier: keras.Model, scale: float) -> None:
    """Multiplies the logits of `classifier` by `scale`, in place."""
    head = classifier.get_layer("class_logits")
    if isinstance(head, CosineHead):
        head.scale *= scale
    else:
        head.set_weights([scale * weight for weight in head.get_weights()])


def export_classifier(
    run: TrainingRun, classifier: keras.Model, data: Data, class_names: list[str], similarity: Similarity
) -> saved_model.Predictor:
    """Writes and verifies the run's SavedModel, and returns it reloaded. It also becomes the run's predictor."""
    samples = [np.asarray(inputs[:_VERIFICATION_EXAMPLE_COUNT]) for inputs in (data.labeled.inputs, data.unlabeled)]
    spec = ExportSpec.from_classifier(classifier, class_names, similarity, preprocessing=run.preprocessing)
    with files.atomic_write(run.saved_model_path) as temporary_path:
        run.any_predictor, _ = saved_model.write_and_verify(spec, temporary_path, np.concatenate(samples))
    return run.any_predictor


def evaluate_predictions(
    run: TrainingRun,
    inputs: TrainingInputs,
    examples: Examples | None,
    probabilities: np.ndarray | None,
    ids: np.ndarray | None,
) -> dict[str, Any]:
    """Returns the classification metrics, and records in scored.npz what later commands need to know of the data."""
    data = inputs.data
    labeled_inputs = data.select_classes(data.class_names, "labeled", "val", "test").inputs
    arrays = {"correct": np.zeros(0, bool), "labeled": lazy_images.compute_fingerprints(labeled_inputs)}
    arrays |= TrainedExamples.from_data(data, inputs.trained_examples).to_arrays()
    metrics: dict[str, Any] = {}
    if examples and probabilities is not None:
        metrics |= compute_classification_metrics(probabilities, examples.labels, run.any_predictor.class_names)
        arrays["correct"] = probabilities.argmax(-1) == examples.labels
        if run.config.refit or not data.test:  # The exported model cannot reproduce these predictions.
            arrays["probabilities"] = probabilities
    if ids is not None:
        arrays["test_ids"] = np.array(ids, str)
    run.write_scores(**arrays)
    return metrics


def _add_prototype_head(run: TrainingRun, data: Data, similarity: Similarity) -> list[str]:
    """Makes a few-shot embedding a classifier of all classes that have training labels, and returns their names."""
    support = data.labeled.take(splits.sample_per_class(data.labeled.labels, _SUPPORT_EXAMPLES_PER_CLASS, seed=0))
    backbone = adapter.adapt(run.load_classifier())
    embeddings = inference.make_predict_function(backbone)(support.inputs)
    prototypes = Prototypes.from_embeddings(embeddings, support.labels, data.class_names, similarity)
    run.save_model(prototypes.build_classifier(backbone))
    return prototypes.class_names


def _calibrate_classifier(run: TrainingRun, data: Data, class_names: list[str]) -> Calibration | None:
    """Fits a factor on the logits to the validation set, or else to the holdout. It changes no prediction."""
    if class_names and data.counts["val"] >= calibration.MIN_LABEL_COUNT:
        split = "val"
    elif class_names and data.counts["test"] >= calibration.MIN_LABEL_COUNT and data.test_is_held_out:
        split = "test"
    else:
        return None
    examples, _ = _remap_labels(data, split, class_names)
    examples = examples.take(np.random.default_rng(0).permutation(len(examples.labels))[:_MAX_CALIBRATION_EXAMPLES])
    classifier = run.load_classifier()
    logit_model = keras.Model(classifier.input, classifier.get_layer("class_logits").output)
    logits = inference.make_predict_function(logit_model)(examples.inputs)
    scale = calibration.fit_logit_scale(logits, examples.labels) if np.isfinite(logits).all() else 1.0
    scale_logits(classifier, scale)
    run.save_model(classifier)
    return Calibration(scale=scale, on="validation" if split == "val" else "held-out", examples=len(examples.labels))


def _evaluate_novel_classes(run: TrainingRun, data: Data) -> dict[str, Any]:
    if not run.get_novel_classes():
        return {}
    examples = data.select_classes(run.get_novel_classes(), "labeled", "val", "test")
    episodes = run.config.get_evaluation_episodes(examples.labels, data.class_names)
    if episodes is None:
        return {}
    return {"fewshot": FewShot(**episodes.model_dump()).evaluate_examples(run, examples, data.class_names)}


def _save_figures(
    run: TrainingRun,
    classifier: keras.Model,
    test_set: Examples | None,
    outputs: dict[str, np.ndarray],
    held_out_inputs: np.ndarray,
) -> None:
    examples = test_set or Examples(held_out_inputs, np.zeros(len(held_out_inputs), int))
    indices = figures.sample_indices(len(examples.labels))
    if not len(indices):
        return
    embeddings = outputs["embedding"][indices] if test_set else run.predictor(examples.inputs[indices])["embedding"]
    model = figures.ModelVisualization(run.config.method, run.load_backbone(), classifier, embeddings)
    class_names = run.predictor.class_names if test_set else []
    figures.save_model_figures([model], examples.take(indices), run.figure_directory, class_names)


def _remap_labels(data: Data, split: str, class_names: list[str]) -> tuple[Examples, np.ndarray | None]:
    """Returns a split with the model's class indices, and its ids. Prototypes omit classes without labels."""
    examples = getattr(data, split)
    model_indices = {name: index for index, name in enumerate(class_names)}
    labels = np.array([model_indices.get(name, UNLABELED) for name in data.class_names])[examples.labels]
    is_known = labels != UNLABELED
    ids = data.test_ids[is_known] if split == "test" and data.test_ids is not None else None
    return Examples(examples.inputs, labels).take(is_known), ids
