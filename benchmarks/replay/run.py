"""Times or trains lowered programs on JAX's default device.

    python -m benchmarks.replay.run time DATA_DIRECTORY PROGRAM.npz ...
    python -m benchmarks.replay.run train DATA_DIRECTORY PROGRAM.npz ... --output=DIRECTORY [--weights NAME ...]

All programs compile in parallel, and then run one at a time in the order given.
"""

import argparse
import json
import statistics
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax

from benchmarks.replay.executor import CompiledStage, create_state, train_program
from benchmarks.replay.program import Program, read_archive, write_archive

TIMING_ROUND_COUNT = 5
SECONDS_PER_ROUND = 0.2
WARMUP_STEP_COUNT = 5


def time_program(program: Program, compiled_stages: Sequence[CompiledStage]) -> None:
    """Prints the median and the range of each stage's step time, from the start of training."""
    seed = program["config"]["seed"]
    states = [create_state(program["backbone"], seed)]
    for compiled_stage in compiled_stages:
        inputs = compiled_stage.load_inputs(seed)
        state = create_state(compiled_stage.stage["variables"], seed, states)
        for _ in range(2):
            state, seconds = compiled_stage.time_steps(state, inputs, WARMUP_STEP_COUNT)
        step_count = max(1, round(SECONDS_PER_ROUND / seconds))
        milliseconds = []
        for _ in range(TIMING_ROUND_COUNT):
            state, seconds = compiled_stage.time_steps(state, inputs, step_count)
            milliseconds.append(round(1000 * seconds, 3))
        states.append(state)
        summary = {"milliseconds": statistics.median(milliseconds), "range": [min(milliseconds), max(milliseconds)]}
        print(json.dumps({"name": program["name"], "stage": compiled_stage.stage["name"], **summary}), flush=True)


def train_all_seeds(
    program: Program, compiled_stages: Sequence[CompiledStage], output_directory: Path, keep_weights: bool
) -> None:
    """Writes NAME-SEED.npz for each seed of the program. A seed whose file exists is skipped."""
    for seed in map(int, program["stages"][0]["inputs"]):
        path = output_directory / f"{program['name']}-{seed}.npz"
        if path.exists():
            continue
        result = train_program(program, compiled_stages, seed)
        for stage in result["stages"]:
            summary = {"stage": stage["name"], "seconds": round(stage["seconds"], 1)}
            summary |= {name: round(score, 4) for name, score in stage["scores"].items()}
            print(json.dumps({"name": program["name"], "seed": seed, **summary}), flush=True)
        if not keep_weights:
            result["stages"] = [stage | {"weights": {}} for stage in result["stages"]]
        write_archive(path, result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=["time", "train"])
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("programs", nargs="+", type=Path)
    parser.add_argument("--output", type=Path, default=Path("runs/replay/results"))
    parser.add_argument("--weights", nargs="*", help="The programs whose weights are written. By default all.")
    arguments = parser.parse_args()
    print(jax.devices()[0].device_kind, flush=True)
    programs = [read_archive(path) for path in arguments.programs]
    with ThreadPoolExecutor() as pool:
        stages = {stage["key"]: stage for program in programs for stage in program["stages"]}
        futures = {key: pool.submit(CompiledStage, stage, arguments.data_directory) for key, stage in stages.items()}
        if arguments.mode == "time":
            pool.shutdown()  # Autotuning uses the device, so timing waits for all compilations.
        for program in programs:
            compiled_stages = [futures[stage["key"]].result() for stage in program["stages"]]
            if arguments.mode == "time":
                time_program(program, compiled_stages)
            else:
                keep_weights = arguments.weights is None or program["name"] in arguments.weights
                train_all_seeds(program, compiled_stages, arguments.output, keep_weights)


if __name__ == "__main__":
    main()
