"""Decodes the images or texts that a reader found, together with their labels and ids."""

import itertools
import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from tqdm import tqdm

from tfssl.data import image_decoding, image_inspection, lazy_images, texts
from tfssl.data.examples import UNLABELED, Examples, Shape
from tfssl.data.image_preprocessing import DEFAULT_PREPROCESSING, ImagePreprocessing
from tfssl.data.readers.dispatch import read_queries, read_source
from tfssl.data.source import RawExamples, TableOptions, format_names, sort_naturally
from tfssl.errors import UserError

_MAX_FAILURE_COUNT = 10
_MAX_FAILURE_FRACTION = 0.1
_STREAM_CHUNK_VALUES = 3_000_000
_MIN_STREAM_CHUNK_SIZE = 8
_TEXT_CHUNK_SIZE = 3000


@dataclass(frozen=True)
class ExamplesInfo:
    """What is known about a split before it is decoded.

    Attributes:
        kind: Whether the examples are images or texts.
        example_count: The number of examples, including those that may prove unreadable.
        labeled_count: The number of examples with a label.
        class_count: The number of distinct labels.
        native_shape: The shape that the images keep if no size is requested. `None` if they are resized.
        median_size: The median height and width of a sample of the images. `None` for texts.
    """

    kind: Literal["images", "texts"]
    example_count: int
    labeled_count: int
    class_count: int
    native_shape: Shape | None = None
    median_size: tuple[int, int] | None = None


class DecodedExamples(NamedTuple):
    """Examples in the order of their source. Every field has one entry for each example.

    Attributes:
        inputs: uint8 images, as a NumPy array or a `LazyImageArray`, or texts.
        labels: Class names, or `None` for an unlabelled example.
        ids: The identifiers that outputs show.
        groups: Group names, or an empty string for an example in no group.
        usable: False for an unreadable image and for an empty text.
        missing: True for a path at which no file exists.
        digests: An int64 hash of the source's content, which is independent of the shape and the preprocessing.
    """

    inputs: Any
    labels: np.ndarray
    ids: np.ndarray
    groups: np.ndarray
    usable: np.ndarray
    missing: np.ndarray
    digests: np.ndarray

    @classmethod
    def from_raw(
        cls,
        examples: RawExamples,
        shape: Shape,
        cached: bool = True,
        *,
        preprocessing: ImagePreprocessing = DEFAULT_PREPROCESSING,
    ) -> DecodedExamples:
        """Decodes a reader's examples.

        Args:
            examples: One split of a source.
            shape: The height, width and channel count for images, or `()` for texts.
            cached: If false, the disk cache is neither read nor written.
            preprocessing: The rules for decoding and resizing images.

        Raises:
            UserError: `shape` is for images and the examples are texts, or the reverse.
        """
        if len(examples.items) and texts.are_texts(examples.items) == bool(shape):
            actual_kind, expected_kind = ("texts", "images") if shape else ("images", "texts")
            raise UserError(
                f"This data contains {actual_kind}, where {expected_kind} are needed. Pass {expected_kind}."
            )
        if shape:
            inputs, usable, digests = image_decoding.decode_images(examples.items, shape, preprocessing, cached)
        else:
            inputs, usable = texts.decode_texts(examples.items, examples.ids)
            digests = lazy_images.compute_fingerprints(inputs)
        missing = np.zeros(len(usable), bool)
        if image_decoding.are_paths(examples.items):
            missing[~usable] = [not os.path.lexists(str(path)) for path in itertools.compress(examples.items, ~usable)]
        return cls(
            inputs=inputs,
            labels=np.fromiter(examples.labels, object),
            ids=np.fromiter(examples.ids, object),
            groups=np.fromiter(examples.groups or [""] * len(usable), object),
            usable=usable,
            missing=missing,
            digests=digests,
        )

    @classmethod
    def concatenate(cls, parts: Sequence[DecodedExamples]) -> DecodedExamples:
        if len(parts) == 1:
            return parts[0]
        return cls(*(lazy_images.concatenate_inputs(columns) for columns in zip(*parts, strict=True)))

    @property
    def is_labeled(self) -> np.ndarray:
        return np.array([label is not None for label in self.labels], bool)

    @property
    def class_names(self) -> list[str]:
        return sort_naturally(self.labels[self.is_labeled])

    def take(self, mask: np.ndarray) -> DecodedExamples:
        """Returns the examples for which the boolean `mask` is true."""
        return self if mask.all() else DecodedExamples(*(column[mask] for column in self))

    def check_decode_failures(self) -> DecodedExamples:
        """Returns `self`, or raises a `UserError` if so many images are unreadable that the rest would mislead."""
        if self.inputs.ndim > 1:
            validate_failure_count(self.ids[~self.usable], len(self.usable))
        return self

    def encode_labels(self, class_names: Sequence[str]) -> np.ndarray:
        """Returns each label's index in `class_names` as int32, and `UNLABELED` where there is no label."""
        class_indices = {None: UNLABELED} | {name: index for index, name in enumerate(class_names)}
        unknown_names = sorted(map(str, set(self.labels) - class_indices.keys()))
        if unknown_names:
            raise UserError(
                f"Class {unknown_names[0]!r} is not among the training classes ({format_names(class_names)}). "
                "Use the same class names in every split. To measure the detection of other classes, evaluate with "
                "`protocol=ood`."
            )
        return np.array([class_indices[label] for label in self.labels], np.int32)

    def get_labeled_examples(self, class_names: Sequence[str]) -> Examples:
        """Returns the examples that are usable and labelled, with indices into `class_names` as their labels."""
        labeled = self.take(self.usable & self.is_labeled)
        if not len(labeled.ids):
            raise UserError("The data has no labels. Use one directory for each class, or a table with a label column.")
        return Examples(lazy_images.materialize_if_small(labeled.inputs), labeled.encode_labels(class_names))


def validate_failure_count(failed_ids: Sequence[Any] | np.ndarray, image_count: int) -> None:
    """Raises a `UserError` if the number of unreadable images indicates a wrong path or an incomplete copy."""
    failure_count = len(failed_ids)
    max_failure_count = max(_MAX_FAILURE_COUNT, _MAX_FAILURE_FRACTION * image_count)
    if failure_count and (failure_count == image_count or failure_count > max_failure_count):
        raise UserError(
            f"{failure_count} of {image_count} images are missing or cannot be read, starting with {failed_ids[0]}. "
            "Repair or remove them; `tfssl check` lists them all."
        )


def inspect_examples(examples: RawExamples, cached: bool = True) -> ExamplesInfo:
    """Describes a split from its labels and image headers. With `cached`, the headers are kept for loading."""
    labels = [label for label in examples.labels if label is not None]
    counts = (len(examples.labels), len(labels), len(set(labels)))
    if texts.are_texts(examples.items):
        return ExamplesInfo("texts", *counts)
    native_shape = image_inspection.find_native_shape(examples.items, cached)
    return ExamplesInfo("images", *counts, native_shape, image_inspection.measure_median_size(examples.items))


def load_queries(
    data: Any,
    shape: Shape,
    *,
    labeled: bool = False,
    preprocessing: ImagePreprocessing = DEFAULT_PREPROCESSING,
    table: TableOptions | None = None,
) -> DecodedExamples:
    """Loads the examples to run a trained model on.

    Args:
        data: Any source that `load_data` accepts. Of a source with splits, the test split is preferred.
        shape: The model's input shape, which is `()` for texts.
        labeled: Whether to read the subdirectories of a directory as classes.
        preprocessing: The model's image preprocessing.
        table: How to read a table.

    Returns:
        All the examples, including the few that are not `usable`.

    Raises:
        UserError: The source is of the wrong kind, or many of its images are unreadable.
    """
    examples = read_queries(data, labeled, table=table)
    return DecodedExamples.from_raw(examples, shape, preprocessing=preprocessing).check_decode_failures()


def stream_examples(
    examples: RawExamples, shape: Shape, *, preprocessing: ImagePreprocessing = DEFAULT_PREPROCESSING
) -> Iterator[DecodedExamples]:
    """Yields the examples in chunks, without the disk cache. The next chunk is decoded while the caller works."""

    def decode_chunk(chunk: RawExamples) -> DecodedExamples:
        return DecodedExamples.from_raw(chunk, shape, cached=False, preprocessing=preprocessing)

    chunk_size = max(_MIN_STREAM_CHUNK_SIZE, _STREAM_CHUNK_VALUES // math.prod(shape)) if shape else _TEXT_CHUNK_SIZE
    progress_bar = tqdm(total=len(examples.labels), unit="example", delay=1, mininterval=1)
    with ThreadPoolExecutor(1) as pool, progress_bar:
        for decoded in pool.map(decode_chunk, _iter_chunks(examples, chunk_size), buffersize=1):
            yield decoded
            progress_bar.update(len(decoded.ids))


def load_support(
    data: Any,
    shape: Shape,
    *,
    preprocessing: ImagePreprocessing = DEFAULT_PREPROCESSING,
    table: TableOptions | None = None,
) -> tuple[Examples, list[str]]:
    """Returns the labelled examples of a source's training split, and their class names."""
    raw_examples = read_source(data, table=table).select_split()
    support = DecodedExamples.from_raw(raw_examples, shape, preprocessing=preprocessing).check_decode_failures()
    class_names = support.class_names
    examples = support.get_labeled_examples(class_names)
    for index, name in enumerate(class_names):
        if index not in examples.labels:
            raise UserError(f"No example of {name!r} in `support` could be read. Add one, or remove that class.")
    if len(class_names) < 2:
        raise UserError(f"All the examples in `support` are {class_names[0]!r}. Pass examples of two classes or more.")
    return examples, class_names


def load_texts(data: Any, *, table: TableOptions | None = None) -> np.ndarray:
    """Returns the non-empty texts of a source's training and unlabelled splits."""
    splits = read_source(data, table=table, strict=False).splits
    parts = [DecodedExamples.from_raw(split, ()) for name, split in splits.items() if name not in ("val", "test")]
    decoded = DecodedExamples.concatenate(parts)
    return decoded.inputs[decoded.usable]


def _iter_chunks(examples: RawExamples, chunk_size: int) -> Iterator[RawExamples]:
    # A stream of images cannot be sliced.
    item_batches: Iterator[Any] = itertools.batched(examples.items, chunk_size, strict=False)
    for start in range(0, len(examples.labels), chunk_size):
        window = slice(start, start + chunk_size)
        items: Any = examples.items[window] if isinstance(examples.items, np.ndarray) else next(item_batches)
        groups = examples.groups[window] if examples.groups else None
        yield RawExamples(items, examples.labels[window], examples.ids[window], groups)
