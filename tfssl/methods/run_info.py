"""The facts from which default settings are derived. They hold no examples and do no I/O."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from tfssl.data import Data
from tfssl.data.examples import Shape
from tfssl.data.image_preprocessing import ImagePreprocessing
from tfssl.training import devices, distribute

_TEXT_SAMPLE_SIZE = 500
_MIN_ENGLISH_STOP_WORD_FRACTION = 0.3


@dataclass(frozen=True)
class TextStatistics:
    """Statistics of a sample of the training texts."""

    word_counts: np.ndarray
    is_english: bool

    @classmethod
    def from_texts(cls, texts: np.ndarray) -> Self:
        """Computes the statistics of an evenly spaced sample of `texts`."""
        sample = [text.lower().split() for text in texts[:: len(texts) // _TEXT_SAMPLE_SIZE + 1]]
        stop_word_fraction = np.mean([word in ENGLISH_STOP_WORDS for words in sample for word in words])
        word_counts = np.array([len(words) for words in sample])
        return cls(word_counts, bool(stop_word_fraction > _MIN_ENGLISH_STOP_WORD_FRACTION))


@dataclass(frozen=True)
class DatasetInfo:
    """A summary of a `Data`.

    Attributes:
        input_shape: `(height, width, channels)`, or `()` for texts.
        class_names: The name of each class index.
        labels: The class indices of the labelled training examples.
        counts: The number of `labeled`, `unlabeled`, `val` and `test` examples.
        pixel_statistics: The mean and standard deviation of each channel, or `None` for texts.
        text_statistics: `None` for images.
        has_paraphrases: Whether some texts have paraphrases.
        preprocessing: How the images were decoded.
        is_flip_safe: Whether a mirror image keeps its label.
    """

    input_shape: Shape
    class_names: list[str]
    labels: np.ndarray
    counts: dict[str, int]
    pixel_statistics: tuple[list[float], list[float]] | None = None
    text_statistics: TextStatistics | None = None
    has_paraphrases: bool = False
    preprocessing: ImagePreprocessing | None = None
    is_flip_safe: bool = True

    @classmethod
    def from_data(cls, data: Data) -> Self:
        """Summarises `data`."""
        return cls(
            input_shape=data.input_shape,
            class_names=data.class_names,
            labels=data.labeled.labels,
            counts=data.counts,
            pixel_statistics=None if data.is_text else data.compute_pixel_statistics(),
            text_statistics=TextStatistics.from_texts(data.training_inputs()) if data.is_text else None,
            has_paraphrases=bool(data.paraphrases),
            preprocessing=data.preprocessing,
            is_flip_safe=data.is_flip_safe,
        )

    @property
    def is_text(self) -> bool:
        return not self.input_shape


@dataclass(frozen=True)
class BackboneInfo:
    """The state of the backbone before training.

    Attributes:
        initialization: `random` weights, `trained` by an earlier run or by the user, or a `pretrained` encoder.
        has_classifier: Whether it comes with a classification head for the data's classes.
        seconds_per_example: The estimated time of a pretrained encoder's forward pass on two CPU cores.
    """

    initialization: Literal["random", "trained", "pretrained"] = "random"
    has_classifier: bool = False
    seconds_per_example: float = 0


@dataclass(frozen=True)
class DeviceInfo:
    """The devices that a run trains on."""

    has_gpu: bool = False
    replica_count: int = 1
    default_precision: devices.Precision = "float32"

    @classmethod
    def from_runtime(cls) -> Self:
        """Describes the devices that are visible to TensorFlow."""
        replica_count = distribute.get_strategy().num_replicas_in_sync
        return cls(devices.has_gpu(), replica_count, devices.get_default_precision())
