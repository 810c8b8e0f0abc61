"""The layout of a run directory. No other module spells the name of a file in it."""

import contextlib
import itertools
import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import keras
import numpy as np
import yaml

from tfssl import files
from tfssl.config.loader import read_config_file
from tfssl.data import Data, Examples, lazy_images
from tfssl.errors import UserError
from tfssl.settings import Settings
from tfssl.storage import json_files
from tfssl.training import distribute


def create_unique_directory(prefix: str) -> Path:
    """Creates the first of runs/PREFIX-1, runs/PREFIX-2, ... that does not exist."""
    for number in itertools.count(1):
        path = Path("runs", f"{prefix}-{number}")
        with contextlib.suppress(FileExistsError):
            path.mkdir(parents=True)
            break
    return path


class RunDirectory:
    """Reads and writes the files of a run, which docs/runs.md lists."""

    def __init__(self, path: files.PathLike) -> None:
        self.path = files.expand_path(path)
        self.config_path = self.path / "config.yaml"
        self.manifest_path = self.path / "run.json"
        self.result_path = self.path / "result.json"
        self.metrics_path = self.path / "metrics.jsonl"
        self.model_path = self.path / "model.keras"
        self.saved_model_path = self.path / "saved_model"
        self.report_path = self.path / "report.html"
        self.figure_directory = self.path / "pictures"
        self.tensorboard_directory = self.path / "tensorboard"
        self.refit_directory = self.path / "refit"
        self._snapshot_directory = self.path / "snapshots"
        self._test_images_path = self.path / "test.npz"
        self._test_texts_path = self.path / "test.json"
        self._scores_path = self.path / "scored.npz"
        self._lock_path = self.path / ".lock"

    def get_checkpoint_directory(self, stage_name: str) -> Path:
        """Returns the directory of a stage's checkpoints."""
        return self.path / "checkpoints" / stage_name

    def get_stage_model_path(self, stage_name: str) -> Path:
        """Returns the path of the model that a stage other than the last one ends with."""
        return self.path / "stages" / f"{stage_name}.keras"

    def get_snapshot_path(self, step: int) -> Path:
        """Returns the path of the model as it was after `step`."""
        return self._snapshot_directory / f"{step}.keras"

    def list_snapshots(self) -> dict[int, Path]:
        """Returns the snapshots' paths by step, in increasing order."""
        return dict(sorted((int(path.stem), path) for path in self._snapshot_directory.glob("[0-9]*.keras")))

    @property
    def is_initialized(self) -> bool:
        return self.config_path.exists() and self.manifest_path.exists()

    @property
    def is_finished(self) -> bool:
        return self.result_path.exists()

    def validate_as_output(self) -> None:
        """Raises a `UserError` unless the directory holds a run, or can hold one without overwriting anything."""
        if self.is_initialized:
            return
        files.validate_output_path(self.path)
        entries = set(self.path.iterdir()) if self.path.is_dir() else set()
        if self._lock_path in entries:  # What a process leaves if it is killed during `initialize_files`.
            if self.manifest_path in entries:
                entries -= {self._test_images_path, self._test_texts_path}
            entries -= {self._lock_path, self.manifest_path, *self.path.glob(f"{files.TEMPORARY_PREFIX}*")}
        if entries or self.path.is_file():
            raise UserError(f"`output` is {self.path}, which is in use and is not a run. Choose a new directory.")

    @contextlib.contextmanager
    def acquire_lock(self, is_new_run: bool = False) -> Iterator[None]:
        """Excludes other processes. The operating system releases the lock however this process ends."""
        error = UserError(f"Another process is training in {self.path}. Wait for it, or choose another `output`.")
        with contextlib.ExitStack() as stack:
            if distribute.is_chief():
                self.path.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(filelock.FileLock(self._lock_path, timeout=0))
                except filelock.Timeout:
                    raise error from None
                if is_new_run and self.config_path.exists():
                    raise error
            yield

    def initialize_files(self, config: Settings, manifest: Mapping[str, Any], data: Data | None = None) -> None:
        """Starts a run. config.yaml is written last, because it marks the directory as a run."""
        json_files.write_json(self.manifest_path, {"format": json_files.FORMAT, **manifest})
        # A large test set is not copied if it can be read again from the user's files.
        if (
            data
            and data.test
            and (data.test_is_held_out or not isinstance(data.test.inputs, lazy_images.LazyImageArray))
        ):
            self.write_test_set(data.test)
        self.write_config(config)

    def write_config(self, config: Settings) -> None:
        """Writes config.yaml."""
        json_files.write_text(self.config_path, yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False))

    def read_settings(self) -> dict[str, Any]:
        """Returns the content of config.yaml."""
        return read_config_file(self.require_file(self.config_path))

    def read_manifest(self) -> dict[str, Any]:
        """Returns the content of run.json."""
        return json_files.read_versioned_json(self.require_file(self.manifest_path))

    def write_result(self, result: Mapping[str, Any]) -> None:
        """Writes result.json, which marks the run as finished."""
        json_files.write_json(self.result_path, result)

    def read_result(self) -> Any:
        """Returns the content of result.json: a `TrainingResult` or a `TransferResult`."""
        return json_files.read_versioned_json(self.require_file(self.result_path))

    def append_metrics(self, record: Mapping[str, Any]) -> None:
        """Adds a line to metrics.jsonl."""
        with self.metrics_path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")

    def read_metrics(self) -> list[dict[str, Any]]:
        """Returns the records of metrics.jsonl, without a last line that a killed process left incomplete."""
        if not self.metrics_path.exists():
            return []
        return [json.loads(line) for line in self.metrics_path.read_text("utf-8").split("\n")[:-1]]

    def truncate_metrics(self, step: int) -> None:
        """Removes the records after `step`, the checkpoint that a run resumes from."""
        lines = [json.dumps(record) + "\n" for record in self.read_metrics() if record["step"] <= step]
        json_files.write_text(self.metrics_path, "".join(lines))

    def save_model(self, model: keras.Model, path: Path | None = None) -> None:
        """Saves `model` atomically, by default as model.keras."""
        with files.atomic_write(path or self.model_path) as temporary_path:
            model.save(temporary_path)

    def write_scores(self, **arrays: np.ndarray) -> None:
        """Writes scored.npz."""
        with files.atomic_write(self._scores_path) as temporary_path:
            np.savez(temporary_path, allow_pickle=False, **arrays)

    def read_scores(self) -> dict[str, np.ndarray]:
        """Returns the arrays of scored.npz, or none if there is no such file."""
        if not self._scores_path.exists():
            return {}
        with _report_corruption(self._scores_path), np.load(self._scores_path, allow_pickle=False) as arrays:
            return dict(arrays)

    def read_stored_test_set(self) -> Examples | None:
        """Returns the run's copy of its test set, if it has one."""
        if self._test_images_path.exists():
            with _report_corruption(self._test_images_path):
                return Examples(*lazy_images.load_test_set(self._test_images_path))
        if self._test_texts_path.exists():
            with _report_corruption(self._test_texts_path):
                content = json.loads(self._test_texts_path.read_bytes())
                return Examples(np.array(content["texts"], object), np.array(content["labels"]))
        return None

    def require_file(self, path: Path) -> Path:
        """Returns `path`, a file of this directory, or raises a `UserError` if it does not exist."""
        if not path.exists():
            name = path.relative_to(self.path)
            raise UserError(f"{self.path} has no {name}. Pass the directory of a run that has finished training.")
        return path

    def write_test_set(self, examples: Examples) -> None:
        """Stores a copy of the examples that the run is evaluated on."""
        if examples.inputs.ndim == 1:
            content = {"texts": examples.inputs.tolist(), "labels": examples.labels.tolist()}
            json_files.write_text(self._test_texts_path, json.dumps(content))
        else:
            with files.atomic_write(self._test_images_path) as temporary_path:
                lazy_images.save_test_set(temporary_path, *examples)


@contextlib.contextmanager
def _report_corruption(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is corrupt. Restore it from a backup.") from error
