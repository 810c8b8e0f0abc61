"""The two ways of running a comparison: training every method by steps, or fitting heads on shared embeddings."""

import abc
import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfssl import files
from tfssl.config.loader import UserConfig, load_user_config
from tfssl.config.schema import FOLD_COUNT
from tfssl.data import Data
from tfssl.engine import head_fitting, source_loading
from tfssl.engine.comparison_summary import summarize_outcomes
from tfssl.engine.head_fitting import HeadPredictions
from tfssl.engine.runner import run_training
from tfssl.engine.source_loading import LoadedSources
from tfssl.errors import UserError
from tfssl.methods.frozen import FEATURE_PROPAGATION, LOGISTIC_REGRESSION
from tfssl.storage.run_directory import RunDirectory

BASELINES = ("supervised", "supervised_strong")
_MIN_BUDGET_PER_MODEL = {"minutes": 0.5, "steps": 20}
_MIN_TEST_LABELS = 20
_MIN_TEST_LABELS_WITHOUT_FOLDS = 50


class Comparison(abc.ABC):
    """Its constructor validates the comparison, so that an invalid one fails before anything is written.

    Attributes:
        methods: The methods that are compared with the baselines.
        fold_count: The number of parts of the labels that are tested in turn.
    """

    methods: list[str]
    fold_count: int

    def __init__(
        self,
        loaded: LoadedSources,
        config_path: files.PathLike | None,
        overrides: dict[str, Any],
        methods: Sequence[str] | None,
        seed_count: int,
        progress: bool,
    ) -> None:
        self._loaded = loaded
        self._settings = loaded.user_config.settings
        self._config_path = config_path
        self._overrides = overrides
        self._seed_count = seed_count
        self._progress = progress
        self._plan_methods(methods)

    @abc.abstractmethod
    def train_models(self, directory: Path) -> dict[str, Any]:
        """Writes runs into `directory`, and returns the keys of comparison.json that describe the outcome."""

    @abc.abstractmethod
    def _plan_methods(self, methods: Sequence[str] | None) -> None:
        """Sets `methods` and `fold_count`."""

    def _load_user_config(self, **overrides: Any) -> UserConfig:
        return load_user_config(self._config_path, self._overrides | overrides)

    def _reuse_sources(self, **overrides: Any) -> LoadedSources:
        return dataclasses.replace(self._loaded, user_config=self._load_user_config(**overrides))


class StepComparison(Comparison):
    """Trains a run for each method and baseline, each with an equal part of the budget."""

    def _plan_methods(self, methods: Sequence[str] | None) -> None:
        is_loaded = isinstance(self._loaded.user_config.in_memory.get("data"), Data)
        self.fold_count = choose_fold_count(self._loaded.data, not is_loaded and not self._settings.labels_per_class)
        if not methods:
            context = self._loaded.create_defaults_context()
            minutes = context.minutes and context.minutes / ((len(BASELINES) + 1) * self._seed_count * self.fold_count)
            methods = ["uda", dataclasses.replace(context, minutes=minutes).default_method]
        self.methods = [name for name in dict.fromkeys(methods) if name not in BASELINES]
        if not self.methods:
            raise UserError(
                f"`methods` is {','.join(methods)}, but the baselines are always trained. Add one such as uda."
            )
        self._overrides = self._overrides | self._divide_budget() | {"backbone": self._settings.backbone}
        # All models share one backbone, although a few-shot method has a default of its own.
        self._overrides["backbone"] = self._reuse_sources(method=BASELINES[0]).resolve_config().backbone
        for method in self.methods:
            self._reuse_sources(method=method).resolve_config()

    def train_models(self, directory: Path) -> dict[str, Any]:
        runs: dict[str, list[RunDirectory]] = {}
        for seed_offset, fold_offset, method in self._list_jobs():
            seed = self._settings.seed + seed_offset
            job = self._reuse_sources(method=method, seed=seed, fold=(self._settings.fold + fold_offset) % FOLD_COUNT)
            seed_suffix = f"-seed{seed_offset}" if self._seed_count > 1 else ""
            fold_suffix = f"-fold{fold_offset}" if self.fold_count > 1 else ""
            run = RunDirectory(directory / f"{method}{seed_suffix}{fold_suffix}")
            has_same_split = not (seed_offset or fold_offset)
            run_training(job.user_config, run.path, self._progress, job if has_same_split else None)
            runs.setdefault(method, []).append(run)
        outcomes = {
            method: np.concatenate([run.read_scores()["correct"] for run in method_runs]).reshape(self._seed_count, -1)
            for method, method_runs in runs.items()
        }
        summary = summarize_outcomes(outcomes, BASELINES, self._loaded.data.class_counts)
        summary["ship"]["run"] = runs[summary["ship"]["method"]][0].path.name
        return summary | {"runs": [run.path.name for method_runs in runs.values() for run in method_runs]}

    def _list_jobs(self) -> list[tuple[int, int, str]]:
        return list(itertools.product(range(self._seed_count), range(self.fold_count), (*BASELINES, *self.methods)))

    def _divide_budget(self) -> dict[str, float]:
        """Returns the `steps` or `minutes` of one model."""
        key = "steps" if self._settings.steps else "minutes"
        total = getattr(self._settings, key)
        if not total:
            return {}
        model_count = len(self._list_jobs())
        minimum = _MIN_BUDGET_PER_MODEL[key] * model_count
        if total < minimum:
            raise UserError(
                f"`{key}={total:g}` is too little for {model_count} models: the methods and two baselines, for every "
                f"seed and fold. Pass `{key}={minimum:g}` or more."
            )
        return {key: total // model_count if key == "steps" else total / model_count}


class HeadComparison(Comparison):
    """Compares `feature_propagation` with a logistic regression on the same embeddings, and exports the better one."""

    def _plan_methods(self, methods: Sequence[str] | None) -> None:
        data = self._loaded.data
        self.methods = [FEATURE_PROPAGATION]
        self.fold_count = 1 if data.test else FOLD_COUNT
        _validate_test_count(data.counts["test"] or data.counts["labeled"])
        settings = self._settings.model_dump(include={"method", "backbone", "image_size", "holdout"}, exclude_none=True)
        self._overrides = self._overrides | settings | {"fine_tune": False}
        self._reuse_sources().resolve_config()

    def train_models(self, directory: Path) -> dict[str, Any]:
        all_predictions = [self._predict(seed_offset) for seed_offset in range(self._seed_count)]
        count = min(len(predictions.logits) for predictions in all_predictions)
        labels = np.stack([predictions.examples.labels[:count] for predictions in all_predictions])
        logits = {
            LOGISTIC_REGRESSION: [predictions.baseline_logits[:count] for predictions in all_predictions],
            FEATURE_PROPAGATION: [predictions.logits[:count] for predictions in all_predictions],
        }
        outcomes = {method: np.argmax(values, -1) == labels for method, values in logits.items()}
        summary = summarize_outcomes(outcomes, [LOGISTIC_REGRESSION], self._loaded.data.class_counts)
        method = summary["ship"]["method"]
        job = self._reuse_sources(method=method)
        run_training(job.user_config, directory / method, self._progress, job)
        summary["ship"]["run"] = method
        return summary | {"runs": [method]}

    def _predict(self, seed_offset: int) -> HeadPredictions:
        loaded = self._reuse_sources(seed=self._settings.seed + seed_offset)
        config = loaded.resolve_config()
        data = loaded.data
        if seed_offset and config.labels_per_class:
            data = source_loading.reload_sources(loaded.user_config, config).data
        assert loaded.encoder is not None
        fitted = head_fitting.fit_head(
            config,
            loaded.encoder,
            head_fitting.select_pool(config, data),
            self._progress,
            cross_validate=data.test is None,
            trained_examples=loaded.trained_examples,
        )
        if fitted.evaluated is None:
            raise UserError("No label can be held out for the comparison. Pass `test`, or label more examples.")
        return fitted.evaluated


def choose_fold_count(data: Data, can_reload: bool) -> int:
    """Returns 5 if the holdout is so small that every label must be tested in turn, and otherwise 1."""
    # The holdout's own size varies with the examples' content, so its expected size decides.
    label_count = data.counts["test"] + data.counts["labeled"]
    if data.test_is_held_out and label_count / FOLD_COUNT < _MIN_TEST_LABELS_WITHOUT_FOLDS and can_reload:
        _validate_test_count(label_count)
        return FOLD_COUNT
    _validate_test_count(data.counts["test"])
    return 1


def _validate_test_count(count: int) -> None:
    if count < _MIN_TEST_LABELS:
        raise UserError(
            f"{count} test labels are too few: a comparison needs {_MIN_TEST_LABELS}, and hundreds are better."
        )
