"""Runs the accuracy studies of docs/results.md.

    python benchmarks/accuracy.py STUDY DATA_DIRECTORY [--variants NAME ...] [--seeds 0 1 2] [--runs DIRECTORY]

DATA_DIRECTORY contains cifar10.npz, cifar100.npz, flowers/ and the outputs of prepare_fashion_mnist.py and
prepare_reviews.py. Finished runs in --runs are reused. The summary is printed and written to models/*/results.json.
"""

import argparse
import json
import statistics
from pathlib import Path

import timing
from studies import STUDIES

import tfssl

MODELS_DIRECTORY = Path(__file__).parent.parent / "models"
PATH_SETTINGS = ("test", "paraphrases", "unlabeled")


def measure_variant(study_name: str, variant: str, seed: int, data_directory: Path, runs_directory: Path) -> None:
    """Trains and evaluates one variant, and writes measured.json into its run directory."""
    study = STUDIES[study_name]
    run_directory = runs_directory / study_name / f"{variant}-{seed}"
    if (run_directory / "measured.json").exists():
        return
    settings = study.variants[variant]
    paths = {key: data_directory / name for key, name in settings.items() if key in PATH_SETTINGS}
    source = "demo" if study.data == "demo" else data_directory / study.data
    result = tfssl.train(data=source, output=run_directory, seed=seed, progress=False, **settings | paths)
    metrics = {name: value for name, value in result["metrics"].items() if name in study.metric_names}
    if study.evaluate_run:
        metrics |= study.evaluate_run(run_directory, variant, data_directory)
    record = {
        "seed": seed,
        "steps": result["steps"],
        "seconds": result["seconds"],
        "machine": timing.describe_hardware(),
        "metrics": metrics,
    }
    (run_directory / "measured.json").write_text(json.dumps(record))


def summarize_records(variant: str, records: list[dict]) -> dict:
    """Prints each metric's mean and standard deviation over the seeds, and returns the entry for results.json."""
    percentages = {
        name: [round(100 * record["metrics"][name], 2) for record in records] for name in records[0]["metrics"]
    }
    for name, values in percentages.items():
        spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
        print(f"{variant:<24}{name:<32}{statistics.mean(values):.1f}{spread}  {values}")
    return {
        "seeds": [record["seed"] for record in records],
        "machine": records[0]["machine"],
        "percent": percentages,
        "steps": [record["steps"] for record in records],
        "seconds": [record["seconds"] for record in records],
    }


def update_results(model: str, study_name: str, summary: dict) -> None:
    path = MODELS_DIRECTORY / model / "results.json"
    results = json.loads(path.read_text())
    path.write_text(json.dumps(results | {study_name: summary}, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--variants", nargs="*")
    parser.add_argument("--seeds", nargs="*", type=int, default=[0, 1, 2])
    parser.add_argument("--runs", type=Path, default=Path("runs/benchmarks"))
    arguments = parser.parse_args()
    study = STUDIES[arguments.study]
    for seed in arguments.seeds:
        for variant in arguments.variants or study.variants:
            measure_variant(arguments.study, variant, seed, arguments.data_directory, arguments.runs)
    summaries = {}
    for variant, settings in study.variants.items():
        paths = sorted(arguments.runs.glob(f"{arguments.study}/{variant}-*/measured.json"))
        if paths:
            records = [json.loads(path.read_text()) for path in paths]
            summaries[variant] = {"settings": settings, **summarize_records(variant, records)}
    for model in study.models:
        update_results(model, arguments.study, {"data": study.data, "rows": summaries})


if __name__ == "__main__":
    main()
