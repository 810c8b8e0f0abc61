"""Reads and decodes the sources of every split at one shape."""

import dataclasses
import functools
import itertools
import logging
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfssl.data import image_decoding, image_inspection, lazy_images, texts
from tfssl.data.decoding import DecodedExamples
from tfssl.data.examples import Shape
from tfssl.data.image_preprocessing import ImagePreprocessing
from tfssl.data.readers import dispatch
from tfssl.data.source import RawExamples, Source, TableOptions, format_names, sort_naturally
from tfssl.errors import UserError
from tfssl.settings import translate_validation_errors

TRAINING_SPLITS = ("train", "unlabeled")
EVALUATION_SPLITS = ("val", "test")
_log = logging.getLogger(__name__)


class RawSplits(NamedTuple):
    """The examples of every split before decoding.

    Attributes:
        splits: `train`, and any of `unlabeled`, `val` and `test`. Each has one entry for each of its sources.
        class_names: The classes of the training data.
        paraphrases: The paraphrases that the sources contain, by text.
    """

    splits: dict[str, list[RawExamples]]
    class_names: list[str]
    paraphrases: dict[str, list[str]]


def override_table_options(table: TableOptions | None, **options: str | None) -> TableOptions:
    """Returns `table` or the default options, with those of `options` that are not `None`."""
    overrides = {name: value for name, value in options.items() if value is not None}
    with translate_validation_errors():
        return TableOptions(**(table or TableOptions()).model_dump() | overrides)


def read_splits(
    data: Any, unlabeled: Any, val: Any, test: Any, table: TableOptions | None = None, more_labels: Sequence[Any] = ()
) -> RawSplits:
    """Reads the sources that `load_data` accepts, without decoding an image.

    Raises:
        UserError: If there is no training example, or `val` or `test` has no labels.
    """
    if data is None and unlabeled is None:
        raise UserError("There is no data. Set `data`, `unlabeled` or both.")
    pools = []
    paraphrases = {}
    if unlabeled is not None:
        pool_source = dispatch.read_unlabeled_source(unlabeled, table=table)
        pools.append(_remove_labels(pool_source.select_split("unlabeled")))
        paraphrases = pool_source.paraphrases
    if data is None:
        source = Source({"train": pools.pop()}, [])
    else:
        source = dispatch.read_source(data, (unlabeled, val, test), table=table)
    if "train" not in source.splits or not len(source.splits["train"].labels):
        raise UserError("`data` has no training examples. Add a train split (x_train in an .npz).")
    if "unlabeled" in source.splits:
        pools.insert(0, _remove_labels(source.splits["unlabeled"]))

    splits = {"train": [source.splits["train"]]}
    if pools:
        splits["unlabeled"] = pools
    if source.class_names or more_labels:
        splits |= _read_evaluation_splits(source, {"val": val, "test": test}, table)
    raw = RawSplits(splits, source.class_names, paraphrases | source.paraphrases)
    for labels in [more_labels] if isinstance(more_labels, str | os.PathLike) else more_labels:
        raw = _add_labels(raw, dispatch.read_source(labels, (data, unlabeled), table=table))
    return raw


def choose_preprocessing(
    raw: RawSplits, requested: ImagePreprocessing | None, *, cached: bool = True
) -> ImagePreprocessing:
    """Returns `requested` or the default, completed with the settings that depend on the images of all splits."""
    item_lists = [examples.items for sources in raw.splits.values() for examples in sources]
    return image_inspection.choose_preprocessing(item_lists, requested, cached)


def decode_splits(
    raw: RawSplits,
    image_size: int | Shape | None,
    default_size: int,
    preprocessing: ImagePreprocessing,
    *,
    cached: bool = True,
    deduplicate: bool = True,
) -> dict[str, DecodedExamples]:
    """Decodes every split at the shape that `image_size` and the training split determine.

    Args:
        raw: The result of `read_splits`.
        image_size: The side of a square, the complete shape, or `None` to choose one.
        default_size: The side for image files that are large or differ in size, if `image_size` is `None`.
        preprocessing: How images are decoded and resized.
        cached: If false, the disk cache is neither read nor written.
        deduplicate: Whether to remove from `unlabeled` the examples that another source also contains.

    Returns:
        The examples of each split in `raw.splits`.
    """
    train = _decode_training_split(raw.splits["train"][0], image_size, default_size, preprocessing, cached)
    decode = functools.partial(
        DecodedExamples.from_raw, shape=train.inputs.shape[1:], cached=cached, preprocessing=preprocessing
    )
    train = _merge_sources(train, [decode(examples) for examples in raw.splits["train"][1:]])
    splits = {"train": train}
    if "unlabeled" in raw.splits:
        pools = [decode(examples) for examples in raw.splits["unlabeled"]]
        splits["unlabeled"] = DecodedExamples.concatenate(
            _deduplicate_pools(raw, train, pools) if deduplicate else pools
        )
    for name in EVALUATION_SPLITS:
        if name in raw.splits:
            first, *additions = map(decode, raw.splits[name])
            splits[name] = _merge_sources(first, additions)
    return splits


def remove_unknown_classes(examples: DecodedExamples, class_names: Sequence[str], parameter: str) -> DecodedExamples:
    """Removes the examples whose label is not among `class_names`, with a warning.

    Args:
        examples: Validation or test examples.
        class_names: The classes of the training data.
        parameter: The name of the argument that the examples came from, for messages.

    Returns:
        The other examples, including unlabelled ones.

    Raises:
        UserError: If every labelled example has an unknown class.
    """
    known_labels = {None, *class_names}
    is_known = np.array([label in known_labels for label in examples.labels], bool)
    if is_known.all():
        return examples
    unknown_names = format_names(sort_naturally(examples.labels[~is_known]))
    if not np.any(is_known & examples.is_labeled):
        raise UserError(
            f"No class of `{parameter}` ({unknown_names}) is among the training classes ({format_names(class_names)}). "
            'Use the same class names in every split, or evaluate outliers with the protocol "ood".'
        )
    _log.warning(
        "Left out %d of the %d examples of `%s`, because the training data lacks their classes (%s). "
        'The protocol "ood" measures how well a model detects such outliers.',
        np.sum(~is_known),
        examples.is_labeled.sum(),
        parameter,
        unknown_names,
    )
    return examples.take(is_known)


def _add_labels(raw: RawSplits, source: Source) -> RawSplits:
    """Appends the splits of `source` that have labels to those of `raw`, and its new classes to the class names."""
    splits = dict(raw.splits)
    for name, examples in source.splits.items():
        if name != "unlabeled" and any(label is not None for label in examples.labels):
            splits[name] = [*splits.get(name, ()), examples]
    class_names = raw.class_names
    if not set(source.class_names) <= set(class_names):
        class_names = sort_naturally([*class_names, *source.class_names])
    return RawSplits(splits, class_names, raw.paraphrases | source.paraphrases)


def _merge_sources(merged: DecodedExamples, additions: Sequence[DecodedExamples]) -> DecodedExamples:
    """Appends the labelled examples of each addition. One replaces the same earlier example, and inherits its group."""
    for addition in additions:
        labeled = addition.take(addition.is_labeled)
        is_replaced = merged.usable & np.isin(merged.digests, labeled.digests[labeled.usable])
        earlier_groups = dict(zip(merged.digests[is_replaced], merged.groups[is_replaced], strict=True))
        groups = [
            group or earlier_groups.get(digest, "")
            for group, digest in zip(labeled.groups, labeled.digests, strict=True)
        ]
        merged = DecodedExamples.concatenate(
            [merged.take(~is_replaced), labeled._replace(groups=np.array(groups, object))]
        )
    return merged


def _deduplicate_pools(raw: RawSplits, train: DecodedExamples, pools: list[DecodedExamples]) -> list[DecodedExamples]:
    """Removes from each pool the files that an earlier source names, and the texts and arrays that `train` contains."""
    seen_paths = set(_list_paths(raw.splits["train"][0]))
    for name in ("train", *EVALUATION_SPLITS):
        for examples in raw.splits.get(name, ()):
            seen_paths.update(
                itertools.compress(_list_paths(examples), (label is not None for label in examples.labels))
            )
    deduplicated = []
    for examples, pool in zip(raw.splits["unlabeled"], pools, strict=True):
        paths = _list_paths(examples)
        if paths:
            deduplicated.append(pool.take(np.array([path not in seen_paths for path in paths], bool)))
            seen_paths.update(paths)
        else:
            training_fingerprints = lazy_images.compute_fingerprints(train.inputs)
            deduplicated.append(
                pool.take(~np.isin(lazy_images.compute_fingerprints(pool.inputs), training_fingerprints))
            )
    return deduplicated


def _list_paths(examples: RawExamples) -> list[str]:
    """Returns each file's path with the links among its directories resolved, or nothing if the items are not files."""
    if not image_decoding.are_paths(examples.items):
        return []
    resolve_directory = functools.cache(os.path.realpath)
    split_paths = (os.path.split(str(item)) for item in examples.items)
    return [resolve_directory(directory) + os.sep + name for directory, name in split_paths]


def _read_evaluation_splits(
    training_source: Source, sources: dict[str, Any], table: TableOptions | None
) -> dict[str, list[RawExamples]]:
    """Reads each split from its own source, or else from the split of that name in the training source."""
    splits = {}
    for name, source in sources.items():
        if source is None:
            examples = training_source.splits.get(name)
        else:
            examples = dispatch.read_source(source, table=table, strict=False).select_split(name)
        if examples and any(label is not None for label in examples.labels):
            splits[name] = [examples]
        elif source is not None:
            raise UserError(f"`{name}` has no labels. Use one directory for each class, or a label column.")
    return splits


def _decode_training_split(
    examples: RawExamples,
    image_size: int | Shape | None,
    default_size: int,
    preprocessing: ImagePreprocessing,
    cached: bool,
) -> DecodedExamples:
    decode = functools.partial(DecodedExamples.from_raw, examples, cached=cached, preprocessing=preprocessing)
    if isinstance(image_size, tuple):
        return decode(image_size)
    if texts.are_texts(examples.items):
        return decode(())
    shape = image_inspection.choose_shape(examples.items, image_size, default_size, cached)
    decoded = decode(shape)
    if decoded.usable.all() or not decoded.usable.any():
        return decoded
    # The header of a corrupt file must not determine the shape.
    usable_items = list(itertools.compress(examples.items, decoded.usable))
    usable_shape = image_inspection.choose_shape(usable_items, image_size, default_size, cached)
    return decoded if usable_shape == shape else decode(usable_shape)


def _remove_labels(examples: RawExamples) -> RawExamples:
    return dataclasses.replace(examples, labels=[None] * len(examples.labels))
