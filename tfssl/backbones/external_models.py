"""Pretrained networks that keras-hub, keras.applications or keras-cv builds."""

import sys
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from tfssl.backbones import layers
from tfssl.backbones.layers import Tensor
from tfssl.backbones.model_repository import ModelRepository
from tfssl.backbones.model_specs import TextSpec
from tfssl.backbones.text_transformer import CLASSIFIER_DROPOUT
from tfssl.errors import UserError, get_registered, import_extra, wrap_download_errors

APPLICATIONS_PREFIX = "applications:"
KERAS_CV_PREFIX = "keras_cv:"


def apply_keras_hub_image_model(images: Tensor, repository: ModelRepository) -> Tensor:
    """Maps normalized images to the last feature map or the tokens of a keras-hub backbone."""
    return _inline_model(_load_keras_hub_backbone(repository, image_shape=images.shape[1:]), images)


def apply_keras_hub_text_model(tokens: dict[str, Tensor], repository: ModelRepository, spec: TextSpec) -> Tensor:
    """Maps the output of `WordPieces` to the pooled features of keras-hub's BERT or DistilBERT."""
    encoder = _load_keras_hub_backbone(repository)
    outputs = encoder({key: tokens[key] for key in encoder.input})
    has_pooler = isinstance(outputs, dict)
    sequence = outputs["sequence_output"] if has_pooler else outputs
    if spec.pooling == "pooler":
        return keras.layers.Dropout(CLASSIFIER_DROPOUT)(outputs["pooled_output"] if has_pooler else sequence[:, 0])
    return layers.normalize_features(keras.layers.GlobalAveragePooling1D()(sequence, mask=tokens["padding_mask"]))


def get_application(name: str) -> Callable[..., keras.Model]:
    """Returns the builder in `keras.applications` that `applications:NAME` denotes."""
    builders = {key: value for key, value in sorted(vars(keras.applications).items()) if key[0].isupper()}
    return get_registered("application", name.removeprefix(APPLICATIONS_PREFIX), builders)


def apply_application(images: Tensor, name: str) -> Tensor:
    """Maps pixels in 0..255 to the last feature map of a Keras application with ImageNet weights."""
    builder = get_application(name)
    with wrap_download_errors("the backbone", name):
        encoder = builder(include_top=False, input_shape=images.shape[1:])
    # The preprocessing of every family is an affine map of the colours, so black and the primaries determine it.
    colors = 255 * np.eye(4, 3, -1, "float32")
    preprocessed = np.asarray(sys.modules[builder.__module__].preprocess_input(colors[None, None]))[0, 0]
    preprocessing = keras.layers.Dense(3, trainable=False)
    x = preprocessing(images)
    preprocessing.set_weights([(preprocessed[1:] - preprocessed[0]) / 255, preprocessed[0]])
    return _inline_model(encoder, x)


def get_keras_cv_class(name: str) -> Any:
    """Returns the backbone class that has pretrained weights for `keras_cv:PRESET`."""
    preset = name.removeprefix(KERAS_CV_PREFIX)
    classes = import_extra("keras_cv", "cv").models.Backbone.__subclasses__()
    class_by_preset = {key: backbone_class for backbone_class in classes for key in backbone_class.presets_with_weights}
    if preset not in class_by_preset and any(preset in backbone_class.presets for backbone_class in classes):
        raise UserError(f"{name} has no pretrained weights. Choose one of: {', '.join(class_by_preset)}.")
    return get_registered("keras-cv preset", preset, class_by_preset)


def apply_keras_cv_model(images: Tensor, name: str) -> Tensor:
    """Maps pixels in 0..255 to the last feature map of a keras-cv preset."""
    backbone_class = get_keras_cv_class(name)
    with wrap_download_errors("the backbone", name):
        encoder = backbone_class.from_preset(name.removeprefix(KERAS_CV_PREFIX))
    if not encoder.include_rescaling:
        images = keras.layers.Rescaling(1 / 255)(images)
    return _inline_model(encoder, images)


def _load_keras_hub_backbone(repository: ModelRepository, **options: Any) -> keras.Model:
    keras_hub = import_extra("keras_hub", "hub")
    repository.fetch_weight_files()
    try:
        return keras_hub.models.Backbone.from_preset(str(repository.directory), **options)
    except Exception as error:  # The converters raise many types.
        reason = " ".join(str(error).split())[:400]
        raise UserError(f"keras-hub cannot convert {repository.name}: {reason}") from error


def _inline_model(encoder: keras.Model, images: Tensor) -> Tensor:
    """Applies the encoder's layers directly. The feature maps of a nested model could not be read."""
    return keras.Function(encoder.inputs[0], encoder.outputs[0]).call(images)
