"""`tfssl.label`: serves the labelling page until it is interrupted."""

import contextlib
import logging
import os
import shlex
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from tfssl import files
from tfssl.data.source import TableOptions
from tfssl.data.tables import headers
from tfssl.engine import error_handling
from tfssl.engine.pool import load_embedded_pool
from tfssl.errors import UserError
from tfssl.labeling import server
from tfssl.labeling.examples import LabelingExamples
from tfssl.labeling.label_store import LabelStore
from tfssl.labeling.label_table import LabelTable, lock_output
from tfssl.labeling.session import LabelingSession
from tfssl.settings import translate_validation_errors

_MAX_RANDOM_FRACTION = 0.5
# The table options that apply to both the output table and the data.
_SHARED_TABLE_OPTIONS = ("text_column", "file_column", "encoding")
_logger = logging.getLogger(__name__)


class LabelingSummary(TypedDict):
    """The path of the label table, its number of labels, and the command that trains on it."""

    output: str
    label_count: int
    train_command: str


def label(
    data: Any,
    output: files.PathLike,
    classes: str | Sequence[str] | None = None,
    port: int = 0,
    backbone: files.PathLike | None = None,
    *,
    random_fraction: float = 0.2,
    image_size: int | None = None,
    seed: int = 0,
    progress: bool = True,
    **table_options: Any,
) -> LabelingSummary:
    """Serves a local page for labelling `data`, as `tfssl label` does. It prints the URL, and returns on Ctrl-C.

    Args:
        data: Any source that `load_data` accepts. Labels that it has are copied to `output`. It is never changed.
        output: The CSV of the labels. If an earlier session on this data wrote it, the session resumes.
        classes: The initial class names, as a sequence or separated by commas. The page can add more.
        port: The port on the loopback interface. 0 selects a free one.
        backbone: The encoder. The default is the one that `train` would choose.
        random_fraction: The fraction of the examples that are drawn at random and used only for scoring.
        image_size: The side of the images. The default is the one that `train` would choose.
        seed: The seed of the random examples and of the selection.
        progress: Whether to show progress bars while the data is embedded.
        **table_options: The column names and encoding of a table, as for `load_data`.

    Returns:
        The path and size of the label table, and the `train` command for it.

    Raises:
        UserError: If the port or `output` is in use, `output` contains anything but labels of this data, or an
            argument is invalid.
    """
    with translate_validation_errors():
        options = TableOptions(**table_options)
    if headers.is_headerless(options):
        raise UserError("`data` must have a header row, since `train` reads it and the labels with the same options.")
    if not 0 <= random_fraction <= _MAX_RANDOM_FRACTION:
        raise UserError(f"`random_fraction` must be from 0 to {_MAX_RANDOM_FRACTION}, but is {random_fraction}.")
    if seed < 0:
        raise UserError(f"`seed` must not be negative, but is {seed}.")
    path = files.validate_output_path(output, [data]).absolute()
    class_names = [name for name in classes.split(",") if name.strip()] if isinstance(classes, str) else classes or []

    with server.open_socket(port) as listener, lock_output(path):
        examples = _load_examples(data, backbone, image_size, options, progress)
        table = LabelTable(path, examples, options)
        store = LabelStore(table, examples, options, map(str, class_names), random_fraction, seed)
        flags = {"backbone": backbone, "image_size": image_size} | _select_table_flags(options, examples)
        train_command = format_train_command(path, data, flags)
        with (
            LabelingSession(examples, store, train_command, random_fraction, seed) as session,
            server.serve_in_background(session, listener) as url,
            contextlib.suppress(KeyboardInterrupt),
        ):
            print(url, flush=True)
            _logger.info("Open this URL in a browser. Each label is saved to %s at once. Ctrl-C stops.", path)
            wait_for_interrupt()
    label_count = session.get_status()["label_count"]
    return LabelingSummary(output=str(path), label_count=label_count, train_command=train_command)


def format_train_command(output: Path, data: Any, flags: Mapping[str, Any]) -> str:
    """Returns the shell command that trains on `output`, with `data` as the pool unless it is an object in memory."""
    pool = None
    if isinstance(data, str | os.PathLike):
        data_path = files.expand_path(data)
        pool = data_path.absolute() if data_path.exists() else data
    values = {"data": output, "unlabeled": pool, **flags}
    return shlex.join(["tfssl", "train", *(f"--{name}={value}" for name, value in values.items() if value is not None)])


def wait_for_interrupt() -> None:
    """Blocks until a signal handler raises. Unlike waiting for a lock, sleeping is interruptible on every platform."""
    while True:
        time.sleep(60)


def _select_table_flags(options: TableOptions, examples: LabelingExamples) -> dict[str, str | None]:
    flags = {name: getattr(options, name) for name in _SHARED_TABLE_OPTIONS}
    if any(examples.groups):
        flags["group_column"] = options.group_column
    if options.no_label is not None:
        flags["no_label"] = ",".join(options.no_label)
    return flags


def _load_examples(
    data: Any, backbone: files.PathLike | None, image_size: int | None, options: TableOptions, progress: bool
) -> LabelingExamples:
    with error_handling.translate_system_errors():
        pool = load_embedded_pool(data, backbone, image_size, options, progress=progress)
    examples = pool.examples
    return LabelingExamples(
        examples.ids, examples.inputs, pool.paths, examples.labels, examples.groups, pool.embeddings, pool.preprocessing
    )
