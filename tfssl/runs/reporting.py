"""`tfssl.runs.report`: writes a run's report again, beside another run or with outliers."""

from pathlib import Path
from typing import Any

import numpy as np

from tfssl import files
from tfssl.data import Examples
from tfssl.errors import UserError
from tfssl.evaluation import EvaluationContext
from tfssl.report import figures, html
from tfssl.storage.run import TrainingRun, open_run


def report(run: files.PathLike, beside: files.PathLike | None = None, outliers: Any = None) -> Path:
    """Rewrites a run's report.html, as `tfssl report` does.

    Args:
        run: A directory that `train` wrote.
        beside: Another run, whose figures are drawn beside those of `run`.
        outliers: Examples of none of the classes, which are marked in the t-SNE.

    Returns:
        The path of report.html.

    Raises:
        UserError: If one of the runs is not a training run, or their input shapes differ.
    """
    runs = [_open_training_run(path) for path in (run, beside) if path is not None]
    main_run = runs[0]
    predictor = main_run.predictor
    if predictor.input_shape != runs[-1].predictor.input_shape:
        raise UserError(
            f"`beside` takes inputs of shape {runs[-1].predictor.input_shape}, but {run} takes "
            f"{predictor.input_shape}. Train both with the same image size."
        )
    test_set, probabilities = _load_test_predictions(main_run)
    examples = test_set or _load_unlabeled_examples(main_run)
    examples = examples.take(figures.sample_indices(len(examples.labels)))
    inputs = examples.inputs
    if outliers is not None:
        outlier_inputs = EvaluationContext(main_run).load_inputs(outliers)
        inputs = np.concatenate([inputs, outlier_inputs[figures.sample_indices(len(outlier_inputs))]])
    models = [_create_visualization(drawn_run, inputs) for drawn_run in runs]
    figures.save_model_figures(models, examples, main_run.figure_directory, predictor.class_names if test_set else [])
    test_ids = main_run.read_scores().get("test_ids") if test_set else None
    html.write_run_report(main_run, main_run.read_result(), test_set, probabilities, test_ids)
    return main_run.report_path


def _open_training_run(path: files.PathLike) -> TrainingRun:
    run = open_run(path)
    if not isinstance(run, TrainingRun):
        raise UserError(f"{path} is not a training run. Pass a directory that `tfssl train` wrote.")
    return run


def _load_test_predictions(run: TrainingRun) -> tuple[Examples | None, np.ndarray | None]:
    """Returns the evaluated examples, and the predictions of a model that had not seen them, where those exist."""
    if run.is_fitted_on_test_set:
        return run.read_stored_test_set(), run.read_scores().get("probabilities")
    if not (run.class_names and run.has_test_set):
        return None, None
    test_set = run.load_test_set()
    return test_set, run.predictor(test_set.inputs)["probabilities"]


def _load_unlabeled_examples(run: TrainingRun) -> Examples:
    inputs = run.load_training_data().training_inputs()
    return Examples(inputs, np.zeros(len(inputs), int))


def _create_visualization(run: TrainingRun, inputs: Any) -> figures.ModelVisualization:
    embeddings = run.predictor(inputs)["embedding"]
    return figures.ModelVisualization(run.config.method, run.load_backbone(), run.load_classifier(), embeddings)
