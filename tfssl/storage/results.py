"""The types of result.json and comparison.json. docs/runs.md describes their keys."""

from typing import Any, NotRequired, TypedDict

from tfssl.backbones.heads import Similarity


class Calibration(TypedDict):
    """The factor on the logits, and the kind and number of examples that it was fitted on."""

    scale: float
    on: str
    examples: int


class RunResult(TypedDict):
    """The keys that training runs and transfer runs share. `output` is returned, but not stored."""

    format: int
    seed: int
    steps: int
    resumed_from_step: int
    class_names: list[str]
    counts: dict[str, int]
    metrics: dict[str, Any]
    seconds: NotRequired[float]
    output: NotRequired[str]


class TrainingResult(RunResult):
    """The result of `train`."""

    method: str
    backbone: str
    similarity: Similarity
    left_out: dict[str, int]
    calibration: Calibration | None
    notes: list[str]
    encoder_key: NotRequired[str]


class TransferResult(RunResult):
    """The result of `transfer`."""

    task: str


class ComparisonResult(TypedDict):
    """The result of `compare`. `output` is returned, but not stored."""

    format: int
    advice: str
    baseline: dict[str, Any]
    baselines: dict[str, float]
    methods: dict[str, dict[str, Any]]
    ship: dict[str, Any]
    test_examples: int
    runs: list[str]
    seeds: int
    folds: int
    seconds: float
    output: NotRequired[str]
