"""Finds the image and label files of a data set, as VOC, CVAT, Label Studio and Roboflow arrange them."""

import contextlib
import os
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from tfssl.data import image_io
from tfssl.data.readers import file_listing
from tfssl.data.source import format_names
from tfssl.errors import UserError

_IMAGE_DIRECTORY_NAMES = ("JPEGImages", "images")
_TEST_SET_NAMES = ("test", "val", "valid", "validation")
_ROBOFLOW_MASK_SUFFIX = "_mask.png"
_HOLDOUT_DIVISOR = 5


class SampleFiles(NamedTuple):
    """The files of one sample. `label` is an XML annotation or a mask."""

    name: str
    image: Path
    label: Path


def find_sample_files(
    root: Path, masks: bool, train_set: str | None, test_set: str | None
) -> tuple[list[SampleFiles], list[SampleFiles]]:
    """Returns the files of the training set and of the test set.

    Raises:
        UserError: If the layout is unknown, an image or an image set is missing, or the sets overlap.
    """
    label_directory = root / ("SegmentationClass" if masks else "Annotations")
    image_directory = next((root / name for name in _IMAGE_DIRECTORY_NAMES if (root / name).is_dir()), None)
    if image_directory and label_directory.is_dir():
        suffix = ".png" if masks else ".xml"
        images = _list_images(image_directory)
        image_sets = _read_image_sets(root / "ImageSets" / ("Segmentation" if masks else "Main"))
        image_sets = image_sets or {"default": _list_stems(label_directory, suffix)}
    elif (root / "train").is_dir():
        image_directory = root
        label_directory = root
        suffix = _ROBOFLOW_MASK_SUFFIX if masks else ".xml"
        images = _list_images(root)
        image_sets = {}
        for name in _list_stems(root, suffix):
            image_sets.setdefault(name.partition("/")[0].lower(), []).append(name)
    else:
        raise UserError(
            f"{root} is not in VOC's layout: it needs the directories JPEGImages and {label_directory.name}."
        )
    train_names, test_names = _select_sets(root, image_sets, train_set, test_set)
    if not train_names or not test_names or not set(train_names).isdisjoint(test_names):
        raise UserError(f"The training and test sets of {root} must each have images, and none in common.")

    def find_files(name: str) -> SampleFiles:
        if name not in images:
            raise UserError(f"{image_directory} has no image named {name}. Add it, or remove it from the image set.")
        return SampleFiles(name, images[name], label_directory / f"{name}{suffix}")

    return list(map(find_files, train_names)), list(map(find_files, test_names))


@contextlib.contextmanager
def wrap_file_errors(path: Path) -> Iterator[None]:
    """Converts an error in reading `path` to a `UserError` that names the file."""
    try:
        yield
    except (*image_io.DECODE_ERRORS, LookupError) as error:
        raise UserError(f"Cannot use {path}: {error}. Correct it, or remove it from the image set.") from None


def _list_images(directory: Path) -> dict[str, Path]:
    suffixes = file_listing.get_image_suffixes()
    split_names = map(os.path.splitext, sorted(file_listing.walk_files(directory)))
    return {stem: directory / f"{stem}{suffix}" for stem, suffix in split_names if suffix.lower() in suffixes}


def _list_stems(directory: Path, suffix: str) -> list[str]:
    return sorted(name.removesuffix(suffix) for name in file_listing.walk_files(directory) if name.endswith(suffix))


def _read_image_sets(directory: Path) -> dict[str, list[str]]:
    """Returns the image names by lower-case set name."""
    image_sets = {}
    for path in sorted(directory.glob("[!.]*.txt")):
        with wrap_file_errors(path):
            names = (line.strip().strip('"') for line in path.read_text("utf-8-sig").splitlines())
        image_sets[path.stem.lower()] = list(dict.fromkeys(filter(None, names)))
    return image_sets


def _select_sets(
    root: Path, image_sets: dict[str, list[str]], train_set: str | None, test_set: str | None
) -> tuple[list[str], list[str]]:
    """Returns the training and test names. Without a test set, 20% of the training set is held out."""
    # VOC and CVAT also write one list for each class and set, such as cat_train.txt.
    set_names = [name for name in image_sets if not any(name.endswith(f"_{other}") for other in image_sets)]
    test_set = test_set or _find_first(_TEST_SET_NAMES, image_sets)
    if train_set is None:
        preferred_names = ("trainval", "train") if test_set in ("test", None) else ("train",)
        other_names = [name for name in set_names if name != test_set]
        only_name = other_names[0] if len(other_names) == 1 else "train"
        train_set = _find_first(preferred_names, image_sets) or only_name
    for name in filter(None, (train_set, test_set)):
        if name.lower() not in image_sets:
            raise UserError(
                f"{root} has no image set {name!r}, only {format_names(set_names) or 'unlabelled files'}. Select the "
                "sets with `train_set=NAME` and `test_set=NAME`."
            )
    train_names = image_sets[train_set.lower()]
    if test_set:
        return train_names, image_sets[test_set.lower()]
    shuffled_names = sorted(train_names, key=lambda name: zlib.crc32(ascii(name).encode()))
    test_count = len(shuffled_names) // _HOLDOUT_DIVISOR
    return shuffled_names[test_count:], shuffled_names[:test_count]


def _find_first(names: tuple[str, ...], available_names: Collection[str]) -> str | None:
    return next((name for name in names if name in available_names), None)
