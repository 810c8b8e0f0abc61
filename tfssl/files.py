"""Output paths, and atomic writes that a killed process or a full disk cannot leave incomplete."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from tfssl.errors import UserError

type PathLike = str | os.PathLike[str]

TEMPORARY_PREFIX = ".partial."


def expand_path(path: PathLike) -> Path:
    """Returns `path` with a leading `~` expanded, which a shell does not do after `--flag=`."""
    return Path(os.path.expanduser(path))


def validate_output_path(output: PathLike, inputs: Iterable[object] = (), parameter: str = "output") -> Path:
    """Checks, before any work is done, that `output` can be written without destroying an input.

    Args:
        output: The file or directory to write. Missing parent directories are created when it is written.
        inputs: The command's inputs. Those that are not paths are ignored.
        parameter: The name of `output` in error messages.

    Returns:
        `output`, with `~` expanded.

    Raises:
        UserError: If `output` is one of the inputs, or its location is not writable.
    """
    path = expand_path(output)
    input_paths = [expand_path(source) for source in inputs if isinstance(source, str | os.PathLike)]
    for input_path in filter(os.path.exists, input_paths):
        if os.path.exists(path) and path.samefile(input_path):
            raise UserError(f"`{parameter}` is {path}, which is also an input. Choose another path.")
    directory = path if os.path.isdir(path) else next(filter(os.path.exists, path.absolute().parents))
    if not directory.is_dir():
        raise UserError(f"`{parameter}` is {path}, but {directory} is not a directory. Choose another path.")
    if not os.access(directory, os.W_OK | os.X_OK):
        raise UserError(f"`{parameter}` is {path}, but {directory} is not writable. Choose another path.")
    return path


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a temporary path for a file or directory, which replaces `path` if the block succeeds.

    The temporary path has the same suffix as `path`. If `path` is a symbolic link, its target is replaced.
    """
    path = path.resolve()
    temporary_path = path.with_name(TEMPORARY_PREFIX + path.name)
    temporary_path.parent.mkdir(parents=True, exist_ok=True)
    _remove_path(temporary_path)
    try:
        yield temporary_path
        if temporary_path.is_dir():
            _remove_path(path)
        temporary_path.replace(path)
    finally:
        _remove_path(temporary_path)


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
