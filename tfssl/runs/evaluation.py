"""`tfssl.evaluate`: a finished run's metrics under one protocol."""

from typing import Any

from tfssl import files
from tfssl.config.sources import resolve_source_path
from tfssl.data.source import TableOptions
from tfssl.errors import UserError, get_registered
from tfssl.evaluation import PROTOCOLS, EvaluationContext
from tfssl.settings import expand_dotted_keys, translate_validation_errors
from tfssl.storage.run import Run, TrainingRun, TransferRun, open_run
from tfssl.voc import inference

_IMAGE_SET_KEYS = ("train_set", "test_set")


def evaluate(run: files.PathLike, data: Any = None, protocol: str = "accuracy", **options: Any) -> dict[str, Any]:
    """Evaluates a run, as `tfssl evaluate` does.

    Args:
        run: A run directory or a SavedModel.
        data: Any source that `load_data` accepts. The default is the run's own test set.
        protocol: A name in `PROTOCOLS`.
        **options: The protocol's options, and the column names and encoding of a table.

    Returns:
        The protocol's metrics, which docs/evaluation.md lists.

    Raises:
        UserError: If the protocol does not apply to the run, or the data or an option is invalid.
    """
    protocol_class = get_registered("protocol", protocol, PROTOCOLS)
    opened_run = open_run(run)
    if opened_run.task and protocol == "accuracy":
        return _evaluate_transfer(opened_run, data, options)
    if protocol == "accuracy" and data is None and isinstance(opened_run, TrainingRun):
        metrics = opened_run.read_result()["metrics"]
        if "cross_validation" in metrics:  # The model has since been fitted on all these labels.
            return metrics | {"count": metrics["cross_validation"]["examples"]}
    with translate_validation_errors():
        table = TableOptions(**{key: options.pop(key) for key in TableOptions.model_fields if key in options})
        evaluator = protocol_class(**expand_dotted_keys(options))
    if evaluator.needs_pixels and not opened_run.predictor.input_shape:
        raise UserError(f"The {protocol} protocol works on images, but {run} takes texts. Choose another `protocol`.")
    return evaluator.evaluate(EvaluationContext(opened_run, data, table))


def _evaluate_transfer(run: Run, data: Any, options: dict[str, Any]) -> dict[str, Any]:
    for key in options:
        get_registered("key", key, dict.fromkeys(_IMAGE_SET_KEYS))
    if data is None:
        if not isinstance(run, TransferRun):
            raise UserError(f"{run.path} has no test set of its own. To evaluate it, pass `data`.")
        settings = run.read_settings()
        data = settings["data"]
        options = {key: settings[key] for key in _IMAGE_SET_KEYS} | options
    return inference.evaluate_task(run.any_predictor, resolve_source_path(data), **options)
