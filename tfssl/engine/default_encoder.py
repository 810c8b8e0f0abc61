"""Selects the pretrained encoder and its image size, for a user who has named no backbone."""

import importlib.util
import logging
import math
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from tfssl import backbones, embeddings
from tfssl.backbones.pretrained_models import IMAGE_SIZE, MIN_IMAGE_SIZE, is_pretrained_name
from tfssl.data import Data, Examples
from tfssl.data.decoding import ExamplesInfo
from tfssl.embeddings import Encoder
from tfssl.errors import UserError, format_install_hint
from tfssl.methods import encoder_selection
from tfssl.methods.run_info import TextStatistics
from tfssl.propagation import choose_encoder
from tfssl.settings import translate_validation_errors

_DEFAULT_EMBEDDING_SECONDS = 60  # The budget from which the image size follows, without `minutes`.
_EMBEDDING_FRACTION = 0.6  # Of `minutes`. The rest is for loading, fitting and exporting.
_MAX_SELECTION_LABELS = 1000
_log = logging.getLogger(__name__)


def has_hub() -> bool:
    """Returns whether the `hub` extra is installed."""
    return importlib.util.find_spec("keras_hub") is not None


def log_hub_hint() -> None:
    """Tells a user without the `hub` extra what it would add."""
    _log.info("A pretrained encoder is far more accurate on such data. To use one, %s.", format_install_hint("hub"))


def has_large_images(info: ExamplesInfo, image_size: int | None) -> bool:
    """Returns whether the images are large enough for a pretrained encoder to be the default."""
    if image_size:
        return image_size >= MIN_IMAGE_SIZE
    return info.native_shape is None or min(info.native_shape[:2]) >= MIN_IMAGE_SIZE


def find_image_encoder() -> str | None:
    """Returns the pinned name of the default image encoder, or `None` if it cannot be downloaded."""
    encoder = _download_encoder(encoder_selection.DINOV2, (IMAGE_SIZE, IMAGE_SIZE, 3))
    return encoder.name if encoder else None


def find_text_encoder() -> str | None:
    """Returns the pinned name of the text encoder that is trained by steps, or `None` if it cannot be downloaded."""
    encoder = _download_encoder(encoder_selection.MINILM, ())
    return encoder.name if encoder else None


def choose_image_size(name: str, split_sizes: list[int], minutes: float | None, has_gpu: bool) -> int:
    """Returns the largest image size at which the encoder `name` embeds all images within the budget.

    Without `minutes`, only the largest split counts. So `suggest`, `label` and `train` choose the same size for one
    pool however many labels it has, and share its embeddings.
    """
    if has_gpu:
        return embeddings.choose_image_size(name, sum(split_sizes), math.inf)
    if minutes:
        return embeddings.choose_image_size(name, sum(split_sizes), _EMBEDDING_FRACTION * 60 * minutes)
    return embeddings.choose_image_size(name, max(split_sizes), _DEFAULT_EMBEDDING_SECONDS)


def choose_text_encoder(
    texts: np.ndarray, labeled: Examples, groups: np.ndarray | None, minutes: float | None, progress: bool
) -> Encoder:
    """Returns the candidate whose embeddings of the labelled texts explain the labels best.

    Args:
        texts: All texts that the chosen encoder is to embed.
        labeled: The labelled texts. With fewer than two classes, the first candidate is chosen.
        groups: An id for each labelled text, which near-duplicates share.
        minutes: The budget. An encoder that exceeds it is a candidate only if all do and it is the fastest.
        progress: Whether to show progress bars.
    """
    names = encoder_selection.list_text_encoders(TextStatistics.from_texts(texts)) if has_hub() else []
    candidates = list(filter(None, (_create_text_candidate(name, texts) for name in names)))
    if not candidates:
        return create_encoder(encoder_selection.BAG_OF_WORDS, texts)
    if minutes:
        seconds = {encoder: encoder.estimate_seconds(texts) for encoder in candidates}
        max_seconds = max(_EMBEDDING_FRACTION * 60 * minutes, min(seconds.values()))
        candidates = [encoder for encoder in candidates if seconds[encoder] <= max_seconds]
    indices = np.sort(np.random.default_rng(0).permutation(len(labeled.labels))[:_MAX_SELECTION_LABELS])
    sample = labeled.take(indices)
    if len(candidates) == 1 or len(np.unique(sample.labels)) < 2:
        return candidates[0]
    sample_embeddings = {encoder.name: encoder.embed(sample.inputs, progress) for encoder in candidates}
    name = choose_encoder(sample_embeddings, sample.labels, None if groups is None else groups[indices])
    return next(encoder for encoder in candidates if encoder.name == name)


def choose_text_encoder_for_data(data: Data, minutes: float | None, progress: bool) -> Encoder:
    """Applies `choose_text_encoder` to the training splits of `data`."""
    return choose_text_encoder(data.training_inputs(), data.labeled, data.labeled_groups, minutes, progress)


def create_encoder(name: str, inputs: Any, options: Mapping[str, Any] | None = None) -> Encoder:
    """Returns the encoder of a pretrained model, or of a backbone that is built for `inputs`."""
    if is_pretrained_name(name):
        return Encoder.from_name(name, inputs.shape[1:], options)
    keras.utils.set_random_seed(0)
    with translate_validation_errors("backbone_options"):
        return Encoder.from_backbone(backbones.build(name, inputs, options or {}))


def _create_text_candidate(name: str, texts: np.ndarray) -> Encoder | None:
    return _download_encoder(name, ()) if is_pretrained_name(name) else create_encoder(name, texts)


def _download_encoder(name: str, input_shape: tuple[int, ...]) -> Encoder | None:
    try:
        encoder = Encoder.from_name(name, input_shape)
        encoder.download()
    except UserError as error:
        _log.warning("%s Continuing without that encoder.", error)
        return None
    return encoder
