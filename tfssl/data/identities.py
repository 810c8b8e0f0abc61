"""Recognises the examples that a backbone was trained on, so that a new run is not tested on them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tfssl.data import duplicates, lazy_images
from tfssl.data.examples import Data, Inputs, Shape
from tfssl.data.image_preprocessing import ImagePreprocessing


@dataclass(frozen=True, eq=False)
class TrainedExamples:
    """The identities of the labelled examples that a model was trained on.

    Attributes:
        fingerprints: int64 hashes of shape `[example_count]`: of the decoded images, or of the texts with or without
            normalisation.
        input_shape: The shape at which the images were decoded, or `()` for texts.
        preprocessing: How the images were decoded.
        thumbnails: The uint8 thumbnails of the first `len(thumbnails)` images, by which their near-duplicates are
            recognised, or `None`.
    """

    fingerprints: np.ndarray
    input_shape: Shape
    preprocessing: ImagePreprocessing
    thumbnails: np.ndarray | None = None

    @classmethod
    def from_data(cls, data: Data, inherited: TrainedExamples | None = None) -> Self:
        """Returns the identities of `data.labeled`, together with those that the backbone was trained on."""
        inputs = data.labeled.inputs
        fingerprints = (
            duplicates.compute_text_keys(inputs) if data.is_text else lazy_images.compute_fingerprints(inputs)
        )
        thumbnails = None if data.is_text else lazy_images.compute_thumbnails(inputs)
        if inherited is not None:
            is_new = ~np.isin(inherited.fingerprints, fingerprints)
            fingerprints = np.concatenate([fingerprints, inherited.fingerprints[is_new]])
            if thumbnails is not None and inherited.thumbnails is not None:
                thumbnails = np.concatenate([thumbnails, inherited.thumbnails[is_new[: len(inherited.thumbnails)]]])
        return cls(fingerprints, data.input_shape, data.preprocessing, thumbnails)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        """Restores the result of `to_arrays`, from a mapping such as an open `.npz` file."""
        return cls(
            arrays["trained_fingerprints"],
            tuple(arrays["trained_input_shape"].tolist()),
            ImagePreprocessing.model_validate_json(str(arrays["trained_preprocessing"])),
            arrays.get("trained_thumbnails"),
        )

    def to_arrays(self) -> dict[str, Any]:
        """Returns keyword arguments for `np.savez`. Their names start with `trained_`."""
        arrays = {
            "trained_fingerprints": self.fingerprints,
            "trained_input_shape": np.array(self.input_shape, np.int64),
            "trained_preprocessing": np.array(self.preprocessing.model_dump_json()),
        }
        if self.thumbnails is not None:
            arrays["trained_thumbnails"] = self.thumbnails
        return arrays

    def match_inputs(self, inputs: Inputs) -> np.ndarray:
        """Returns the mask of the `inputs` that are among these examples, or are near-duplicates of one.

        Args:
            inputs: Texts, or images that were decoded with `input_shape` and `preprocessing`.
        """
        fingerprints = lazy_images.compute_fingerprints(inputs)
        is_match = np.isin(fingerprints, self.fingerprints)
        if not self.input_shape:
            return is_match | np.isin(duplicates.compute_text_keys(inputs), self.fingerprints)
        if self.thumbnails is None:
            return is_match
        clusters = duplicates.cluster_thumbnails(
            np.concatenate([lazy_images.compute_thumbnails(inputs), self.thumbnails]),
            np.concatenate([fingerprints, self.fingerprints[: len(self.thumbnails)]]),
        )
        return is_match | np.isin(clusters[: len(inputs)], clusters[len(inputs) :])
