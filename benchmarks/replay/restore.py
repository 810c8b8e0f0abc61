"""Turns the result of a replay into an ordinary run directory.

    python -m benchmarks.replay.restore DATA_DIRECTORY RESULT.npz RUN_DIRECTORY

It writes the final checkpoint of each stage. `tfssl.train` then resumes with no step left, and calibrates, exports and
evaluates the model as it does after any training.
"""

import sys
from pathlib import Path
from typing import Any

import tfssl
from benchmarks.replay import engine_adapter
from benchmarks.replay.program import Result, read_archive


def restore_run(result: Result, data_directory: Path, run_directory: Path) -> dict[str, Any]:
    """Returns the result of `tfssl.train`."""
    if not all(stage["weights"] for stage in result["stages"]):
        raise ValueError(f"The result of {result['name']} has no weights. Name it in the `--weights` of `run train`.")
    settings = result["config"] | {
        "data": str((data_directory / result["config"]["data"]).absolute()),
        "seed": result["seed"],
    }
    engine_adapter.write_finished_stages(engine_adapter.load_inputs(settings), result["stages"], run_directory)
    return tfssl.train(output=run_directory, progress=False, **settings)


def main(data_directory: str, result_path: str, run_directory: str) -> None:
    metrics = restore_run(read_archive(Path(result_path)), Path(data_directory), Path(run_directory))["metrics"]
    print({name: value for name, value in metrics.get("fewshot", metrics).items() if isinstance(value, float)})


if __name__ == "__main__":
    main(*sys.argv[1:])
