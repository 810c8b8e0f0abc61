"""The file format that `lower`, `run` and `restore` exchange. It depends only on NumPy."""

import json
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np

PREDICT_BATCH_SIZE = 500


class ImageReference(TypedDict):
    """Images that are stored as indices into the result of `load_images(DATA_DIRECTORY / file_name)`."""

    file_name: str
    indices: np.ndarray
    shape: list[int]


class VariableSpec(TypedDict):
    """A variable of a stage and its initial value. It has either `source` or `values`.

    Attributes:
        source: The state index and variable index of the earlier variable whose final value it starts from. State 0
            is the initial backbone, and state `n` is the result of stage `n`.
        values: An array that broadcasts to `shape`. A NaN marks an element that is drawn at random.
        quantiles: Evenly spaced quantiles of the distribution of the random elements.
    """

    shape: list[int]
    dtype: str
    source: NotRequired[list[int]]
    values: NotRequired[np.ndarray]
    quantiles: NotRequired[np.ndarray]


class Evaluation(TypedDict):
    """A set of images. `score_module(outputs, targets)` is their accuracy. Without it, the outputs are returned."""

    images: ImageReference | np.ndarray
    targets: NotRequired[np.ndarray]
    score_module: NotRequired[str]


class Stage(TypedDict):
    """One stage of a recipe. The modules are StableHLO text.

    Attributes:
        key: A digest of all settings that determine the stage's result. Stages with equal keys run only once.
        step_module: Maps `(*variables, *inputs)` to `(*variables, logs)`.
        predict_module: Maps `(*variables, images)` to the model's outputs for `PREDICT_BATCH_SIZE` images.
        inputs: The step's read-only inputs for each seed: the seed of the stage and the training data.
        ema_pairs: The index of each moving average and the index of the variable that it averages.
        weight_indices: The index of each variable that `restore` needs, by its name.
        validation_steps: The steps after which the evaluation `validation` runs, if the stage has one.
    """

    name: str
    key: str
    steps: int
    step_module: str
    predict_module: str
    variables: list[VariableSpec]
    inputs: dict[str, list[ImageReference | np.ndarray]]
    log_names: list[str]
    ema_pairs: list[list[int]]
    weight_indices: dict[str, int]
    validation_steps: list[int]
    keep_best: bool
    evaluations: dict[str, Evaluation]


class Program(TypedDict):
    """A lowered recipe. `config` is its resolved config, with `data` relative to the data directory."""

    name: str
    config: dict[str, Any]
    backbone: list[VariableSpec]
    stages: list[Stage]


class StageResult(TypedDict):
    """What a replayed stage produced. `logs` has the format of metrics.jsonl, with steps counted within the stage."""

    name: str
    steps: int
    seconds: float
    logs: list[dict[str, Any]]
    scores: dict[str, float]
    outputs: dict[str, np.ndarray]
    weights: dict[str, np.ndarray]


class Result(TypedDict):
    name: str
    seed: int
    device: str
    config: dict[str, Any]
    stages: list[StageResult]


def write_archive(path: Path, contents: Any) -> None:
    """Writes JSON values and the NumPy arrays nested in them to a compressed .npz file."""
    arrays = {}

    def store_array(array: np.ndarray) -> dict[str, str]:
        key = str(len(arrays))
        arrays[key] = array
        return {"__array__": key}

    text = json.dumps(contents, default=store_array)
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(path, json=np.frombuffer(text.encode(), np.uint8), **arrays)


def read_archive(path: Path) -> Any:
    with np.load(path) as arrays:
        return json.loads(
            arrays["json"].tobytes(),
            object_hook=lambda value: arrays[value["__array__"]] if "__array__" in value else value,
        )


def load_images(path: Path) -> np.ndarray:
    """Returns the images of all splits of an .npz data set, each flattened to one dimension."""
    with np.load(path) as arrays:
        splits = [arrays[key] for key in sorted(arrays) if key.startswith("x_")]
    return np.concatenate([images.reshape(len(images), -1) for images in splits])
