"""Trains the models of saved_models/ and writes their manifest.

    python benchmarks/train_saved_models.py DATA_DIRECTORY [RUNS_DIRECTORY]

Each model is a variant of a study in studies.py. A run that accuracy.py has finished in RUNS_DIRECTORY is reused.
"""

import hashlib
import json
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import accuracy
from studies import STUDIES

from tfssl.cli.parser import TRAIN_FLAGS

MODELS_DIRECTORY = Path(__file__).parent.parent / "saved_models"


class ModelSource(NamedTuple):
    study: str
    variant: str
    data_description: str


SOURCES = {
    "uda": ModelSource("cifar_4000_labels", "uda", "CIFAR-10, 4,000 labels"),
    "rotnet": ModelSource("zoo_rotnet", "rotnet", "CIFAR-10, 4,000 labels"),
    "lorot": ModelSource("zoo_all_labels", "lorot_e", "CIFAR-10, all labels"),
    "css": ModelSource("zoo_css", "css", "CIFAR-100, 64 base classes"),
    "swwae": ModelSource("zoo_all_labels", "swwae_all", "CIFAR-10, all labels"),
}


def format_flags(settings: dict, prefix: str = "") -> list[str]:
    flags = []
    for key, value in settings.items():
        if isinstance(value, dict):
            flags += format_flags(value, f"{prefix}{key}.")
        else:
            flags.append(f"--{key}={value}" if prefix + key in TRAIN_FLAGS else f"--set={prefix}{key}={value}")
    return flags


def train_and_export(name: str, data_directory: Path, runs_directory: Path) -> dict:
    """Replaces saved_models/NAME, and returns its manifest entry."""
    source = SOURCES[name]
    study = STUDIES[source.study]
    accuracy.measure_variant(source.study, source.variant, 0, data_directory, runs_directory)
    run_directory = runs_directory / source.study / f"{source.variant}-0"
    model_directory = MODELS_DIRECTORY / name
    shutil.rmtree(model_directory, ignore_errors=True)
    shutil.copytree(run_directory / "saved_model", model_directory)
    shutil.copy(run_directory / "model.keras", model_directory)
    result = json.loads((run_directory / "result.json").read_text())
    fewshot = result["metrics"].get("fewshot")
    settings = {"data": study.data, **study.variants[source.variant], "steps": result["steps"]}
    return {
        "data": source.data_description,
        "command": " ".join(["tfssl train", *format_flags(settings)]),
        "machine": json.loads((run_directory / "measured.json").read_text())["machine"],
        "metric": "{way}-way {shot}-shot on novel classes".format(**fewshot) if fewshot else "accuracy",
        "score": round((fewshot or result["metrics"])["accuracy"], 4),
        "sha256": {
            path.relative_to(model_directory).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
            for path in sorted(model_directory.rglob("*"))
            if path.is_file()
        },
    }


def main(data_directory: str, runs_directory: str = "runs/benchmarks") -> None:
    manifest = {name: train_and_export(name, Path(data_directory), Path(runs_directory)) for name in SOURCES}
    (MODELS_DIRECTORY / "manifest.json").write_text(json.dumps(manifest, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
