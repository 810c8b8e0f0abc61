"""`tfssl.check`: describes a data set and lists its problems."""

import collections
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np

from tfssl.data import duplicates, image_io, lazy_images, split_loading
from tfssl.data.decoding import DecodedExamples
from tfssl.data.image_preprocessing import ImagePreprocessing
from tfssl.data.source import TableOptions


class Problems(TypedDict):
    """The problems of a data set. An example is named `SPLIT: ID`.

    Attributes:
        unreadable: The unreadable images and the empty texts.
        unmatched: The rows of a table that name no existing file.
        duplicates: The clusters of exact or near-duplicates that are not leaks.
        conflicts: The labelled examples of each cluster that has more than one label.
        leaks: The clusters that occur in more than one of training, validation and test, and the groups that occur
            in training and in one of the others.
        unknown_classes: The validation and test classes that the training labels lack.
    """

    unreadable: list[str]
    unmatched: list[str]
    duplicates: list[list[str]]
    conflicts: list[list[str]]
    leaks: list[list[str]]
    unknown_classes: list[str]


class CheckResult(TypedDict):
    """The result of `check`.

    Attributes:
        input_shape: The height, width and channels at which the images were read. It is empty for texts.
        class_names: The classes of the training labels.
        counts: The number of usable examples by split and class name. `None` is the key of unlabelled examples.
        problems: The problems.
    """

    input_shape: list[int]
    class_names: list[str]
    counts: dict[str, dict[str | None, int]]
    problems: Problems


class _ClusterMember(NamedTuple):
    split: str
    label: str | None
    name: str


def check(
    data: Any,
    unlabeled: Any = None,
    val: Any = None,
    test: Any = None,
    image_size: int | None = None,
    *,
    photo_size: int = image_io.DEFAULT_IMAGE_SIZE,
    label_column: str | None = None,
    text_column: str | None = None,
    file_column: str | None = None,
    id_column: str | None = None,
    group_column: str | None = None,
    encoding: str | None = None,
    table: TableOptions | None = None,
    preprocessing: ImagePreprocessing | None = None,
    more_labels: Sequence[Any] = (),
) -> CheckResult:
    """Reads the data as `load_data` does, with the same arguments, and writes nothing.

    Returns:
        The classes, the counts and the problems.

    Raises:
        UserError: If a source cannot be read.
    """
    table = split_loading.override_table_options(
        table,
        label_column=label_column,
        text_column=text_column,
        file_column=file_column,
        id_column=id_column,
        group_column=group_column,
        encoding=encoding,
    )
    raw = split_loading.read_splits(data, unlabeled, val, test, table, more_labels)
    preprocessing = split_loading.choose_preprocessing(raw, preprocessing, cached=False)
    decoded = split_loading.decode_splits(raw, image_size, photo_size, preprocessing, cached=False)
    usable = {name: examples.take(examples.usable) for name, examples in decoded.items()}
    return {
        "input_shape": list(decoded["train"].inputs.shape[1:]),
        "class_names": raw.class_names,
        "counts": {name: dict(collections.Counter(examples.labels)) for name, examples in usable.items()},
        "problems": _find_problems(decoded, usable, raw.class_names),
    }


def _find_problems(
    decoded: Mapping[str, DecodedExamples], usable: Mapping[str, DecodedExamples], class_names: list[str]
) -> Problems:
    problems = Problems(unreadable=[], unmatched=[], duplicates=[], conflicts=[], leaks=[], unknown_classes=[])
    for name, examples in decoded.items():
        problems["unreadable"] += [f"{name}: {id_}" for id_ in examples.ids[~examples.usable & ~examples.missing]]
        problems["unmatched"] += [f"{name}: {id_}" for id_ in examples.ids[examples.missing]]
    for cluster in _list_clusters(usable):
        labeled_members = [member for member in cluster if member.label is not None]
        if len({member.label for member in labeled_members}) > 1:
            problems["conflicts"].append([f"{member.name} ({member.label})" for member in labeled_members])
        names = [member.name for member in cluster]
        if _crosses_splits({member.split for member in cluster}):
            problems["leaks"].append(names)
        else:
            problems["duplicates"].append(names)
    problems["leaks"] += [[f"group {group}"] for group in _list_leaked_groups(usable)]
    all_class_names = {name for examples in decoded.values() for name in examples.class_names}
    problems["unknown_classes"] = sorted(all_class_names - set(class_names))
    return problems


def _list_clusters(splits: Mapping[str, DecodedExamples]) -> list[list[_ClusterMember]]:
    """Returns the clusters of near-duplicates that have two examples or more."""
    inputs = [examples.inputs for examples in splits.values()]
    split_clusters = duplicates.find_clusters(inputs, [lazy_images.compute_fingerprints(part) for part in inputs])
    cluster_ids, cluster_sizes = np.unique(np.concatenate(split_clusters), return_counts=True)
    members = collections.defaultdict(list)
    for (name, examples), clusters in zip(splits.items(), split_clusters, strict=True):
        for index in np.flatnonzero(np.isin(clusters, cluster_ids[cluster_sizes > 1])):
            member = _ClusterMember(name, examples.labels[index], f"{name}: {examples.ids[index]}")
            members[clusters[index]].append(member)
    return list(members.values())


def _list_leaked_groups(splits: Mapping[str, DecodedExamples]) -> list[str]:
    training_groups: dict[str, None] = {}
    evaluation_groups: set[str] = set()
    for name, examples in splits.items():
        if name in split_loading.TRAINING_SPLITS:
            training_groups |= dict.fromkeys(examples.groups)
        else:
            evaluation_groups.update(examples.groups)
    return [group for group in training_groups if group and group in evaluation_groups]


def _crosses_splits(split_names: Collection[str]) -> bool:
    return len(split_names) > 1 and any(name in split_names for name in split_loading.EVALUATION_SPLITS)
