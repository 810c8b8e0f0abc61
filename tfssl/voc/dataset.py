"""Reads a data set for a transfer task, from a directory or from TFDS."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfssl.data import image_inspection
from tfssl.data.image_preprocessing import DEFAULT_PREPROCESSING, ImagePreprocessing
from tfssl.data.readers import tfds
from tfssl.data.source import format_names
from tfssl.errors import UserError
from tfssl.voc import annotations, layouts
from tfssl.voc.samples import VOID, AnnotatedImage, Objects

_NO_OBJECTS = Objects(np.zeros((0, 4)), np.zeros(0, int), np.zeros(0, bool))


class VocDataset(NamedTuple):
    """The samples of a transfer task, and the preprocessing that they are loaded with."""

    train: list[AnnotatedImage]
    test: list[AnnotatedImage]
    class_names: list[str]
    preprocessing: ImagePreprocessing


def read_dataset(
    source: str,
    masks: bool,
    train_set: str | None = None,
    test_set: str | None = None,
    preprocessing: ImagePreprocessing | None = None,
) -> VocDataset:
    """Reads and validates a data set.

    Args:
        source: A directory in VOC's or Roboflow's layout, a prepared TFDS directory, or `tfds:NAME`.
        masks: Whether to read segmentation masks instead of boxes.
        train_set: The image set to train on. The default is trainval, or else train, or else the only set.
        test_set: The image set to evaluate on. The default is test, or else val, or else a 20% holdout.
        preprocessing: How images are decoded. A `bit_depth` of None is measured from the files.

    Returns:
        The data set.

    Raises:
        UserError: If the layout is unknown, or a file is missing or malformed.
    """
    if preprocessing and preprocessing.fit != "stretch":
        raise UserError(f"`preprocessing.fit` must be stretch for a transfer, but is {preprocessing.fit}.")
    root = Path(source)
    if source.startswith(tfds.PREFIX) or tfds.find_prepared_directory(root):
        if masks:
            raise UserError("TFDS's VOC has no masks. Pass a directory with SegmentationClass as `data`.")
        return _read_tfds(tfds.get_builder(source), train_set, test_set, preprocessing or DEFAULT_PREPROCESSING)
    train_files, test_files = layouts.find_sample_files(root, masks, train_set, test_set)
    all_files = train_files + test_files
    image_paths = [files.image for files in all_files]
    preprocessing = image_inspection.choose_preprocessing([image_paths], preprocessing or DEFAULT_PREPROCESSING)
    read_samples = _read_mask_samples if masks else _read_box_samples
    samples, class_names = read_samples(root, all_files, preprocessing)
    return VocDataset(samples[: len(train_files)], samples[len(train_files) :], class_names, preprocessing)


def _read_box_samples(
    root: Path, all_files: Sequence[layouts.SampleFiles], preprocessing: ImagePreprocessing
) -> tuple[list[AnnotatedImage], list[str]]:
    all_objects = [
        annotations.read_objects(files.label, annotations.read_geometry(files.image, preprocessing))
        for files in all_files
    ]
    class_names = sorted({str(name) for objects in all_objects for name in objects.labels})
    if not class_names:
        raise UserError(f"No annotation in {root} has an object.")
    samples = []
    for files, objects in zip(all_files, all_objects, strict=True):
        labels = np.array([class_names.index(name) for name in objects.labels], int)
        indexed_objects = objects._replace(labels=labels)
        samples.append(AnnotatedImage(files.name, files.image, indexed_objects, preprocessing=preprocessing))
    return samples, class_names


def _read_mask_samples(
    root: Path, all_files: Sequence[layouts.SampleFiles], preprocessing: ImagePreprocessing
) -> tuple[list[AnnotatedImage], list[str]]:
    """Returns the samples, and the declared class names or else the masks' own indices as names."""
    classes = annotations.read_mask_classes(root)
    samples = []
    max_index = 0
    for files in all_files:
        geometry = annotations.read_geometry(files.image, preprocessing)
        mask_format = annotations.read_mask_format(files.label, geometry, classes)
        samples.append(AnnotatedImage(files.name, files.image, _NO_OBJECTS, files.label, mask_format, preprocessing))
        with layouts.wrap_file_errors(files.label):
            index = max(np.flatnonzero(samples[-1].load_mask().histogram()[:VOID]).tolist(), default=0)
        if classes and index >= len(classes.names):
            raise UserError(
                f"{files.label} contains class {index}, but {classes.path} names only the classes 0 to "
                f"{len(classes.names) - 1}."
            )
        max_index = max(max_index, index)
    if not max_index:
        raise UserError(f"The masks in {root} contain only class 0. Number the classes from 1; {VOID} means void.")
    return samples, classes.names if classes else ["background", *map(str, range(1, max_index + 1))]


def _read_tfds(
    builder: Any, train_set: str | None, test_set: str | None, preprocessing: ImagePreprocessing
) -> VocDataset:
    features = builder.info.features
    splits = builder.info.splits
    if "objects" not in features or not {"bbox", "label"} <= set(features["objects"].keys()):
        raise UserError(f"TFDS data set {builder.name!r} has no feature 'objects' with 'bbox' and 'label'.")
    test_set = test_set or ("test" if "test" in splits else "validation")
    test_samples = _read_tfds_split(builder, test_set, preprocessing)
    if not any(len(sample.objects.labels) for sample in test_samples):
        raise UserError(f"The {test_set} split of {builder.name!r} has no objects. Pass `test_set=validation`.")
    train_set = train_set or "+".join(name for name in ("train", "validation") if name in splits and name != test_set)
    train_samples = _read_tfds_split(builder, train_set, preprocessing)
    return VocDataset(train_samples, test_samples, features["objects"]["label"].names, preprocessing)


def _read_tfds_split(builder: Any, split: str, preprocessing: ImagePreprocessing) -> list[AnnotatedImage]:
    for name in split.split("+"):
        if name not in builder.info.splits:
            available = format_names(builder.info.splits)
            raise UserError(f"TFDS data set {builder.name!r} has no split {name!r}, only {available}.")
    samples = []
    for index, record in enumerate(tfds.iter_records(builder, split, undecoded_feature="image")):
        labels = record["objects"]["label"]
        boxes = record["objects"]["bbox"][:, [1, 0, 3, 2]]
        objects = Objects(boxes, labels, record["objects"].get("is_difficult", np.zeros(len(labels), bool)))
        samples.append(AnnotatedImage(f"{split}/{index}", record["image"], objects, preprocessing=preprocessing))
    return samples
