"""Compiles the modules of a program with JAX and runs them. It imports neither TensorFlow nor tfssl."""

import functools
import time
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.replay import stablehlo
from benchmarks.replay.program import (
    PREDICT_BATCH_SIZE,
    ImageReference,
    Program,
    Result,
    Stage,
    StageResult,
    VariableSpec,
    load_images,
)

type State = list[jax.Array]

LOG_COUNT = 20
jax.config.update("jax_enable_x64", True)  # tfssl's seeds and counters are int64.
_load_cached_images = functools.cache(load_images)


class CompiledStage:
    """The executables of one stage. Compiling them needs no data."""

    def __init__(self, stage: Stage, data_directory: Path) -> None:
        self.stage = stage
        self.data_directory = data_directory
        self._results: dict[int, tuple[State, StageResult]] = {}
        variable_count = len(stage["variables"])
        call_step = stablehlo.wrap_module(stage["step_module"])

        def run_steps(state: State, inputs: list[jax.Array], step_count: jax.Array) -> tuple[State, jax.Array]:
            def run_step(_: jax.Array, loop_state: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
                outputs = call_step(*loop_state[0], *inputs)
                return outputs[:variable_count], loop_state[1] + outputs[variable_count] / step_count

            return jax.lax.fori_loop(0, step_count, run_step, (state, jnp.zeros(len(stage["log_names"]), jnp.float32)))

        state_types = [jax.ShapeDtypeStruct(tuple(spec["shape"]), spec["dtype"]) for spec in stage["variables"]]
        input_types = [_get_type(array) for array in next(iter(stage["inputs"].values()))]
        self.run_steps = jax.jit(run_steps, donate_argnums=0).lower(state_types, input_types, np.int32(0)).compile()
        if stage["evaluations"]:
            call_predict = stablehlo.wrap_module(stage["predict_module"])
            image_shape = _get_type(next(iter(stage["evaluations"].values()))["images"]).shape[1:]
            batch_type = jax.ShapeDtypeStruct((PREDICT_BATCH_SIZE, *image_shape), np.uint8)
            predict_batch = jax.jit(lambda state, images: call_predict(*state, images)[0])
            self.predict_batch = predict_batch.lower(state_types, batch_type).compile()
        self.score_functions = {
            name: jax.jit(stablehlo.wrap_module(evaluation["score_module"]))
            for name, evaluation in stage["evaluations"].items()
            if "score_module" in evaluation
        }

    def train(self, seed: int, earlier_states: Sequence[State]) -> tuple[State, StageResult]:
        """Runs all steps, once for each seed. Returns the state that later stages start from, and the result."""
        if seed not in self._results:
            self._results[seed] = self._run_all_steps(seed, earlier_states)
        return self._results[seed]

    def _run_all_steps(self, seed: int, earlier_states: Sequence[State]) -> tuple[State, StageResult]:
        stage = self.stage
        state = create_state(stage["variables"], seed, earlier_states)
        inputs = self.load_inputs(seed)
        validation_steps = set(stage["validation_steps"] if "validation" in stage["evaluations"] else ())
        log_steps = {-(-stage["steps"] * index // LOG_COUNT) for index in range(1, LOG_COUNT + 1)}
        logs = []
        best_score = -1.0
        final_state = None
        start = time.perf_counter()
        step = 0
        for next_step in sorted(log_steps | validation_steps):
            state, means = self.run_steps(state, inputs, np.int32(next_step - step))
            step = next_step
            logs.append({"step": step, **dict(zip(stage["log_names"], means.tolist(), strict=True))})
            if not np.isfinite(logs[-1]["loss"]):
                raise FloatingPointError(f"The loss of stage {stage['name']} is {logs[-1]['loss']} at step {step}.")
            if step in validation_steps:
                ema_state = self.swap_in_ema_weights(state)
                logs[-1]["val_accuracy"] = self.compute_score(ema_state, "validation")
                if stage["keep_best"] and logs[-1]["val_accuracy"] >= best_score:
                    best_score = logs[-1]["val_accuracy"]
                    final_state = jax.device_get(ema_state)  # A copy, since the next call donates `state`.
        seconds = time.perf_counter() - start
        final_state = jax.device_put(final_state) if final_state else self.swap_in_ema_weights(state)
        unscored_names = stage["evaluations"].keys() - self.score_functions.keys()
        return final_state, StageResult(
            name=stage["name"],
            steps=stage["steps"],
            seconds=seconds,
            logs=logs,
            scores={name: self.compute_score(final_state, name) for name in self.score_functions},
            outputs={name: self.predict(final_state, name) for name in unscored_names},
            weights={name: np.asarray(final_state[index]) for name, index in stage["weight_indices"].items()},
        )

    def time_steps(self, state: State, inputs: list[jax.Array], step_count: int) -> tuple[State, float]:
        """Returns the state after `step_count` steps, and the seconds for each of them."""
        start = time.perf_counter()
        state, _ = jax.block_until_ready(self.run_steps(state, inputs, np.int32(step_count)))
        return state, (time.perf_counter() - start) / step_count

    def load_inputs(self, seed: int) -> list[jax.Array]:
        return jax.device_put([self._load_array(array) for array in self.stage["inputs"][str(seed)]])

    def swap_in_ema_weights(self, state: State) -> State:
        ema_state = list(state)
        for average_index, variable_index in self.stage["ema_pairs"]:
            ema_state[variable_index] = state[average_index]
        return ema_state

    def predict(self, state: State, evaluation_name: str) -> np.ndarray:
        images = self._load_array(self.stage["evaluations"][evaluation_name]["images"])
        batch_count = -(-len(images) // PREDICT_BATCH_SIZE)
        batches = np.resize(images, (batch_count, PREDICT_BATCH_SIZE, *images.shape[1:]))
        outputs = [self.predict_batch(state, batch) for batch in batches]
        return np.concatenate(outputs)[: len(images)]

    def compute_score(self, state: State, evaluation_name: str) -> float:
        targets = self.stage["evaluations"][evaluation_name]["targets"]
        return float(self.score_functions[evaluation_name](self.predict(state, evaluation_name), targets)[0])

    def _load_array(self, array: ImageReference | np.ndarray) -> np.ndarray:
        if isinstance(array, np.ndarray):
            return array
        return _load_cached_images(self.data_directory / array["file_name"])[array["indices"]].reshape(array["shape"])


def create_state(specs: Sequence[VariableSpec], seed: int, earlier_states: Sequence[State] = ()) -> State:
    generator = np.random.default_rng([seed, len(earlier_states)])
    return jax.device_put([_create_initial_value(spec, generator, earlier_states) for spec in specs])


def train_program(program: Program, compiled_stages: Sequence[CompiledStage], seed: int) -> Result:
    states = [create_state(program["backbone"], seed)]
    results = []
    for compiled_stage in compiled_stages:
        state, result = compiled_stage.train(seed, states)
        states.append(state)
        results.append(result)
    device = jax.devices()[0].device_kind
    return Result(name=program["name"], seed=seed, device=device, config=program["config"], stages=results)


def _get_type(array: ImageReference | np.ndarray) -> jax.ShapeDtypeStruct:
    if isinstance(array, np.ndarray):
        return jax.ShapeDtypeStruct(array.shape, array.dtype)
    return jax.ShapeDtypeStruct(tuple(array["shape"]), np.uint8)


def _create_initial_value(
    spec: VariableSpec, generator: np.random.Generator, earlier_states: Sequence[State]
) -> np.ndarray:
    if "source" in spec:
        state_index, variable_index = spec["source"]
        return np.array(earlier_states[state_index][variable_index])
    values = np.broadcast_to(spec["values"], spec["shape"]).astype(spec["dtype"])
    if "quantiles" in spec:
        is_random = np.isnan(values)
        levels = np.linspace(0, 1, len(spec["quantiles"]))
        values[is_random] = np.interp(generator.random(is_random.sum()), levels, spec["quantiles"])
    return values
