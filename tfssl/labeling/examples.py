"""The examples of a labelling session, and how the page and the output table refer to them."""

import dataclasses
import functools
import io
import os
from pathlib import Path

import numpy as np
from PIL import Image

from tfssl.data import image_io, lazy_images
from tfssl.data.image_preprocessing import DEFAULT_PREPROCESSING, ImagePreprocessing
from tfssl.errors import UserError

_MAX_DISPLAY_SIZE = 768


@dataclasses.dataclass(frozen=True)
class LabelingExamples:
    """The examples to label. All attributes but `preprocessing` have one entry for each example.

    Attributes:
        ids: The ids that outputs show.
        inputs: Texts, or uint8 images.
        paths: The files of the images, or `None` for texts and for images that were given as arrays.
        labels: The class names that the data already has, with `None` for an unlabelled example.
        groups: Group ids, with an empty string for an example that is in no group.
        embeddings: Embeddings of shape `[example_count, dimension]`.
        preprocessing: How image files are decoded.
    """

    ids: np.ndarray
    inputs: np.ndarray
    paths: list[Path] | None
    labels: np.ndarray
    groups: np.ndarray
    embeddings: np.ndarray
    preprocessing: ImagePreprocessing = DEFAULT_PREPROCESSING

    @property
    def are_texts(self) -> bool:
        """Whether the examples are texts, not images."""
        return self.inputs.ndim == 1

    def list_input_cells(self, output: Path) -> list[str]:
        """Returns the cell that identifies each example in the table at `output`: its text or a relative path.

        An image that has no file is named after its content, in a directory beside the table.
        """
        if self.are_texts:
            return [text.strip() for text in self.inputs]
        if self.paths is None:
            fingerprints = lazy_images.compute_fingerprints(self.inputs).astype(np.uint64)
            return [f"{output.stem}_images/{fingerprint:016x}.png" for fingerprint in fingerprints]

        @functools.cache
        def get_relative_directory(directory: Path) -> Path:
            return Path(os.path.relpath(directory.resolve(), output.parent.resolve()))

        return [(get_relative_directory(path.parent) / path.name).as_posix() for path in self.paths]

    def encode_image(self, index: int) -> bytes:
        """Returns an image as a PNG. A file is decoded again, since `inputs` has only the encoder's resolution.

        Raises:
            UserError: If the file can no longer be read.
        """
        pixels = np.asarray(self.inputs[index]) if self.paths is None else self._decode_for_display(self.paths[index])
        content = io.BytesIO()
        Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).save(content, "PNG", compress_level=1)
        return content.getvalue()

    def _decode_for_display(self, path: Path) -> np.ndarray:
        try:
            with image_io.open_image(path) as file:
                file.draft(None, (_MAX_DISPLAY_SIZE, _MAX_DISPLAY_SIZE))
                image = image_io.normalize_image(file, self.preprocessing)
                scale = min(1, _MAX_DISPLAY_SIZE / max(image.size))
                width, height = (max(1, round(side * scale)) for side in image.size)
                return image_io.resize_image(image, (height, width, 3))
        except image_io.DECODE_ERRORS as error:
            raise UserError(f"Cannot read {path}: {error}. Restore the file, or skip this example.") from None
