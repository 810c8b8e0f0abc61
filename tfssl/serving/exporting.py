"""Writes a model in any export format, after verifying it in that format's runtime."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import keras
import numpy as np

from tfssl import files
from tfssl.backbones import graph_utils, inference
from tfssl.errors import UserError, get_registered
from tfssl.serving import litert, onnx, saved_model
from tfssl.serving.export_spec import ArrayDict, ExportSpec, get_main_output, make_sample_inputs, verify_outputs
from tfssl.serving.portable_model import PortableModel, Quantization, build_portable_model

_PORTABLE_BACKENDS = {"litert": litert, "onnx": onnx}
FORMATS = ("saved_model", *_PORTABLE_BACKENDS)
TOKENIZER_FILE_NAME = "tokenizer.json"
_TEXT_BATCH_SIZE = 16
_MIN_INT8_COSINE = 0.9
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExportReport:
    """How an export compares with its model. The main output is `probabilities`, or else `embedding`.

    Attributes:
        largest_difference: The largest absolute difference in the main output.
        cosine: The mean cosine similarity between the two main outputs of an example.
        quantization: `static` or `dynamic` for an int8 export.
        agreement: For an int8 classifier, the fraction of examples that keep their label.
        accuracy: The model's accuracy on the test set, if one was given for an int8 classifier.
        export_accuracy: The export's accuracy on that test set.
    """

    largest_difference: float
    cosine: float
    quantization: Quantization | None = None
    agreement: float | None = None
    accuracy: float | None = None
    export_accuracy: float | None = None


def validate_format(format: str, int8: bool = False) -> None:
    """Raises a `UserError` if `format` is unknown, or has no int8 variant and `int8` is true."""
    get_registered("format", format, dict.fromkeys(FORMATS))
    if int8 and format not in _PORTABLE_BACKENDS:
        raise UserError(f"`int8` requires `format=litert` or `format=onnx`, but the format is {format}.")


def write_export(
    spec: ExportSpec,
    path: str | os.PathLike[str],
    format: str = "saved_model",
    *,
    calibration_inputs: Any = None,
    test_set: tuple[Any, np.ndarray] | None = None,
) -> ExportReport:
    """Converts and verifies a model, and then replaces `path` with it atomically.

    For a text model in ONNX or LiteRT, it also writes `tokenizer.json` into the same directory.

    Args:
        spec: The model.
        path: The file to write, or the directory of a SavedModel.
        format: One of `FORMATS`.
        calibration_inputs: Typical uint8 images or texts. If given, the export is quantised to int8. Half of them
            calibrate the ranges of the activations, and the other half verify the result.
        test_set: Inputs and class indices on which to measure the accuracy that int8 costs a classifier.

    Returns:
        The differences between the export and the model.

    Raises:
        UserError: The format cannot represent the model, or the export's outputs differ from the model's.
    """
    validate_format(format, int8=calibration_inputs is not None)
    path = Path(path).expanduser().absolute()
    if format == "saved_model":
        return _write_saved_model(spec, path)
    backend = _PORTABLE_BACKENDS[format]
    model = build_portable_model(spec, backend.TOKEN_DTYPE)
    if model.tokenizer_json is not None:
        _validate_tokenizer_path(path, model.tokenizer_json)
    if calibration_inputs is None:
        content = backend.convert_model(model, None, [])
        actual, expected = _compute_both_outputs(backend, content, model, model.sample_inputs)
        verify_outputs(actual, expected)
        report = _compare_outputs(actual, expected)
    else:
        content, report = _convert_to_int8(backend, model, calibration_inputs, test_set)
    with files.atomic_write(path) as temporary_path:
        temporary_path.write_bytes(content)
        if model.tokenizer_json is not None:
            with files.atomic_write(path.with_name(TOKENIZER_FILE_NAME)) as temporary_tokenizer_path:
                temporary_tokenizer_path.write_bytes(model.tokenizer_json.encode())
    return report


def _validate_tokenizer_path(model_path: Path, content: str) -> None:
    path = model_path.with_name(TOKENIZER_FILE_NAME)
    if path == model_path or (path.exists() and not (path.is_file() and path.read_bytes() == content.encode())):
        raise UserError(
            f"A text model needs its own {TOKENIZER_FILE_NAME} beside it, but {path} has other content. "
            "Choose an `output` in another directory, or delete that file."
        )


def _write_saved_model(spec: ExportSpec, path: Path) -> ExportReport:
    inputs = make_sample_inputs(spec)
    expected = spec.postprocess(spec.compute_expected_outputs(inputs))
    with files.atomic_write(path) as temporary_path:
        saved_model.write_saved_model(spec, temporary_path)
        module = saved_model.load_saved_model(temporary_path)  # Its functions do not keep its variables alive.
        actual = inference.apply_in_batches(module.serve, inputs)
        verify_outputs(actual, expected)
    return _compare_outputs(actual, expected)


def _convert_to_int8(
    backend: ModuleType, model: PortableModel, inputs: Any, test_set: tuple[Any, np.ndarray] | None
) -> tuple[bytes, ExportReport]:
    if len(inputs) < 2:
        raise UserError(f"`int8` requires at least 2 examples, but received {len(inputs)}. A few hundred are best.")
    for quantization in _list_quantizations(model.spec):
        calibration_indices = range(0, len(inputs), 2) if quantization == "static" else []
        calibration_batches = [model.encode_inputs(np.asarray(inputs[i : i + 1])) for i in calibration_indices]
        content = backend.convert_model(model, quantization, calibration_batches)
        actual, expected = _compute_both_outputs(backend, content, model, inputs[1::2])
        report = replace(_compare_outputs(actual, expected), quantization=quantization)
        if report.cosine >= _MIN_INT8_COSINE:
            break
        _log.info("With %s int8 quantisation, the cosine similarity is only %.2f.", quantization, report.cosine)
    else:
        raise UserError(
            f"In int8, the outputs have a cosine similarity of only {report.cosine:.2f} to the model's, and "
            f"{_MIN_INT8_COSINE} is required. Export without `int8`."
        )
    if model.spec.task or not model.spec.class_names:
        return content, report
    if test_set is not None:
        actual, expected = _compute_both_outputs(backend, content, model, test_set[0])
    export_labels = actual["probabilities"].argmax(-1)
    model_labels = expected["probabilities"].argmax(-1)
    report = replace(report, agreement=float(np.mean(export_labels == model_labels)))
    if test_set is not None:
        accuracy = float(np.mean(model_labels == test_set[1]))
        report = replace(report, accuracy=accuracy, export_accuracy=float(np.mean(export_labels == test_set[1])))
    return content, report


def _list_quantizations(spec: ExportSpec) -> list[Quantization]:
    """Returns the quantisations to try. A transformer's activations have outliers that fixed int8 ranges ruin."""
    layers = graph_utils.iter_leaf_layers(spec.network)
    if not spec.input_shape or any(isinstance(layer, keras.layers.LayerNormalization) for layer in layers):
        return ["dynamic"]
    return ["static", "dynamic"]


def _compute_both_outputs(
    backend: ModuleType, content: bytes, model: PortableModel, inputs: Any
) -> tuple[ArrayDict, ArrayDict]:
    """Returns the outputs of the converted model in its runtime, and those of the original model."""
    expected = inference.apply_in_batches(model.spec.compute_expected_outputs, inputs)
    run_model = backend.load_runner(content)
    batch_size = inference.choose_batch_size(inputs) if model.spec.input_shape else _TEXT_BATCH_SIZE
    batches = (np.asarray(inputs[start : start + batch_size]) for start in range(0, len(inputs), batch_size))
    results = [run_model(model.encode_inputs(batch)) for batch in batches]
    return {name: np.concatenate([result[name] for result in results]) for name in results[0]}, expected


def _compare_outputs(actual: ArrayDict, expected: ArrayDict) -> ExportReport:
    actual_values, expected_values = (np.asarray(get_main_output(outputs)) for outputs in (actual, expected))
    cosines = -keras.losses.cosine_similarity(
        expected_values.reshape(len(expected_values), -1), actual_values.reshape(len(actual_values), -1)
    )
    return ExportReport(float(np.abs(actual_values - expected_values).max()), float(np.mean(cosines)))
