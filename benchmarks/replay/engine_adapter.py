"""All of the replay tool's calls into tfssl's config, engine and storage packages."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

import tfssl
from benchmarks.replay.program import StageResult
from tfssl.config import loader
from tfssl.config.schema import RunConfig
from tfssl.data import Episodes, Examples
from tfssl.engine import callbacks, inputs, model_builder, runner, source_loading
from tfssl.engine.inputs import TrainingInputs
from tfssl.engine.validation import Validation
from tfssl.evaluation import fewshot
from tfssl.methods import StageConfig
from tfssl.methods.run_info import DeviceInfo
from tfssl.storage import checkpoints
from tfssl.storage.run import TrainingRun
from tfssl.training import devices, gradients
from tfssl.training.device_batches import DeviceBatches

_GPU = DeviceInfo(has_gpu=True, default_precision="mixed_bfloat16")
_VALIDATION_EPISODE_COUNT = 200
_TEST_EPISODE_COUNT = 600


class EvaluationSet(NamedTuple):
    images: np.ndarray
    targets: np.ndarray
    compute_accuracy: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # From the model's outputs and `targets`.


@contextlib.contextmanager
def assume_gpu() -> Iterator[None]:
    """Makes tfssl build the step that it builds on a GPU."""
    with mock.patch.object(devices, "has_gpu", return_value=True):
        yield


def omit_network() -> contextlib.AbstractContextManager:
    """Removes the forward and backward pass from the step, which leaves sampling, augmentation, optimizer and EMA."""

    def compute_gradients(
        networks: Any, objectives: Any, views: Any, context: Any, settings: gradients.LossSettings, replica_mean: Any
    ) -> gradients.GradientsAndLogs:
        # The results depend on every pixel, so that XLA cannot remove the augmentation.
        loss = tf.add_n([tf.reduce_mean(tf.cast(view["inputs"], tf.float32)) for view in views.values()])
        return [1e-6 * loss * weight.value for weight in settings.weights], {"loss": loss}

    return mock.patch.object(gradients, "compute_gradients", compute_gradients)


def resolve_inputs(settings: Mapping[str, Any]) -> TrainingInputs:
    """Resolves the keyword arguments of `tfssl.train` with the defaults of a GPU, and loads the data."""
    overrides = {"on_device": True, **settings}
    sources = source_loading.load_new_sources(loader.load_user_config(overrides.pop("config", None), overrides), _GPU)
    config = sources.resolve_config()
    if not config.steps:
        raise ValueError(f"A replayed recipe needs `steps`, but this one has `minutes`={config.minutes}.")
    return inputs.create_training_inputs(config, sources)


def load_inputs(config: Mapping[str, Any]) -> TrainingInputs:
    """Loads the data of a resolved config."""
    run_config = RunConfig(**config)
    sources = source_loading.reload_sources(loader.load_user_config(None, config), run_config)
    return inputs.create_training_inputs(run_config, sources)


def reseed_weights(training_inputs: TrainingInputs, seed: int) -> TrainingInputs:
    """Returns the same data with the initial weights of another seed."""
    config = training_inputs.config.model_copy(update={"seed": seed})
    saved_backbone = training_inputs.backbone if config.backbone_path else None
    backbone = inputs.build_initial_backbone(config, training_inputs.training_data, saved_backbone)
    return dataclasses.replace(training_inputs, config=config, backbone=backbone)


def iter_stage_models(training_inputs: TrainingInputs) -> Iterator[tuple[str, StageConfig, tfssl.JointModel]]:
    return model_builder.iter_stage_models(
        training_inputs.config, training_inputs.training_data, training_inputs.backbone
    )


def create_batches(stage: StageConfig, model: tfssl.JointModel, training_inputs: TrainingInputs) -> DeviceBatches:
    batches = model_builder.build_stage_dataset(stage, model, training_inputs.training_data)
    if not isinstance(batches, DeviceBatches) or batches.arrays is None:
        raise ValueError("A replay needs images that fit on the device. Texts and cached features are not supported.")
    return batches


def get_validation_steps(stage: StageConfig, steps: int) -> list[int]:
    return [step for step in range(1, steps + 1) if callbacks.is_interval_boundary(step, steps, stage.validations)]


def get_trained_weights(model: tfssl.JointModel) -> dict[str, keras.Variable]:
    """Returns the named variables without those of the optimizer, the moving average and the teachers."""
    excluded = [model.optimizer, model.average, *model.teachers]
    excluded_ids = {id(variable) for owner in excluded for variable in owner.variables}
    return {
        name: variable for name, variable in model.get_named_variables().items() if id(variable) not in excluded_ids
    }


def get_evaluation_sets(training_inputs: TrainingInputs, model: tfssl.JointModel) -> dict[str, EvaluationSet]:
    """Returns the validation set and the test set, or for a few-shot run the episodes of the novel classes."""
    data = training_inputs.data
    validation = training_inputs.validation
    classes = training_inputs.config.classes
    if not classes:
        splits = {"validation": validation.examples, "test": data.test} if model.head else {}
        return {name: EvaluationSet(*examples, _compute_accuracy) for name, examples in splits.items() if examples}
    sets = {}
    if validation.examples:
        sets["validation"] = _sample_episodes(
            model, validation.examples, validation.episodes, _VALIDATION_EPISODE_COUNT
        )
    if classes.novel:
        novel = data.select_classes(classes.novel, "labeled", "val", "test")
        for shot in (1, 5):
            sizes = Episodes().fit_to_labels(novel.labels, data.class_names, Episodes(shot=shot))
            sets[f"{sizes.shot}_shot"] = _sample_episodes(model, novel, sizes, _TEST_EPISODE_COUNT)
    return sets


def _compute_accuracy(probabilities: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.cast(tf.argmax(probabilities, -1, labels.dtype) == labels, tf.float64))


def _sample_episodes(model: tfssl.JointModel, examples: Examples, sizes: Episodes, episode_count: int) -> EvaluationSet:
    def compute_accuracy(embeddings: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(fewshot.compute_batch_accuracies(embeddings, indices, sizes.shot, model.parts.similarity))

    indices = fewshot.sample_episode_indices(examples.labels, sizes, episode_count)
    return EvaluationSet(examples.inputs, indices.astype(np.int32), compute_accuracy)


def write_finished_stages(training_inputs: TrainingInputs, results: Sequence[StageResult], directory: Path) -> None:
    """Starts a run in `directory`, with the logs and the final checkpoint of every stage."""
    run = TrainingRun(directory)
    run.validate_as_output()
    with contextlib.ExitStack() as locks:
        runner.initialize_run(run, training_inputs, [], locks)
        first_step = 0
        for (name, stage, model), result in zip(iter_stage_models(training_inputs), results, strict=True):
            for variable_name, variable in get_trained_weights(model).items():
                variable.assign(result["weights"][variable_name])
            state = callbacks.StageState(name, result["steps"], training_inputs.config.steps, first_step)
            validation = Validation(state, model, stage, training_inputs.validation, snapshot_count=0)
            variables = model.get_named_variables() | validation.get_named_variables()
            checkpoints.save_checkpoint(run.get_checkpoint_directory(name), result["steps"], variables)
            for record in result["logs"]:
                run.append_metrics(record | {"step": first_step + record["step"], "stage": name})
            first_step += result["steps"]
