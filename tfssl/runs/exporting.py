"""`tfssl.export`: a finished run's model as a SavedModel, a LiteRT file or an ONNX file."""

import contextlib
from typing import Any

import numpy as np

from tfssl import files
from tfssl.data import Examples, load_queries
from tfssl.data.source import TableOptions
from tfssl.engine import error_handling
from tfssl.errors import UserError
from tfssl.runs.prediction import compute_prototypes
from tfssl.serving import exporting
from tfssl.serving.export_spec import ExportSpec
from tfssl.settings import translate_validation_errors
from tfssl.storage.run import Run, TrainingRun, open_run

_FORMATS_BY_SUFFIX = {".tflite": "litert", ".onnx": "onnx"}
_OTHER_MODEL_SUFFIXES = (".keras", ".h5", ".pb", ".pt", ".pth", ".safetensors", ".zip")
_MAX_CALIBRATION_EXAMPLES = 300


def export(
    run: files.PathLike,
    output: files.PathLike,
    format: str | None = None,
    support: Any = None,
    int8: Any = False,
    **table_options: Any,
) -> float:
    """Exports a run's model and verifies the export in its own runtime, as `tfssl export` does.

    Args:
        run: A run directory.
        output: The file or directory to create.
        format: `saved_model`, `litert` or `onnx`. The default follows the suffix of `output`.
        support: Labelled examples of the classes that the export is to classify into.
        int8: Typical inputs with which to quantise the export, or `True` for the run's training examples.
        **table_options: The column names and encoding of a table, as for `load_data`.

    Returns:
        The largest absolute difference between the export's outputs and the model's.

    Raises:
        UserError: If `output` exists, the format cannot represent the model, or the verification fails.
    """
    return export_run(run, output, format, support, int8, **table_options).largest_difference


def export_run(
    run: files.PathLike,
    output: files.PathLike,
    format: str | None = None,
    support: Any = None,
    int8: Any = False,
    **table_options: Any,
) -> exporting.ExportReport:
    """Does the work of `export`, and returns the complete comparison between the export and the model."""
    path = files.validate_output_path(output, [run])
    format = _resolve_format(format, path.suffix.lower())
    exporting.validate_format(format, int8=int8 is not False)
    if path.exists() and (path.is_file() or any(path.iterdir()) or format != "saved_model"):
        raise UserError(f"`output` is {path}, which exists already. Choose another path, or delete it.")
    with translate_validation_errors():
        table = TableOptions(**table_options)
    opened_run = open_run(run)
    spec = opened_run.build_export_spec() if support is None else _build_support_spec(opened_run, support, table)
    with error_handling.translate_system_errors():
        if int8 is False:
            return exporting.write_export(spec, path, format)
        calibration_inputs = _load_calibration_inputs(opened_run, int8, table)
        test_set = _find_test_set(opened_run) if support is None and spec.class_names else None
        return exporting.write_export(spec, path, format, calibration_inputs=calibration_inputs, test_set=test_set)


def _resolve_format(format: str | None, suffix: str) -> str:
    suffix_format = _FORMATS_BY_SUFFIX.get(suffix)
    if suffix in _OTHER_MODEL_SUFFIXES:
        raise UserError(f"`output` ends in {suffix}, which tfssl does not export. Use .tflite, .onnx or a directory.")
    if format and suffix_format and format != suffix_format:
        raise UserError(f"`format` is {format}, but `output` ends in {suffix}. Change one of them.")
    return format or suffix_format or "saved_model"


def _build_support_spec(run: Run, support: Any, table: TableOptions) -> ExportSpec:
    prototypes = compute_prototypes(run.predictor, support, table)
    classifier = prototypes.build_classifier(run.load_classifier())
    return ExportSpec.from_classifier(
        classifier, prototypes.class_names, prototypes.similarity, preprocessing=run.preprocessing
    )


def _load_calibration_inputs(run: Run, source: Any, table: TableOptions) -> np.ndarray:
    if source is not True:
        queries = load_queries(source, run.any_predictor.input_shape, preprocessing=run.preprocessing, table=table)
        inputs = queries.inputs[queries.usable]
    elif isinstance(run, TrainingRun):
        inputs = run.load_training_data().training_inputs()
    else:
        raise UserError(f"{run.path} has no training examples to quantise with. Pass typical inputs as `int8=DATA`.")
    return np.asarray(inputs[np.random.default_rng(0).permutation(len(inputs))[:_MAX_CALIBRATION_EXAMPLES]])


def _find_test_set(run: Run) -> Examples | None:
    with contextlib.suppress(UserError):
        return run.load_test_set()
    return None
