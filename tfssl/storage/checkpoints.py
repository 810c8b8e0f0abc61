"""A stage's checkpoints: one `STEP.npz` each, with an array for every named variable."""

import logging
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfssl import files
from tfssl.errors import UserError

_MAX_CHECKPOINTS = 2
_FORMAT_1_FIRST_NAME = "arr_0"  # Format 1 stores the variables by position.
_READ_ERRORS = (zipfile.BadZipFile, ValueError, EOFError, OSError, NotImplementedError, RuntimeError, SyntaxError)
_log = logging.getLogger(__name__)


def save_checkpoint(directory: Path, step: int, variables: Mapping[str, Any]) -> None:
    """Saves `variables` by name, and deletes all but the two newest checkpoints."""
    with files.atomic_write(directory / f"{step}.npz") as temporary_path:
        np.savez(temporary_path, **{name: variable.numpy() for name, variable in variables.items()})
    paths = [path for path in _list_newest_first(directory) if int(path.stem) <= step]
    for path in paths[_MAX_CHECKPOINTS:]:
        path.unlink()


def restore_checkpoint(directory: Path, variables: Mapping[str, Any]) -> None:
    """Assigns `variables` from the newest checkpoint that is not corrupt, if there is one.

    Args:
        directory: The stage's checkpoint directory.
        variables: The variables by name. Their order must be that of format 1, which stored no names.

    Raises:
        UserError: If the checkpoint's names or shapes differ from those of `variables`.
    """
    for path in _list_newest_first(directory):
        try:
            with np.load(path, allow_pickle=False) as archive:  # The archive's checksums reveal any corruption.
                values = dict(archive)
        except _READ_ERRORS as error:
            _log.warning("%s is corrupt (%s). Resuming from the checkpoint before it.", path, error)
            continue
        if _FORMAT_1_FIRST_NAME in values and len(values) == len(variables):
            values = dict(zip(variables, values.values(), strict=True))
        _validate_shapes(path, values, variables)
        for name, variable in variables.items():
            variable.assign(values[name])
        return


def _validate_shapes(path: Path, values: Mapping[str, np.ndarray], variables: Mapping[str, Any]) -> None:
    stored_shapes = {(name, value.shape) for name, value in values.items()}
    expected_shapes = {(name, tuple(variable.shape)) for name, variable in variables.items()}
    if mismatches := stored_shapes ^ expected_shapes:
        raise UserError(
            f"{path} belongs to another network than this run now builds: they differ in {min(mismatches)[0]}. "
            "Restore the backbone file that the run started with, or choose another `output`."
        )


def _list_newest_first(directory: Path) -> list[Path]:
    paths = [path for path in directory.glob("*.npz") if path.stem.isdigit()]
    return sorted(paths, key=lambda path: int(path.stem), reverse=True)
