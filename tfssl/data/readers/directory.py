"""Reads a directory of class directories, of split directories, or of unlabelled files."""

import collections
import logging
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from tfssl.data import table_io
from tfssl.data.readers import file_listing, labels
from tfssl.data.readers.table import convert_table
from tfssl.data.source import RawExamples, Source, TableOptions, format_names, get_split_name
from tfssl.errors import UserError

_ROBOFLOW_TABLE_NAME = "_classes.csv"
_CVAT_TABLE_NAME = "annotations.xml"
_logger = logging.getLogger(__name__)


def read_directory(root: Path, options: TableOptions, excluded: Sequence[Path] = ()) -> Source:
    """Reads a directory in which a file's class is the first directory below its split.

    Args:
        root: The directory. Files outside any class directory are unlabelled.
        options: The no-label markers and the version of the rules.
        excluded: Directories below `root` that the command reads in another role.

    Returns:
        The source. Its ids are paths relative to `root`.

    Raises:
        UserError: If the directory has no inputs, or it is ambiguous which directories are classes.
    """
    if options.reader_version > 1 and (root / _CVAT_TABLE_NAME).is_file() and (root / "images").is_dir():
        return convert_table(table_io.read_table(root / _CVAT_TABLE_NAME), options)
    names = file_listing.list_input_files(root, options, excluded)
    subdirectories = _collect_subdirectories(names)
    if not _has_split_directories(subdirectories, options):
        if options.reader_version > 1:
            _validate_class_directories(root, subdirectories, options)
        return Source.from_splits({"train": _read_split(root, names, 0, options)})
    names_by_split = collections.defaultdict(list)
    for name in names:
        directory, separator, _ = name.partition("/")
        names_by_split[_get_directory_split(root, directory, options) if separator else "train"].append(name)
    splits = {
        split: _make_unlabeled(root, names) if split == "unlabeled" else _read_split(root, names, 1, options)
        for split, names in names_by_split.items()
    }
    return Source.from_splits(splits)


def read_unlabeled_directory(root: Path, options: TableOptions) -> RawExamples:
    """Returns every input file below `root` as an unlabelled example, whatever the layout is."""
    return _make_unlabeled(root, file_listing.list_input_files(root, options))


def _make_unlabeled(root: Path, names: list[str]) -> RawExamples:
    return RawExamples([root / name for name in names], [None] * len(names), names)


def _read_split(root: Path, names: list[str], class_depth: int, options: TableOptions) -> RawExamples:
    """Labels each file by its directory at `class_depth`, or else by the Roboflow table beside it."""
    class_names = []
    for name in names:
        directories = name.split("/")[class_depth:-1]
        is_labeled = directories and get_split_name(directories[0], options) != "unlabeled"
        class_names.append(unicodedata.normalize("NFC", directories[0]) if is_labeled else "")
    paths = [root / name for name in names]
    if options.reader_version > 1 and not any(class_names):
        table_labels = _read_roboflow_labels({path.parent for path in paths}, options)
        return RawExamples(paths, [table_labels.get(path.resolve()) if table_labels else None for path in paths], names)
    return RawExamples(paths, labels.remove_markers(class_names, options, str(root)), names)


def _read_roboflow_labels(directories: set[Path], options: TableOptions) -> dict[Path, str | None]:
    labels_by_path: dict[Path, str | None] = {}
    for path in (directory / _ROBOFLOW_TABLE_NAME for directory in sorted(directories)):
        if path.is_file():
            examples = convert_table(table_io.read_table(path, options), options).select_split()
            resolved_paths = (Path(str(item)).resolve() for item in examples.items)
            labels_by_path.update(zip(resolved_paths, examples.labels, strict=True))
    return labels_by_path


def _collect_subdirectories(names: list[str]) -> dict[str, set[str]]:
    """Returns the top-level directories that contain inputs, each with its own such subdirectories."""
    subdirectories: dict[str, set[str]] = {}
    for name in names:
        directories = name.split("/")[:-1]
        if directories:
            subdirectories.setdefault(directories[0], set()).update(directories[1:2])
    return subdirectories


def _has_split_directories(subdirectories: dict[str, set[str]], options: TableOptions) -> bool:
    """Returns whether the top-level directories are splits. Among other names, a flat `train` is a class."""
    splits = {name: get_split_name(name, options) for name in subdirectories}
    if any(split == "train" and subdirectories[name] for name, split in splits.items()):
        return True
    if not all(splits.values()):
        return False
    is_nested = any(subdirectories[name] for name, split in splits.items() if split != "unlabeled")
    return "train" in splits.values() or (options.reader_version > 1 and is_nested)


def _get_directory_split(root: Path, directory: str, options: TableOptions) -> str:
    split = get_split_name(directory, options)
    if split is None and labels.find_markers([directory], options):
        return "unlabeled"
    if split is None:
        raise UserError(
            f"{root} has a train directory, so its directories are read as splits, but {directory!r} is not train, "
            "val, test or unlabeled. Move it or, if train is a class, rename that class."
        )
    return split


def _validate_class_directories(root: Path, subdirectories: dict[str, set[str]], options: TableOptions) -> None:
    """Rejects or reports top-level directories that are probably not classes."""
    for name, children in subdirectories.items():
        split = get_split_name(name, options)
        if split in ("val", "test") and not children.isdisjoint(subdirectories):
            raise UserError(
                f"{root / name} contains class directories, but is itself beside the class directories. Pass it as "
                f"`{split}`, or move the other classes into a train directory."
            )
        if split in ("val", "test") and name.lower() != "valid":
            _logger.warning("%s is read as the class %r. If it is a split, pass it as `%s`.", root / name, name, split)
    child_sets = [children for name, children in subdirectories.items() if get_split_name(name, options) is None]
    if child_sets and len(child_sets[0]) > 1 and all(children == child_sets[0] for children in child_sets):
        _logger.warning(
            "The classes of %s are its top-level directories (%s), not their subdirectories (%s).",
            *(root, format_names(subdirectories), format_names(sorted(child_sets[0]))),
        )
