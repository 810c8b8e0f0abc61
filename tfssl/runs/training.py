"""`tfssl.train`: from data and settings to a run directory."""

from pathlib import Path
from typing import Any

from tfssl import files
from tfssl.config.loader import load_user_config
from tfssl.engine.runner import run_training
from tfssl.errors import UserError
from tfssl.storage.results import TrainingResult
from tfssl.training import distribute


def train(
    method: str | None = None,
    data: Any = None,
    output: files.PathLike | None = None,
    *,
    config: files.PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> TrainingResult:
    """Trains, exports and evaluates a model, as `tfssl train` does.

    Repeating the call resumes an unfinished run, and returns the result of a finished one.

    Args:
        method: A name in `METHODS`, or several joined by `+`. The default depends on the data.
        data: Any source that `load_data` accepts, or the `Data` that it returns. The default is the demo data.
        output: The run directory. The default is a new one in runs/.
        config: A YAML file of settings, which the other arguments override.
        progress: Whether to show progress bars.
        **settings: Any key of the config, such as `unlabeled`, `steps=2000` or `optimizer={"name": "sgd"}`.

    Returns:
        The content of result.json, with the run directory as `output`.

    Raises:
        UserError: If the data or a setting is invalid, or `output` holds something else.
    """
    output_directory = connect_workers(output)
    arguments = {key: value for key, value in {"method": method, "data": data}.items() if value is not None}
    return run_training(load_user_config(config, arguments | settings), output_directory, progress)


def connect_workers(output: files.PathLike | None) -> Path | None:
    """Connects to the workers in `TF_CONFIG`, before TensorFlow does anything else, and returns `output` as a path."""
    if distribute.get_worker_count() > 1 and output is None:
        raise UserError("`output` is required with several workers. Pass a directory that all of them can read.")
    distribute.get_strategy()
    return None if output is None else files.expand_path(output)
