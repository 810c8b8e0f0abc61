"""Lowers recipes to programs that `run` executes without TensorFlow.

    python -m benchmarks.replay.lower DATA_DIRECTORY NAME ... [--recipes FILE] [--output DIRECTORY]

Each NAME is a key of the recipes file. Settings that a recipe omits get the defaults of a GPU with bfloat16.
"""

import argparse
import contextlib
import functools
import hashlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import tfssl  # isort: skip  (imported first, so that it configures TensorFlow)
import keras
import numpy as np
import tensorflow as tf
import yaml

from benchmarks.replay import engine_adapter
from benchmarks.replay.program import (
    PREDICT_BATCH_SIZE,
    Evaluation,
    ImageReference,
    Program,
    Stage,
    VariableSpec,
    load_images,
    write_archive,
)
from tfssl.engine.inputs import TrainingInputs
from tfssl.methods import StageConfig

RECIPES_PATH = Path(__file__).parent / "recipes.yaml"
_QUANTILE_COUNT = 1025
_FIRST_MARKER = 2**23  # Above any real weight, and low enough that float32 represents the following integers.


class InitialValueTracker:
    """Finds out where each initial value comes from, without knowing how tfssl hands weights from stage to stage.

    After a model is lowered, each of its weights is filled with a unique marker. A variable of a later stage that
    contains a marker is a copy of that weight.
    """

    def __init__(self) -> None:
        self._sources: list[list[int]] = []
        self._state_count = 0

    def mark_variables(self, variables: Sequence[keras.Variable]) -> None:
        for index, variable in enumerate(variables):
            if variable.dtype == "float32":
                variable.assign(np.full(variable.shape, _FIRST_MARKER + len(self._sources), np.float32))
                self._sources.append([self._state_count, index])
        self._state_count += 1

    def describe_value(self, value: np.ndarray, is_random: np.ndarray) -> VariableSpec:
        spec = VariableSpec(shape=list(value.shape), dtype=value.dtype.name)
        is_float = value.dtype == np.float32
        if is_float and value.size and value.min() >= _FIRST_MARKER:
            spec["source"] = self._sources[int(value.min()) - _FIRST_MARKER]
            return spec
        if is_float and is_random.any():
            spec["quantiles"] = np.quantile(value[is_random], np.linspace(0, 1, _QUANTILE_COUNT)).astype(np.float16)
            value = np.where(is_random, np.float32("nan"), value)
        unique_values = np.unique(value)
        spec["values"] = unique_values.reshape(()) if len(unique_values) == 1 else value
        return spec


def lower_function(function: Callable[..., Any], *arguments: Any) -> str:
    """Returns the StableHLO text of `function`, traced with tensors of the shapes of `arguments`."""
    compiled = tf.function(function, jit_compile=True, autograph=False)
    arguments = tf.nest.map_structure(tf.convert_to_tensor, arguments)
    captured = compiled.get_concrete_function(*arguments).captured_inputs
    if any(tensor.dtype != tf.resource for tensor in captured):
        raise ValueError(f"{function} captures tensors, which a replay would replace with zeros. Pass them as inputs.")
    return compiled.experimental_get_compiler_ir(*arguments)(stage="stablehlo")


def lower_step(
    run_step: Callable[..., Mapping[str, tf.Tensor]], variables: Sequence[keras.Variable], inputs: tuple
) -> tuple[str, list[str]]:
    """Lowers `run_step(*inputs)` as a pure function of `variables`. Returns the module and its scalar logs' names."""
    log_names = []

    def run_pure_step(values: list[tf.Tensor], inputs: tuple) -> tuple[list[tf.Tensor], tf.Tensor]:
        _assign_variables(variables, values)
        logs = run_step(*inputs)
        log_names[:] = sorted(name for name, value in logs.items() if value.shape.rank == 0)
        return _read_variables(variables), tf.stack([tf.cast(logs[name], tf.float32) for name in log_names])

    return lower_function(run_pure_step, _read_variables(variables), inputs), log_names


def lower_predict(model: tfssl.JointModel, variables: Sequence[keras.Variable]) -> str:
    def predict_batch(values: list[tf.Tensor], images: tf.Tensor) -> tf.Tensor:
        _assign_variables(variables, values)
        return model(tf.cast(images, tf.float32), training=False)

    images = tf.zeros([PREDICT_BATCH_SIZE, *model.input_shape[1:]], tf.uint8)
    return lower_function(predict_batch, _read_variables(variables), images)


def _read_variables(variables: Sequence[keras.Variable]) -> list[tf.Tensor]:
    return [tf.convert_to_tensor(variable.value) for variable in variables]


def _assign_variables(variables: Sequence[keras.Variable], values: Sequence[tf.Tensor]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.value.assign(value)


@functools.cache
def _index_images(path: Path) -> dict[int, int]:
    return {hash(image.tobytes()): index for index, image in enumerate(load_images(path))}


def encode_array(array: Any, data_path: Path) -> ImageReference | np.ndarray:
    """Replaces images that `data_path` contains with their indices. Other arrays are stored in the program."""
    array = np.asarray(array)
    if array.ndim != 4 or data_path.suffix != ".npz":
        return array
    index_by_hash = _index_images(data_path)
    indices = [index_by_hash.get(hash(image.tobytes())) for image in array]
    if None in indices:
        return array
    return ImageReference(file_name=data_path.name, indices=np.int32(indices), shape=list(array.shape))


def lower_evaluations(run: TrainingInputs, model: tfssl.JointModel, data_path: Path) -> dict[str, Evaluation]:
    evaluations = {}
    for name, (images, targets, compute_score) in engine_adapter.get_evaluation_sets(run, model).items():
        outputs = tf.zeros([len(images), model.output_shape[-1]])
        evaluations[name] = Evaluation(
            images=encode_array(images, data_path),
            targets=targets,
            score_module=lower_function(compute_score, outputs, targets),
        )
    return evaluations


def lower_stage(
    key: str,
    name: str,
    stage: StageConfig,
    model: tfssl.JointModel,
    other_model: tfssl.JointModel,
    runs: Sequence[TrainingInputs],
    tracker: InitialValueTracker,
) -> Stage:
    """Lowers one stage for the seeds of `runs`. Elements that differ in `other_model` are random."""
    data_path = Path(runs[0].config.data)
    steps = runs[0].config.get_stage_steps()[name]
    variables = list(model.get_named_variables().values())
    index_by_id = {id(variable): index for index, variable in enumerate(variables)}
    random_masks = _compare_variables(variables, other_model.get_named_variables().values())
    inputs = {}
    for run in reversed(runs):  # The first run comes last, since objectives keep statistics of the data they observe.
        batches = engine_adapter.create_batches(stage, model, run)
        step_inputs = (np.int64(model.seed + run.config.seed - runs[0].config.seed), batches.arrays)
        inputs[str(run.config.seed)] = [encode_array(array, data_path) for array in tf.nest.flatten(step_inputs)]
    specs = [tracker.describe_value(v.numpy(), mask) for v, mask in zip(variables, random_masks, strict=True)]

    def run_step(seed: tf.Tensor, arrays: dict[str, tf.Tensor]) -> Mapping[str, tf.Tensor]:
        model.seed = seed  # The step reads the seed when it is traced, so the seed becomes an input.
        return model.train_step(batches.bind(arrays))

    step_module, log_names = lower_step(run_step, variables, step_inputs)
    evaluations = lower_evaluations(runs[0], model, data_path)
    return Stage(
        name=name,
        key=key,
        steps=steps,
        step_module=step_module,
        predict_module=lower_predict(model, variables) if evaluations else "",
        variables=specs,
        inputs=dict(reversed(inputs.items())),
        log_names=log_names,
        ema_pairs=[[index_by_id[id(v)] for v in pair] for pair in model.average.iter_shadows_and_sources()],
        weight_indices={path: index_by_id[id(v)] for path, v in engine_adapter.get_trained_weights(model).items()},
        validation_steps=engine_adapter.get_validation_steps(stage, steps),
        keep_best=stage.keep_best,
        evaluations=evaluations,
    )


def compute_stage_keys(runs: Sequence[TrainingInputs]) -> Iterator[str]:
    """Yields a digest of the settings of each stage and of the stages before it."""
    config = runs[0].config
    settings = [config.model_dump(exclude={"method", "steps", "stages"}), [run.config.seed for run in runs]]
    for name, steps in config.get_stage_steps().items():
        settings.append([name, steps, config.stages[name].model_dump(exclude={"share"})])
        yield hashlib.sha256(repr(settings).encode()).hexdigest()


def _compare_variables(variables: Sequence[keras.Variable], others: Sequence[keras.Variable]) -> list[np.ndarray]:
    return [variable.numpy() != other.numpy() for variable, other in zip(variables, others, strict=True)]


@engine_adapter.assume_gpu()
def lower_recipe(
    name: str,
    recipe: Mapping[str, Any],
    data_directory: Path,
    lowered_stages: dict[str, Stage],
    exact_weights: bool = False,
) -> Program:
    """Lowers every stage of a recipe.

    Args:
        name: The name of the program and of its results.
        recipe: The keyword arguments of `tfssl.train`, with `data` relative to `data_directory`. It may also have
            `seeds`, a list of seeds that share the program, and `outliers`, an .npz file whose predictions are returned
            beside those of the test set.
        data_directory: The directory of the data sets.
        lowered_stages: The stages that need no lowering, by key. This recipe's stages are added to it.
        exact_weights: Whether to store the first seed's initial weights. By default only their distribution is stored.

    Returns:
        The program.
    """
    settings = {key: value for key, value in recipe.items() if key not in ("seeds", "outliers")}
    settings["data"] = data_directory / recipe["data"]
    seeds = recipe.get("seeds", [0])
    first_run = engine_adapter.resolve_inputs(settings | {"seed": seeds[0]})
    config = first_run.config.model_dump(mode="json")
    runs = [first_run, *(engine_adapter.load_inputs(config | {"seed": seed}) for seed in seeds[1:])]
    other_run = engine_adapter.reseed_weights(first_run, seeds[0] if exact_weights else seeds[0] + 1)
    tracker = InitialValueTracker()
    weights = first_run.backbone.weights
    random_masks = _compare_variables(weights, other_run.backbone.weights)
    backbone = [tracker.describe_value(w.numpy(), mask) for w, mask in zip(weights, random_masks, strict=True)]
    tracker.mark_variables(weights)
    stages = []
    for key, (stage_name, stage, model), (_, _, other_model) in zip(
        compute_stage_keys(runs),
        engine_adapter.iter_stage_models(first_run),
        engine_adapter.iter_stage_models(other_run),
        strict=True,
    ):
        if key not in lowered_stages:
            lowered_stages[key] = lower_stage(key, stage_name, stage, model, other_model, runs, tracker)
        stages.append(lowered_stages[key])
        tracker.mark_variables(list(model.get_named_variables().values()))
    if "outliers" in recipe:
        outliers_path = data_directory / recipe["outliers"]
        outliers = load_images(outliers_path).reshape(-1, *first_run.data.input_shape)
        evaluations = stages[-1]["evaluations"]
        evaluations["inliers"] = Evaluation(images=evaluations["test"]["images"])
        evaluations["outliers"] = Evaluation(images=encode_array(outliers, outliers_path))
    return Program(name=name, config=config | {"data": recipe["data"]}, backbone=backbone, stages=stages)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--recipes", type=Path, default=RECIPES_PATH)
    parser.add_argument("--output", type=Path, default=Path("runs/replay/programs"))
    parser.add_argument("--omit_network", action="store_true", help="Leave the forward and backward pass out.")
    arguments = parser.parse_args()
    recipes = yaml.safe_load(arguments.recipes.read_text())
    lowered_stages = {}
    for name in arguments.names:
        start = time.monotonic()
        with engine_adapter.omit_network() if arguments.omit_network else contextlib.nullcontext():
            program = lower_recipe(name, recipes[name], arguments.data_directory, lowered_stages)
        if arguments.omit_network:
            program["name"] += "_without_network"
            for stage in program["stages"]:
                stage["key"] += "_without_network"
        path = arguments.output / f"{program['name']}.npz"
        write_archive(path, program)
        print(f"{path}: {path.stat().st_size / 1e6:.1f} MB in {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
