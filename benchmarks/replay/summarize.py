"""Prints the scores of replayed runs, and writes them to models/*/results.json under the key `gpu`.

python -m benchmarks.replay.summarize RESULTS_DIRECTORY
"""

import collections
import json
import statistics
import sys
from pathlib import Path

import numpy as np
import yaml

from benchmarks.replay.lower import RECIPES_PATH
from benchmarks.replay.program import Result, read_archive
from tfssl.evaluation.metrics import compute_outlier_metrics
from tfssl.serving.export_spec import compute_ood_score

MODELS_DIRECTORY = Path(__file__).parents[2] / "models"


def compute_scores(result: Result) -> dict[str, float]:
    """Returns the scores of every stage, and the outlier AUROC if the recipe has `outliers`."""
    scores = {f"{stage['name']}/{name}": value for stage in result["stages"] for name, value in stage["scores"].items()}
    outputs = result["stages"][-1]["outputs"]
    if "outliers" in outputs:
        smallest = np.finfo(np.float32).tiny
        ood_scores = [compute_ood_score(np.log(outputs[name] + smallest)).numpy() for name in ("inliers", "outliers")]
        scores["auroc"] = compute_outlier_metrics(*ood_scores)["auroc"]
    return scores


def summarize_results(results: list[Result]) -> dict:
    """Summarises the seeds of one recipe."""
    scores = [compute_scores(result) for result in results]
    return {
        "seeds": [result["seed"] for result in results],
        "machine": f"{results[0]['device']}, through benchmarks/replay",
        "percent": {name: [round(100 * seed_scores[name], 2) for seed_scores in scores] for name in scores[0]},
        "steps": results[0]["config"]["steps"],
        "seconds": [round(sum(stage["seconds"] for stage in result["stages"]), 1) for result in results],
    }


def main(results_directory: str) -> None:
    results_by_name = collections.defaultdict(list)
    for path in sorted(Path(results_directory).glob("*.npz")):
        result = read_archive(path)
        results_by_name[result["name"]].append(result)
    recipes = yaml.safe_load(RECIPES_PATH.read_text())
    for name, results in results_by_name.items():
        summary = {"settings": recipes[name], **summarize_results(results)}
        for score_name, values in summary["percent"].items():
            spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
            print(f"{name:<28}{score_name:<32}{statistics.mean(values):.1f}{spread}  {values}  {summary['seconds']} s")
        path = MODELS_DIRECTORY / name.split("_")[0] / "results.json"
        studies = json.loads(path.read_text())
        studies.setdefault("gpu", {"rows": {}})["rows"][name] = summary
        path.write_text(json.dumps(studies, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
