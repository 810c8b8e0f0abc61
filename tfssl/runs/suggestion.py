"""`tfssl.suggest`: which examples to label next, and which labels look wrong."""

import logging
import os
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from tfssl import files, propagation
from tfssl.data import UNLABELED, lazy_images, table_io
from tfssl.data.source import TableOptions
from tfssl.engine import error_handling
from tfssl.engine.pool import EmbeddedPool, load_embedded_pool
from tfssl.errors import UserError
from tfssl.report import html
from tfssl.settings import translate_validation_errors
from tfssl.storage.run import open_run

_MAX_DISPLAYED_EXAMPLES = 500
_log = logging.getLogger(__name__)


class LabelIssue(TypedDict):
    """A labelled example that a head fitted on the other labels assigns to another class."""

    id: str | int
    label: str
    predicted_label: str


class Suggestions(TypedDict):
    """The `table` with its header, the `ids` of its examples in order of priority, and the `label_issues`."""

    table: list[list[Any]]
    ids: list[str | int]
    label_issues: list[LabelIssue]


def suggest(
    run: files.PathLike | None = None,
    data: Any = None,
    count: int = 50,
    output: files.PathLike | None = None,
    *,
    backbone: files.PathLike | None = None,
    image_size: int | None = None,
    progress: bool = True,
    **table_options: Any,
) -> Suggestions:
    """Selects the unlabelled examples that are most worth labelling, as `tfssl suggest` does.

    Args:
        run: A run whose embeddings and predictions guide the selection. Without one, no labels are needed.
        data: Any source that `load_data` accepts. Its labels, if it has some, guide the selection too.
        count: The number of examples to select.
        output: A new table, for the user to fill in and pass to `train`. A contact sheet is written beside it.
        backbone: Without `run`, the encoder. The default is the one that `train` would choose.
        image_size: Without `run`, the side of the images. The default is the one that `train` would choose.
        progress: Whether to show progress bars.
        **table_options: The column names and encoding of a table, as for `load_data`.

    Returns:
        The selected examples with their predicted labels, and the labels of `data` that look wrong.

    Raises:
        UserError: If `output` or its contact sheet exists, or there is nothing to select and no label to check.
    """
    if data is None:
        raise UserError("`data` is required. Pass the examples to select from.")
    if count < 1:
        raise UserError(f"`count` must be 1 or more, but is {count}.")
    if run and backbone:
        raise UserError(f"`backbone` is {backbone}, but the run {run} has its own. Pass only one of them.")
    path = None if output is None else _validate_output(output)
    with translate_validation_errors():
        table = TableOptions(**table_options)
    pool = load_embedded_pool(data, run or backbone, image_size, table, progress=progress)
    examples = pool.examples
    labels = examples.encode_labels(examples.class_names)
    probabilities, class_names = _predict_classes(pool, labels)
    indices = _select_indices(pool, labels, probabilities, count, _read_labeled_fingerprints(run))
    if not len(indices) and not examples.is_labeled.any():
        raise UserError("The run already has a label for every example of `data`. Pass unlabelled examples.")
    if len(indices) < count:
        _log.warning("`count` is %d, but `data` has only %d distinct unlabelled examples.", count, len(indices))
    issues = _find_label_issues(pool, labels)
    rows = _build_table(pool, indices, probabilities, class_names, path)
    if path:
        with error_handling.translate_system_errors():
            table_io.write_table(path, rows[0], rows[1:])
            _write_contact_sheet(get_contact_sheet_path(path), pool, indices, issues)
    return Suggestions(table=rows, ids=examples.ids[indices].tolist(), label_issues=list(issues.values()))


def get_contact_sheet_path(table_path: Path) -> Path:
    """Returns the path of the page that shows the examples of the table at `table_path`."""
    return table_path.with_suffix(".html")


def _validate_output(output: files.PathLike) -> Path:
    path = table_io.validate_table_path(files.validate_output_path(output)).absolute()
    for existing_path in filter(os.path.lexists, (path, get_contact_sheet_path(path))):
        raise UserError(f"{existing_path} exists already, and may hold your labels. Choose another `output`.")
    return path


def _read_labeled_fingerprints(run: files.PathLike | None) -> np.ndarray:
    scores = open_run(run).read_scores() if run and files.expand_path(run).is_dir() else {}
    return scores.get("labeled", np.zeros(0, np.int64))


def _predict_classes(pool: EmbeddedPool, labels: np.ndarray) -> tuple[np.ndarray | None, list[str]]:
    """Returns the run's probabilities and classes, or else those of a head on the pool's own labels."""
    class_names = pool.examples.class_names
    if pool.probabilities is not None or len(class_names) < 2:
        return pool.probabilities, pool.class_names
    is_labeled = labels != UNLABELED
    head = propagation.fit_baseline_head(pool.embeddings[is_labeled], labels[is_labeled], len(class_names))
    return head.predict_probabilities(pool.embeddings), class_names


def _select_indices(
    pool: EmbeddedPool, labels: np.ndarray, probabilities: np.ndarray | None, count: int, run_fingerprints: np.ndarray
) -> np.ndarray:
    """Selects no example twice, and none that the run or a copy of it has a label for."""
    fingerprints = lazy_images.compute_fingerprints(pool.examples.inputs)
    is_covered = np.isin(fingerprints, np.concatenate([run_fingerprints, fingerprints[labels != UNLABELED]]))
    is_repeated = np.ones(len(labels), bool)
    is_repeated[np.unique(fingerprints, return_index=True)[1]] = False
    # The selection reads only whether an example is labelled, so class 0 stands for any label.
    coverage_labels = np.where(is_covered, 0, UNLABELED)
    return propagation.select_examples(
        pool.embeddings, coverage_labels, count, probabilities=probabilities, excluded=is_repeated
    )


def _find_label_issues(pool: EmbeddedPool, labels: np.ndarray) -> dict[int, LabelIssue]:
    """Returns the issues by the index of their example, the worst first."""
    examples = pool.examples
    class_names = examples.class_names
    if len(class_names) < 2:
        return {}
    labeled_indices = np.flatnonzero(labels != UNLABELED)
    issues = {}
    for issue in propagation.find_label_issues(pool.embeddings[labeled_indices], labels[labeled_indices]):
        index = int(labeled_indices[issue.index])
        predicted_label = class_names[issue.predicted_label]
        issues[index] = LabelIssue(
            id=examples.ids[index], label=examples.labels[index], predicted_label=predicted_label
        )
    return issues


def _build_table(
    pool: EmbeddedPool, indices: np.ndarray, probabilities: np.ndarray | None, class_names: list[str], path: Path | None
) -> list[list[Any]]:
    """A file is named relative to the table. An image of an array has only its index."""
    examples = pool.examples
    columns: dict[str, Any] = {}
    if examples.inputs.ndim == 1:
        columns["text"] = examples.inputs[indices].tolist()
    elif pool.paths:
        paths = [os.path.abspath(pool.paths[index]) for index in indices]
        columns["file"] = [os.path.relpath(file, path.parent) for file in paths] if path else paths
    else:
        columns["row"] = examples.ids[indices].tolist()
    columns["label"] = [""] * len(indices)
    if examples.groups.any():
        columns["group"] = examples.groups[indices].tolist()
    columns["id"] = examples.ids[indices].tolist()
    if probabilities is None:
        columns["predicted_label"] = [""] * len(indices)
        columns["confidence"] = [None] * len(indices)
    else:
        columns["predicted_label"] = [class_names[label] for label in probabilities[indices].argmax(-1)]
        columns["confidence"] = probabilities[indices].max(-1).tolist()
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def _write_contact_sheet(path: Path, pool: EmbeddedPool, indices: np.ndarray, issues: dict[int, LabelIssue]) -> None:
    examples = pool.examples
    selected = [(examples.ids[index], examples.inputs[index]) for index in indices[:_MAX_DISPLAYED_EXAMPLES]]
    flagged = [(issues[index], examples.inputs[index]) for index in list(issues)[:_MAX_DISPLAYED_EXAMPLES]]
    html.write_page(path, "suggestions.html", selected=selected, label_issues=flagged)
