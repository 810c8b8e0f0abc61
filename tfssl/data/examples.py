"""The values that `load_data` returns."""

import functools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tfssl.data import flip_detection, lazy_images
from tfssl.data.image_preprocessing import DEFAULT_PREPROCESSING, ImagePreprocessing

UNLABELED = -1
type Inputs = Any  # A NumPy array, or a `LazyImageArray` for a large set of images.
type Shape = tuple[int, ...]  # The height, width and channels of an image. It is empty for a text.

_STATISTICS_SAMPLE_SIZE = 500
_STATISTICS_IMAGE_SIZE = 64


class Examples(NamedTuple):
    """Labelled examples. Keras accepts this tuple as `(x, y)`.

    Attributes:
        inputs: uint8 images of shape `[example_count, height, width, channels]`, or texts of shape `[example_count]`.
        labels: Class indices of shape `[example_count]`.
    """

    inputs: Inputs
    labels: np.ndarray

    def take(self, indices: np.ndarray | slice) -> Examples:
        """Returns the examples that an index array, a boolean mask or a slice selects."""
        return Examples(self.inputs[indices], self.labels[indices])


@dataclass(frozen=True)
class Data:
    """A data set, divided into the splits that training needs.

    Attributes:
        labeled: The labelled training examples.
        unlabeled: The unlabelled training inputs. It is empty if there are none.
        val: The validation examples, or `None`.
        test: The test examples, or `None`.
        class_names: The name of each class index.
        test_is_held_out: Whether `test` was held out from the training labels because no test set was given.
        paraphrases: The paraphrases of each text.
        left_out: The number of examples that are in no split, by cause: `unusable` (an unreadable file or an empty
            text), `leaked` (a training example that duplicates a validation or test example, or is in its group),
            `unknown_class` (a validation or test example of a class that the training data lacks) and `trained_on` (a
            validation or test example that the backbone was trained on).
        preprocessing: How the images were decoded and resized.
        test_ids: The file name or id of each test example, of shape `[test_count]`, or `None`.
        labeled_ids: The same for `labeled`.
        labeled_groups: Integers of shape `[labeled_count]` that are equal for the labelled examples that
            cross-validation must keep in one fold: those of one group, and near-duplicates. It may be `None`.
    """

    labeled: Examples
    unlabeled: Inputs
    val: Examples | None
    test: Examples | None
    class_names: list[str]
    test_is_held_out: bool = False
    paraphrases: Mapping[str, Sequence[str]] = field(default_factory=dict, repr=False)
    left_out: Mapping[str, int] = field(default_factory=dict)
    preprocessing: ImagePreprocessing = DEFAULT_PREPROCESSING
    test_ids: np.ndarray | None = field(default=None, repr=False)
    labeled_ids: np.ndarray | None = field(default=None, repr=False)
    labeled_groups: np.ndarray | None = field(default=None, repr=False)
    derived: dict[Hashable, np.ndarray] = field(default_factory=dict, repr=False, init=False)  # Cached features.

    @property
    def input_shape(self) -> Shape:
        """The shape of one input: `(height, width, channels)`, or `()` for a text."""
        return self.unlabeled.shape[1:]

    @property
    def is_text(self) -> bool:
        """Whether the inputs are texts."""
        return not self.input_shape

    @property
    def counts(self) -> dict[str, int]:
        """The number of examples in `labeled`, `unlabeled`, `val` and `test`."""
        return {
            "labeled": len(self.labeled.labels),
            "unlabeled": len(self.unlabeled),
            "val": len(self.val.labels) if self.val else 0,
            "test": len(self.test.labels) if self.test else 0,
        }

    @property
    def class_counts(self) -> np.ndarray:
        """The number of labelled training examples of each class, or 1 for a class that has none."""
        return np.bincount(self.labeled.labels, minlength=len(self.class_names)).clip(min=1)

    @functools.cached_property
    def is_flip_safe(self) -> bool:
        """Whether a horizontal flip preserves the label, as far as the labelled training images show."""
        return self.is_text or flip_detection.is_flip_safe(*self.labeled)

    def select_classes(self, names: Sequence[str], *splits: str) -> Examples:
        """Selects the examples of some classes.

        Args:
            names: The class names to keep.
            *splits: Any of `"labeled"`, `"val"` and `"test"`. A split that is `None` is skipped.

        Returns:
            The examples in the order of `splits`, with their class indices unchanged.
        """
        class_indices = [index for index, name in enumerate(self.class_names) if name in names]
        existing_splits = filter(None, (getattr(self, split) for split in splits))
        selections = [examples.take(np.isin(examples.labels, class_indices)) for examples in existing_splits]
        inputs = lazy_images.concatenate_inputs([selection.inputs for selection in selections])
        return Examples(inputs, np.concatenate([selection.labels for selection in selections]))

    def training_inputs(self) -> Inputs:
        """Returns the labelled inputs followed by the unlabelled ones, which is the pool of the unsupervised losses."""
        return lazy_images.concatenate_inputs([self.labeled.inputs, self.unlabeled])

    def compute_pixel_statistics(self) -> tuple[list[float], list[float]]:
        """Returns the mean and the standard deviation of each channel, from a sample of the training images."""
        splits = (self.labeled.inputs, self.unlabeled)
        sample = np.concatenate([images[:: len(images) // _STATISTICS_SAMPLE_SIZE + 1] for images in splits])
        stride = math.ceil(sample.shape[1] / _STATISTICS_IMAGE_SIZE)
        sample = sample[:, ::stride, ::stride]
        mean = sample.mean((0, 1, 2))
        standard_deviation = sample.std((0, 1, 2)).clip(min=1)
        return mean.round(1).tolist(), standard_deviation.round(1).tolist()
