"""`tfssl.transfer`: trains a run's backbone on one of PASCAL VOC's tasks."""

import dataclasses
import logging
import time
from typing import Any

import keras
import numpy as np

from tfssl import files
from tfssl.config.schema import TransferConfig
from tfssl.config.sources import resolve_source_path
from tfssl.engine import error_handling, transfer_trainer
from tfssl.errors import UserError, get_registered
from tfssl.report import html
from tfssl.serving import saved_model
from tfssl.settings import expand_dotted_keys, merge_settings, translate_validation_errors
from tfssl.storage.data_digest import compute_voc_checksum
from tfssl.storage.json_files import FORMAT
from tfssl.storage.results import TransferResult
from tfssl.storage.run import TransferRun
from tfssl.storage.run_directory import create_unique_directory
from tfssl.training import devices
from tfssl.voc import TASKS, Task, flip_detection, inference
from tfssl.voc.dataset import VocDataset, read_dataset

_DEFAULT_OPTIMIZER = {"name": "muon", "learning_rate": 0.003}
_CPU_IMAGE_SIZE = 160
_GPU_IMAGE_SIZE = 512
_DERIVED_KEYS = ("image_size", "preprocessing", "flip")  # Their defaults depend on the machine or on the data.
_log = logging.getLogger(__name__)


def transfer(
    run: files.PathLike,
    data: files.PathLike,
    task: str = "classification",
    output: files.PathLike | None = None,
    *,
    progress: bool = True,
    **settings: Any,
) -> TransferResult:
    """Trains, exports and evaluates a model for a PASCAL VOC task, as `tfssl transfer` does.

    Repeating the call resumes an unfinished run, and returns the result of a finished one.

    Args:
        run: The run whose backbone is transferred, as its first stage left it.
        data: A directory in PASCAL VOC's layout, or `tfds:voc`.
        task: `classification`, `detection` or `segmentation`.
        output: The run directory. The default is a new one in runs/.
        progress: Whether to show a progress bar.
        **settings: Fields of `TransferConfig`, such as `steps` or `frozen`.

    Returns:
        The content of result.json, with the run directory as `output`.

    Raises:
        UserError: If the data or a setting is invalid, or `output` holds something else.
    """
    start_time = time.monotonic()
    task_class = get_registered("task", task, TASKS)
    directory = None if output is None else TransferRun(output)
    if directory:
        directory.validate_as_output()
    stored_settings = directory.read_settings() if directory and directory.is_initialized else {}
    arguments = {"run": resolve_source_path(run), "data": resolve_source_path(data), "task": task}
    config = _resolve_config(expand_dotted_keys(settings) | arguments, stored_settings)
    dataset = read_dataset(config.data, task_class.needs_masks, config.train_set, config.test_set, config.preprocessing)
    flip = flip_detection.is_flip_safe(dataset.train) if config.flip is None else config.flip
    config = config.model_copy(update={"preprocessing": dataset.preprocessing, "flip": flip})
    keras.utils.set_random_seed(config.seed)
    trunk = transfer_trainer.build_trunk(config, dataset.train)
    voc_task = task_class(dataset.class_names, trunk.input_shape[1:])
    model = voc_task.build_model(trunk)

    directory = directory or TransferRun(create_unique_directory(task))
    with (
        error_handling.translate_system_errors(error_handling.RESUME_ADVICE),
        directory.acquire_lock(is_new_run=not stored_settings),
    ):
        _initialize_or_verify(directory, config, compute_voc_checksum(dataset))
        if not directory.is_finished:
            _log.info(
                "Training %s on %d images of %dx%d. Run directory: %s",
                task, len(dataset.train), *voc_task.shape[:2], directory.path,
            )  # fmt: skip
            first_step = transfer_trainer.fit_task(model, voc_task, dataset.train, config, directory, progress)
            result = _finalize_run(directory, model, voc_task, dataset, config, first_step)
            directory.write_result({**result, "seconds": round(time.monotonic() - start_time, 1)})
    return directory.read_result() | {"output": str(directory.path)}


def _resolve_config(settings: dict[str, Any], stored_settings: dict[str, Any]) -> TransferConfig:
    defaults = {
        "optimizer": _DEFAULT_OPTIMIZER,
        "image_size": _GPU_IMAGE_SIZE if devices.has_gpu() else _CPU_IMAGE_SIZE,
    }
    defaults |= {key: stored_settings[key] for key in _DERIVED_KEYS if key in stored_settings}
    with translate_validation_errors():
        return TransferConfig(**merge_settings(defaults, settings))


def _initialize_or_verify(run: TransferRun, config: TransferConfig, checksum: int) -> None:
    if not run.is_initialized:
        run.initialize_files(config, {"task": config.task, "data": checksum})
    if run.read_manifest()["data"] != checksum or run.read_settings() != config.model_dump(mode="json"):
        raise UserError(f"{run.path} holds a run with other settings or data. Choose another `output`.")


def _finalize_run(
    run: TransferRun, model: keras.Model, task: Task, dataset: VocDataset, config: TransferConfig, first_step: int
) -> TransferResult:
    """Saves and exports the model, evaluates the reloaded export, and writes the report."""
    run.save_model(model)
    spec = dataclasses.replace(task.build_export_spec(model), preprocessing=run.preprocessing)
    images = np.stack([sample.load_pixels(task.shape) for sample in dataset.train[:2]])
    with files.atomic_write(run.saved_model_path) as temporary_path:
        predictor, _ = saved_model.write_and_verify(spec, temporary_path, images)
    result = TransferResult(
        format=FORMAT,
        task=task.name,
        seed=config.seed,
        steps=config.steps,
        resumed_from_step=first_step,
        class_names=dataset.class_names,
        counts={"labeled": len(dataset.train), "test": len(dataset.test)},
        metrics=task.compute_metrics(inference.predict_samples(predictor, dataset.test)),
    )
    html.write_transfer_report(run, result, inference.draw_sample_predictions(predictor, dataset.test))
    return result
