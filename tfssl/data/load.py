"""Divides a user's examples into the splits that training needs."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfssl.data import duplicates, image_io, lazy_images, leaks, split_loading, splits
from tfssl.data.decoding import DecodedExamples
from tfssl.data.examples import UNLABELED, Data, Examples, Shape
from tfssl.data.holdout import FOLD_COUNT, assign_folds, get_version_1_mask, merge_groups
from tfssl.data.identities import TrainedExamples
from tfssl.data.image_preprocessing import ImagePreprocessing
from tfssl.data.leaks import IdentifiedExamples
from tfssl.data.readers.table import read_paraphrases
from tfssl.data.source import TableOptions
from tfssl.data.split_loading import EVALUATION_SPLITS, TRAINING_SPLITS, RawSplits
from tfssl.errors import UserError

DEMO_LABELS_PER_CLASS = 10
_log = logging.getLogger(__name__)


def load_data(
    data: Any,
    unlabeled: Any = None,
    val: Any = None,
    test: Any = None,
    *,
    image_size: int | Shape | None = None,
    labels_per_class: int | None = None,
    first_labels: bool = False,
    imbalance: splits.Imbalance | None = None,
    paraphrases: str | os.PathLike[str] | None = None,
    photo_size: int = image_io.DEFAULT_IMAGE_SIZE,
    fold: int = 0,
    seed: int = 0,
    label_column: str | None = None,
    text_column: str | None = None,
    file_column: str | None = None,
    id_column: str | None = None,
    group_column: str | None = None,
    encoding: str | None = None,
    table: TableOptions | None = None,
    preprocessing: ImagePreprocessing | None = None,
    split_version: int = splits.SPLIT_VERSION,
    trained_on: TrainedExamples | None = None,
    holdout: bool = True,
    more_labels: Sequence[Any] = (),
) -> Data:
    """Loads images, as uint8 arrays of one shape, or texts.

    Without a test set, about a fifth of each class is held out as one. Whether an example is held out depends on its
    content or group, and not on `seed` or on the order of the examples. Near-duplicates never cross a split.

    Args:
        data: `"demo"`, a directory, a table, an `.npz` file, `"tfds:NAME"`, `(x, y)`, `x` or a `tf.data.Dataset`.
            A label of -1 means unlabelled. It may be `None` if `unlabeled` is set.
        unlabeled: More unlabelled examples, from any such source.
        val: The validation examples. The default is the validation split of `data`, if it has one.
        test: The test examples. The default is the test split of `data`, or else the holdout.
        image_size: The side of the square, or the `(height, width, channels)`, that images are resized to.
        labels_per_class: The number of labels to keep of each class. The other examples become unlabelled.
        first_labels: Whether `labels_per_class` keeps the first labels of each class instead of random ones.
        imbalance: A class distribution to subsample the labelled training examples to.
        paraphrases: A table with the columns `text` and `paraphrase`.
        photo_size: The default `image_size` of image files that are large or differ in size.
        fold: The fifth to hold out, from 0 to 4.
        seed: The seed of `labels_per_class`.
        label_column: A table's column of class names. Each column is found by its name by default.
        text_column: A table's column of texts.
        file_column: A table's column of file paths.
        id_column: A table's column of example ids.
        group_column: A table's column whose equal values must stay in one split.
        encoding: The encoding of text files. The default is UTF-8.
        table: All the options for reading sources, as one value. The six arguments above override it.
        preprocessing: How images are decoded and resized.
        split_version: 1 reproduces the split of a run that tfssl 0.1.0 started.
        trained_on: The examples that the backbone was trained on. They are kept out of `val` and `test`.
        holdout: If false, all labels are trained on even if there is no test set.
        more_labels: Further sources, such as tables from `suggest`. Their labelled examples join the training,
            validation and test splits, and replace the same examples of earlier sources.

    Returns:
        The labelled, unlabelled, validation and test examples.

    Raises:
        UserError: If a source cannot be read, or the training labels have only one class.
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
    _validate_options(labels_per_class, fold, split_version)
    if labels_per_class is None and isinstance(data, str) and data == "demo":
        labels_per_class = DEMO_LABELS_PER_CLASS
    raw = split_loading.read_splits(data, unlabeled, val, test, table, more_labels)
    class_names = raw.class_names
    if len(class_names) == 1:
        raise UserError(f"All labels are {class_names[0]!r}, and a classifier needs two classes or more. Add a class.")
    preprocessing = split_loading.choose_preprocessing(raw, preprocessing)
    decoded = split_loading.decode_splits(raw, image_size, photo_size, preprocessing, deduplicate=split_version > 1)
    left_out = {"unusable": _count_unusable_examples(decoded)}
    all_paraphrases = raw.paraphrases | _load_paraphrases(paraphrases, decoded, table)
    trained_masks = _match_trained_examples(trained_on if split_version > 1 else None, raw, decoded, preprocessing)
    train, evaluation = _identify_examples(decoded, trained_masks, exact=split_version == 1 or not class_names)

    is_held_out = np.zeros(len(train.clusters), bool)
    if holdout and "test" not in evaluation:
        is_held_out = _select_holdout(train, class_names, fold, split_version)
    if is_held_out.any():
        evaluation["test"] = train.select_examples(is_held_out)
        train = train.select_examples(~is_held_out)
    evaluation, left_out["trained_on"] = _remove_trained_examples(evaluation)
    is_leaked = leaks.find_leaks(train, list(evaluation.values()))
    leaks.report_leaks(is_leaked, train.examples.is_labeled)
    labels = train.examples.encode_labels(class_names)
    # Near-duplicates are skipped in the random order of the labels, and exact copies are removed before shuffling.
    labels[leaks.find_leaks(train, list(evaluation.values()), exact=True)] = UNLABELED
    if labels_per_class is not None:
        labels = _sample_labels(labels, ~is_leaked, class_names, labels_per_class, None if first_labels else seed)
    is_labeled = _select_labeled_examples(labels, ~is_leaked, class_names, imbalance)

    left_out["leaked"] = int(is_leaked.sum())
    if split_version > 1 and len(evaluation) == len(EVALUATION_SPLITS):
        val_count = len(evaluation["val"].clusters)
        evaluation["val"] = leaks.remove_test_duplicates(evaluation["val"], evaluation["test"])
        left_out["leaked"] += val_count - len(evaluation["val"].clusters)
    known, left_out["unknown_class"] = _remove_unknown_classes(evaluation, class_names)
    return Data(
        labeled=Examples(lazy_images.materialize_if_small(train.examples.inputs[is_labeled]), labels[is_labeled]),
        unlabeled=lazy_images.materialize_if_small(train.examples.inputs[(labels == UNLABELED) & ~is_leaked]),
        val=known["val"].get_labeled_examples(class_names) if "val" in known else None,
        test=known["test"].get_labeled_examples(class_names) if "test" in known else None,
        class_names=class_names,
        test_is_held_out=bool(is_held_out.any()),
        paraphrases=all_paraphrases,
        left_out=left_out,
        preprocessing=preprocessing,
        test_ids=known["test"].ids if "test" in known else None,
        labeled_ids=train.examples.ids[is_labeled],
        labeled_groups=merge_groups(train.examples.groups[is_labeled], train.clusters[is_labeled]),
    )


def _validate_options(labels_per_class: int | None, fold: int, split_version: int) -> None:
    if labels_per_class is not None and labels_per_class < 1:
        raise UserError(f"`labels_per_class` must be 1 or more, but is {labels_per_class}.")
    if fold not in range(FOLD_COUNT):
        raise UserError(f"`fold` must be between 0 and {FOLD_COUNT - 1}, but is {fold}.")
    if split_version not in range(1, splits.SPLIT_VERSION + 1):
        raise UserError(f"`split_version` must be between 1 and {splits.SPLIT_VERSION}, but is {split_version}.")


def _count_unusable_examples(decoded: Mapping[str, DecodedExamples]) -> int:
    """Returns the number of unreadable images or empty texts, and raises if there are too many unreadable images."""
    unusable_count = sum(int(np.sum(~examples.check_decode_failures().usable)) for examples in decoded.values())
    if unusable_count and decoded["train"].inputs.ndim > 1:
        _log.warning("Skipped %d images that are missing or cannot be read. No file was changed.", unusable_count)
    return unusable_count


def _load_paraphrases(
    path: str | os.PathLike[str] | None, decoded: Mapping[str, DecodedExamples], table: TableOptions
) -> dict[str, list[str]]:
    """Reads a table of paraphrases, and reports the texts in it that are not in the data."""
    if not path:
        return {}
    if decoded["train"].inputs.ndim > 1:
        raise UserError(f"`paraphrases` is {path}, but the data contains images. Paraphrases apply to texts only.")
    paraphrases = read_paraphrases(Path(path).expanduser(), table=table)
    training_texts = {text for name in TRAINING_SPLITS if name in decoded for text in decoded[name].inputs}
    if training_texts.isdisjoint(paraphrases):
        raise UserError(f"No text in {path} is among the training texts. Set `paraphrases` to a table of this data.")
    all_texts = {text for examples in decoded.values() for text in examples.inputs}
    unmatched_texts = [text for text in paraphrases if text not in all_texts]
    if unmatched_texts:
        _log.warning(
            "%d of the %d texts in %s are not in the data, starting with %.80r, so their paraphrases are not used. "
            "The table has paraphrases for %d of the %d training texts. A text must match in full.",
            len(unmatched_texts),
            len(paraphrases),
            path,
            unmatched_texts[0],
            len(training_texts.intersection(paraphrases)),
            len(training_texts),
        )
    return paraphrases


def _match_trained_examples(
    trained_on: TrainedExamples | None,
    raw: RawSplits,
    decoded: Mapping[str, DecodedExamples],
    preprocessing: ImagePreprocessing,
) -> dict[str, np.ndarray]:
    """Returns, for each split, the mask of the examples that the backbone was trained on."""
    masks = {name: np.zeros(len(examples.ids), bool) for name, examples in decoded.items()}
    shape = decoded["train"].inputs.shape[1:]
    if trained_on is None or bool(shape) != bool(trained_on.input_shape):
        return masks
    names = [name for name in decoded if name != "unlabeled"]
    if shape and (shape, preprocessing) != (trained_on.input_shape, trained_on.preprocessing):
        raw = raw._replace(splits={name: raw.splits[name] for name in names})
        decoded = split_loading.decode_splits(raw, trained_on.input_shape, shape[0], trained_on.preprocessing)
    return masks | {name: trained_on.match_inputs(decoded[name].inputs) for name in names}


def _identify_examples(
    decoded: Mapping[str, DecodedExamples], trained_masks: Mapping[str, np.ndarray], exact: bool
) -> tuple[IdentifiedExamples, dict[str, IdentifiedExamples]]:
    """Returns the usable training examples and the labelled examples of each evaluation split, with their clusters."""
    training_names = [name for name in TRAINING_SPLITS if name in decoded]
    training_parts = [decoded[name].take(decoded[name].usable) for name in training_names]
    examples = {"train": DecodedExamples.concatenate(training_parts)}
    is_trained_on = [np.concatenate([trained_masks[name][decoded[name].usable] for name in training_names])]
    for name in EVALUATION_SPLITS:
        if name in decoded:
            keep_mask = decoded[name].usable & decoded[name].is_labeled
            examples[name] = decoded[name].take(keep_mask)
            is_trained_on.append(trained_masks[name][keep_mask])

    inputs = [split.inputs for split in examples.values()]
    fingerprints = [lazy_images.compute_fingerprints(split_inputs) for split_inputs in inputs]
    clusters = fingerprints if exact else duplicates.find_clusters(inputs, fingerprints)
    trained_clusters = np.concatenate(clusters)[np.concatenate(is_trained_on)]
    identified = {
        name: IdentifiedExamples(
            examples[name], fingerprints[index], clusters[index], np.isin(clusters[index], trained_clusters)
        )
        for index, name in enumerate(examples)
    }
    return identified.pop("train"), identified


def _select_holdout(train: IdentifiedExamples, class_names: Sequence[str], fold: int, split_version: int) -> np.ndarray:
    """Returns the mask of the training examples that become the test set."""
    examples = train.examples
    labels = examples.encode_labels(class_names)
    if split_version == 1:
        return get_version_1_mask(labels, examples.groups, fold)
    # The clusters of texts are hashes of their normalised content.
    content_keys = examples.digests if examples.inputs.ndim > 1 else train.clusters
    is_held_out = assign_folds(labels, examples.groups, train.clusters, content_keys, train.is_trained_on) == fold
    if train.is_trained_on.any() and not is_held_out.any():
        _log.warning("There is no test set: the backbone was trained on the labels that could be held out. Set `test`.")
    return is_held_out


def _remove_trained_examples(evaluation: Mapping[str, IdentifiedExamples]) -> tuple[dict[str, IdentifiedExamples], int]:
    """Returns the non-empty splits without the examples that the backbone was trained on, and the number of those."""
    remaining = {name: leaks.remove_trained_examples(split, name) for name, split in evaluation.items()}
    removed_count = sum(int(split.is_trained_on.sum()) for split in evaluation.values())
    return {name: split for name, split in remaining.items() if len(split.clusters)}, removed_count


def _remove_unknown_classes(
    evaluation: Mapping[str, IdentifiedExamples], class_names: Sequence[str]
) -> tuple[dict[str, DecodedExamples], int]:
    """Returns the splits without the examples of classes that training lacks, and the number of those."""
    known = {
        name: split_loading.remove_unknown_classes(split.examples, class_names, name)
        for name, split in evaluation.items()
    }
    return known, sum(len(evaluation[name].clusters) - len(examples.ids) for name, examples in known.items())


def _sample_labels(
    labels: np.ndarray, is_eligible: np.ndarray, class_names: Sequence[str], labels_per_class: int, seed: int | None
) -> np.ndarray:
    """Returns `labels` with all but `labels_per_class` eligible examples of each class set to `UNLABELED`."""
    class_sizes = splits.count_per_class(labels[is_eligible])
    small_classes = [
        f"{class_names[label]} ({size})" for label, size in enumerate(class_sizes) if 0 < size < labels_per_class
    ]
    if small_classes:
        _log.warning(
            "These classes have fewer than %d training labels: %s.", labels_per_class, ", ".join(small_classes)
        )
    is_sampled = splits.sample_per_class(labels, int(labels_per_class), seed, is_eligible)
    return np.where(is_sampled, labels, UNLABELED).astype(np.int32)


def _select_labeled_examples(
    labels: np.ndarray, is_eligible: np.ndarray, class_names: Sequence[str], imbalance: splits.Imbalance | None
) -> np.ndarray:
    """Returns the mask of the labelled examples to train on."""
    is_labeled = (labels != UNLABELED) & is_eligible
    classes = np.unique(labels[is_labeled])
    if len(classes) == 1:
        raise UserError(f"Only {class_names[classes[0]]!r} has training labels. Label a second class.")
    if imbalance is None or not len(classes):
        return is_labeled
    class_sizes = imbalance.compute_class_sizes(splits.count_per_class(labels).max(), len(class_names))
    return splits.sample_per_class(labels, class_sizes, seed=0, is_eligible=is_eligible)
