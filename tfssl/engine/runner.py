"""Takes a run from its config to its result.json: starts or resumes it, trains, finalises and refits."""

import contextlib
import dataclasses
import logging
import time
from pathlib import Path

from tfssl.config import resolver, resume
from tfssl.config.loader import UserConfig
from tfssl.config.schema import RunConfig
from tfssl.data.identities import TrainedExamples
from tfssl.engine import (
    error_handling,
    finalize,
    frozen_run,
    head_fitting,
    inputs,
    model_builder,
    source_loading,
    time_budget,
    trainer,
)
from tfssl.engine.inputs import TrainingInputs
from tfssl.engine.source_loading import LoadedSources
from tfssl.engine.validation import ValidationData
from tfssl.errors import UserError
from tfssl.methods.frozen import FEATURE_PROPAGATION
from tfssl.methods.run_info import DeviceInfo
from tfssl.storage import data_digest
from tfssl.storage.results import TrainingResult
from tfssl.storage.run import TrainingRun
from tfssl.storage.run_directory import create_unique_directory
from tfssl.training import distribute

_HEAD_FINALIZATION_SECONDS = 20  # Fitting, exporting and reporting, after the embedding.
_log = logging.getLogger(__name__)


def run_training(
    user_config: UserConfig, output: Path | None, progress: bool, loaded: LoadedSources | None = None
) -> TrainingResult:
    """Trains a new run, resumes an unfinished one, or returns the result of a finished one.

    Args:
        user_config: What the user specified.
        output: The run directory. By default, a new one in runs/.
        progress: Whether to show progress bars.
        loaded: The sources of `user_config`, if the caller has already loaded them.
    """
    start_time = time.monotonic()
    run = None if output is None else TrainingRun(output)
    with error_handling.translate_system_errors(error_handling.RESUME_ADVICE), contextlib.ExitStack() as locks:
        if run:
            run.validate_as_output()
        if run and run.is_initialized:
            training_inputs = _reopen_run(run, user_config, locks)
        else:
            loaded = loaded or source_loading.load_new_sources(user_config, DeviceInfo.from_runtime(), progress)
            training_inputs = _prepare_new_run(loaded, start_time, progress)
            run = run or TrainingRun(create_unique_directory(training_inputs.config.method))
            initialize_run(run, training_inputs, resume.list_explicit_keys(user_config), locks)
        if training_inputs:
            _complete_run(run, training_inputs, start_time, progress)
    return run.read_result() | {"output": str(run.path)}


def _prepare_new_run(loaded: LoadedSources, start_time: float, progress: bool) -> TrainingInputs:
    """Resolves the config and builds every stage, so that an invalid setting fails before anything is written."""
    config = loaded.resolve_config()
    budget_seconds = 60 * (config.minutes or 0)
    if config.refit:
        budget_seconds /= 2
    deadline = start_time + budget_seconds
    if loaded.encoder and config.minutes and config.method == FEATURE_PROPAGATION and config.max_unlabeled is None:
        _log.info("Embedding %d examples with %s.", sum(loaded.data.counts.values()), config.backbone)
        count = head_fitting.embed_until(deadline - _HEAD_FINALIZATION_SECONDS, loaded.encoder, loaded.data, progress)
        count = int(distribute.broadcast_from_chief(count, distribute.get_strategy()))
        config = config.model_copy(update={"max_unlabeled": count})
    training_inputs = inputs.create_training_inputs(config, loaded)
    if not config.stages:
        return training_inputs
    if config.steps:
        list(model_builder.iter_stage_models(config, training_inputs.training_data, training_inputs.backbone))
        return training_inputs
    steps = time_budget.estimate_steps(training_inputs, deadline)
    return dataclasses.replace(training_inputs, config=resolver.with_steps(config, steps))


def initialize_run(
    run: TrainingRun, training_inputs: TrainingInputs, explicit_keys: list[str], locks: contextlib.ExitStack
) -> None:
    """Locks a new run's directory until `locks` closes, and writes its config and the digests of its data."""
    _wait_for_workers()  # All workers must have inspected the directory before the chief writes to it.
    locks.enter_context(run.acquire_lock(is_new_run=True))
    run.config = training_inputs.config
    if distribute.is_chief():
        data = training_inputs.data
        manifest = {
            "data": data_digest.compute_data_digests(data),
            "explicit_settings": explicit_keys,
        }
        run.initialize_files(run.config, manifest, data)
    _wait_for_workers()
    _log_run_start("Training", run, training_inputs)


def _reopen_run(run: TrainingRun, user_config: UserConfig, locks: contextlib.ExitStack) -> TrainingInputs | None:
    """Verifies that the settings and data are those of the stored run. Returns `None` if it is finished."""
    if not run.is_finished:
        locks.enter_context(run.acquire_lock())
    config = _verify_resume_config(run, user_config)
    loaded = source_loading.reload_sources(user_config, config)
    if change := data_digest.describe_data_change(run.read_manifest()["data"], loaded.data):
        raise UserError(
            f"The data has changed since {run.path} was started: {change}. "
            "Restore it to resume that run, or choose another `output`."
        )
    if run.is_finished:
        _log.info("%s has already finished. To train again, choose another `output`.", run.path)
        return None
    _wait_for_workers()
    run.config = config
    if distribute.is_chief():
        run.write_config(config)
    training_inputs = inputs.create_training_inputs(config, loaded)
    _log_run_start("Resuming", run, training_inputs)
    return training_inputs


def _verify_resume_config(run: TrainingRun, user_config: UserConfig) -> RunConfig:
    """Returns the stored config, with the settings that may change in mid-run taken from `user_config`."""
    config = resume.apply_to_stored_config(user_config, run.config)
    stored_explicit_keys = run.read_manifest().get("explicit_settings", [])
    if changed_keys := resume.list_changed_settings(user_config, config, run.config, stored_explicit_keys):
        raise UserError(
            f"{run.path} holds a run with other settings ({', '.join(changed_keys)}). "
            "Repeat its command to resume it, or choose another `output`."
        )
    return config


def _complete_run(run: TrainingRun, training_inputs: TrainingInputs, start_time: float, progress: bool) -> None:
    if training_inputs.encoder:
        result = frozen_run.complete_frozen_run(run, training_inputs, progress)
    else:
        summary = trainer.train_stages(run, training_inputs, progress)
        result = finalize.finalize_run(run, training_inputs, summary) if distribute.is_chief() else None
    if run.config.refit:
        _refit_model(run, training_inputs, result, progress)
    if result:
        run.write_result({**result, "seconds": round(time.monotonic() - start_time, 1)})
    _wait_for_workers()  # To the chief, a worker that exits earlier looks like one that failed.


def _refit_model(
    run: TrainingRun, training_inputs: TrainingInputs, result: TrainingResult | None, progress: bool
) -> None:
    """Trains the same stages on all labels in a nested run, whose model replaces the evaluated one."""
    data = training_inputs.data
    splits = ["labeled", "val", "test"] if data.test_is_held_out else ["labeled", "val"]
    labeled = data.select_classes(data.class_names, *splits)
    data = dataclasses.replace(data, labeled=labeled, val=None, test=None, labeled_groups=None, labeled_ids=None)
    config = run.config.model_copy(update={"refit": False})
    no_validation = ValidationData(None, training_inputs.validation.held_out_inputs[:0])
    training_data = inputs.select_base_classes(config, data)
    refit_inputs = dataclasses.replace(
        training_inputs, config=config, data=data, training_data=training_data, validation=no_validation
    )
    refit_run = TrainingRun(run.refit_directory)
    with contextlib.ExitStack() as locks:
        if refit_run.is_initialized:
            refit_run.config = config
        else:
            initialize_run(refit_run, refit_inputs, [], locks)
        if not refit_run.is_finished:
            _complete_run(refit_run, refit_inputs, time.monotonic(), progress)
    if result:
        classifier = refit_run.load_classifier()
        if result["calibration"] and not training_inputs.encoder:  # A refitted head calibrates itself.
            finalize.scale_logits(classifier, result["calibration"]["scale"])
        run.save_model(classifier)
        finalize.export_classifier(run, classifier, data, refit_run.read_result()["class_names"], result["similarity"])
        result.pop("encoder_key", None)
        run.write_scores(
            **run.read_scores() | TrainedExamples.from_data(data, training_inputs.trained_examples).to_arrays()
        )


def _wait_for_workers() -> None:
    distribute.broadcast_from_chief(0, distribute.get_strategy())


def _log_run_start(verb: str, run: TrainingRun, training_inputs: TrainingInputs) -> None:
    config = training_inputs.config
    data = training_inputs.data
    kind = "texts" if data.is_text else "images of {}x{}".format(*data.input_shape)
    length = f" for {config.steps} steps" if config.steps else ""
    if training_inputs.encoder:
        unlabeled_count = head_fitting.select_pool(config, data).counts["unlabeled"]
    else:
        unlabeled_count = training_inputs.count_unlabeled_used()
    _log.info(
        "%s %s on %s%s: %d labelled and %d unlabelled %s. Run directory: %s",
        verb, config.method, config.backbone, length, data.counts["labeled"], unlabeled_count, kind, run.path,
    )  # fmt: skip
    if config.stages and not any(stage.augment.flip for stage in config.stages.values()) and not data.is_flip_safe:
        _log.info("Flips are off, because mirroring an image changes its class in this data.")
