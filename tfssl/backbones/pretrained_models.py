"""Pretrained encoders by name, each with its own normalization, tokenizer and pooling."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import keras
import numpy as np

from tfssl.backbones import external_models, graph_utils, layers, model_repository, model_specs, tokenizers
from tfssl.backbones.checkpoint_weights import CheckpointWeights
from tfssl.backbones.external_models import APPLICATIONS_PREFIX, KERAS_CV_PREFIX
from tfssl.backbones.layers import Tensor
from tfssl.backbones.model_repository import HUB_PREFIX, ModelRepository
from tfssl.backbones.model_specs import ImageSpec, TextSpec
from tfssl.backbones.text_transformer import apply_text_transformer
from tfssl.backbones.vision_transformer import apply_vision_transformer
from tfssl.errors import UserError

type Implementation = Literal["tfssl", "keras_hub"]

PREFIXES = (HUB_PREFIX, APPLICATIONS_PREFIX, KERAS_CV_PREFIX)
IMAGE_SIZE = model_specs.DEFAULT_IMAGE_SIZE
MIN_IMAGE_SIZE = 112  # A backbone enlarges smaller images to `IMAGE_SIZE`.
_MARKER_LAYER_NAME = "published_input"  # Identifies a pretrained backbone, also after saving and further training.


def pretrained(
    name: str,
    input_shape: Sequence[int],
    length: int | None = None,
    pooling: Literal["mean", "cls"] | None = None,
    prefix: str | None = None,
    implementation: Implementation = "tfssl",
) -> keras.Model:
    """Loads a pretrained encoder. Its BatchNorm layers are frozen, and its features have an L2 norm of 8.

    Args:
        name: `hf://OWNER/MODEL` with an optional `@REVISION`, a directory that `save_pretrained` wrote,
            `applications:NAME` or `keras_cv:PRESET`.
        input_shape: `(height, width, channels)` for images, or `()` for texts.
        length: The maximum number of tokens per text. By default, a sentence encoder reads the first tokens up to
            its own limit, and a plain BERT reads the last 128.
        pooling: `mean` averages the tokens. `cls` is the UDA paper's classifier input, with dropout and without
            normalization. The default is a sentence encoder's own pooling, and otherwise `mean`.
        prefix: A string that is prepended to each text. The default is the model's own, such as E5's `query: `.
        implementation: `keras_hub` builds a transformer with keras-hub, and ignores a sentence encoder's own length,
            pooling and prefix. It is slower, and is the network of runs in format 1.

    Returns:
        A model from pixels in 0..255, or from strings, to features of shape `[batch_size, feature_count]`.

    Raises:
        UserError: If the model cannot be downloaded, is not supported, or does not accept this kind of input.
    """
    return resolve_pretrained(name, input_shape, length, pooling, prefix, implementation).build_backbone()


@dataclass(frozen=True)
class PretrainedModel:
    """A validated pretrained encoder whose weights have not been loaded.

    Attributes:
        name: Its name, with the commit if it is on the Hub.
        input_shape: `(height, width, channels)`, or `()` for texts.
        repository: Its files, or `None` if it is from keras.applications or keras-cv.
        spec: What its config files state, or `None` if it has no `repository`.
        implementation: The library that builds a transformer.
    """

    name: str
    input_shape: tuple[int, ...]
    repository: ModelRepository | None = None
    spec: TextSpec | ImageSpec | None = None
    implementation: Implementation = "tfssl"

    @property
    def resolution(self) -> tuple[int, int]:
        """The height and width at which the network processes the images."""
        height, width = self.input_shape[:2]
        if min(height, width) < MIN_IMAGE_SIZE:
            height = width = IMAGE_SIZE
        if isinstance(self.spec, ImageSpec) and self._uses_own_transformer:
            patch_size = self.spec.patch_size
            return round(height / patch_size) * patch_size, round(width / patch_size) * patch_size
        return height, width

    @property
    def _uses_own_transformer(self) -> bool:
        return self.implementation == "tfssl" and self.spec is not None and self.spec.transformer is not None

    def build_backbone(self) -> keras.Model:
        """Downloads the weights if they are not cached, and builds the model that `pretrained` returns."""
        short_name = self.repository.short_name if self.repository else self.name.partition(":")[2]
        model_name = re.sub(r"\W", "_", short_name, flags=re.ASCII)
        if self.repository and isinstance(self.spec, TextSpec):
            texts = keras.Input((), dtype="string", name="texts")
            return keras.Model(texts, self._encode_texts(texts, self.repository, self.spec), name=model_name)
        images = keras.Input(self.input_shape, name="images")
        x = keras.layers.Concatenate()([images] * 3) if self.input_shape[-1] == 1 else images
        if self.resolution != self.input_shape[:2]:
            x = keras.layers.Resizing(*self.resolution)(x)
        x = self._encode_images(keras.layers.Rescaling(1, name=_MARKER_LAYER_NAME)(x))
        if len(x.shape) == 4:
            x = keras.layers.GlobalAveragePooling2D()(x)
        elif len(x.shape) == 3:
            x = x[:, 0]  # The class token.
        return freeze_batch_norm(keras.Model(images, layers.normalize_features(x), name=model_name))

    def _encode_texts(self, texts: Tensor, repository: ModelRepository, spec: TextSpec) -> Tensor:
        tokens = tokenizers.WordPieces(
            spec.vocabulary, spec.length, spec.lowercase, spec.prefix, spec.truncation, name=_MARKER_LAYER_NAME
        )(texts)
        if self._uses_own_transformer:
            return apply_text_transformer(tokens, CheckpointWeights(repository), spec)
        return external_models.apply_keras_hub_text_model(tokens, repository, spec)

    def _encode_images(self, images: Tensor) -> Tensor:
        if not (self.repository and isinstance(self.spec, ImageSpec)):
            if self.name.startswith(APPLICATIONS_PREFIX):
                return external_models.apply_application(images, self.name)
            return external_models.apply_keras_cv_model(images, self.name)
        mean = np.array(self.spec.mean)
        std = np.array(self.spec.std)
        images = keras.layers.Rescaling((1 / 255 / std).tolist(), (-mean / std).tolist())(images)
        if self.spec.transformer and self._uses_own_transformer:
            weights = CheckpointWeights(self.repository)
            return apply_vision_transformer(images, weights, self.spec.transformer, self.spec.patch_size)
        return external_models.apply_keras_hub_image_model(images, self.repository)


def resolve_pretrained(
    name: str,
    input_shape: Sequence[int],
    length: int | None = None,
    pooling: Literal["mean", "cls"] | None = None,
    prefix: str | None = None,
    implementation: Implementation = "tfssl",
) -> PretrainedModel:
    """Validates the arguments of `pretrained` and pins the revision. It downloads config files, but no weights."""
    input_shape = tuple(input_shape)
    if not is_pretrained_name(name):
        raise UserError(
            f"{name!r} is not a pretrained backbone. Its name must start with one of {', '.join(PREFIXES)}, or be a "
            "directory with a config.json."
        )
    if name.startswith((APPLICATIONS_PREFIX, KERAS_CV_PREFIX)):
        if not input_shape:
            raise UserError(f"{name} accepts images, but the data is texts. Use bag_of_words or a BERT from hf://.")
        if name.startswith(APPLICATIONS_PREFIX):
            external_models.get_application(name)
        else:
            external_models.get_keras_cv_class(name)
        return PretrainedModel(name, input_shape)
    repository = model_repository.open_repository(name)
    spec: TextSpec | ImageSpec
    if input_shape:
        spec = model_specs.read_image_spec(repository)
    else:
        spec = model_specs.read_text_spec(repository, length, pooling, prefix, implementation == "tfssl")
    return PretrainedModel(repository.name, input_shape, repository, spec, implementation)


def is_pretrained_name(name: str) -> bool:
    """Returns whether `pretrained` accepts this kind of name."""
    return name.startswith(PREFIXES) or (bool(name) and model_repository.is_model_directory(name))


def pin_name(name: str) -> str:
    """Returns an `hf://` name with its commit, and any other name unchanged."""
    return model_repository.open_repository(name).name if name.startswith(HUB_PREFIX) else name


def freeze_batch_norm(model: keras.Model) -> keras.Model:
    """Freezes the model's BatchNorm layers, whose pretrained statistics small batches would degrade, and returns it."""
    for layer in graph_utils.iter_leaf_layers(model):
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.trainable = False
    return model


def is_pretrained(model: keras.Model) -> bool:
    """Returns whether the model was built on a backbone from `pretrained`."""
    return any(layer.name == _MARKER_LAYER_NAME for layer in model.layers)
