"""Backbones: functional Keras models that map pixels in 0..255, or strings, to one feature vector per example."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import pydantic

from tfssl.backbones.adapter import adapt, feature_maps
from tfssl.backbones.bow_encoder import bag_of_words
from tfssl.backbones.convnets import alexnet, caffenet, conv4, nin, small_convnet, vgg16
from tfssl.backbones.pretrained_models import is_pretrained_name, pretrained
from tfssl.backbones.probe_heads import Top
from tfssl.backbones.resnets import resnet18, resnet32, resnet50, wide_resnet
from tfssl.errors import UserError, get_registered

__all__ = [
    "Top", "adapt", "alexnet", "bag_of_words", "caffenet", "conv4", "feature_maps", "nin", "pretrained", "resnet18",
    "resnet32", "resnet50", "small_convnet", "vgg16", "wide_resnet",
]  # fmt: skip

BACKBONES: dict[str, Callable[..., keras.Model]] = {
    builder.__name__: pydantic.validate_call(builder)
    for builder in (
        small_convnet,
        wide_resnet,
        conv4,
        nin,
        alexnet,
        caffenet,
        vgg16,
        resnet18,
        resnet32,
        resnet50,
        bag_of_words,
    )
}


def build(name: str, inputs: np.ndarray, options: Mapping[str, Any]) -> keras.Model:
    """Builds a backbone by name.

    Args:
        name: A key of `BACKBONES`, a name that `pretrained` accepts, or `wrn-DEPTH-WIDTH` for a `wide_resnet`.
        inputs: The training inputs: images of shape `[n, height, width, channels]`, or texts of shape `[n]`.
        options: Keyword arguments of the builder.

    Returns:
        A model from a batch of inputs to features of shape `[batch_size, feature_count]`.

    Raises:
        UserError: If `name` is unknown, or the backbone does not accept this kind of input.
    """
    input_shape = inputs.shape[1:]
    if name not in BACKBONES and is_pretrained_name(name):
        return pydantic.validate_call(pretrained)(name, input_shape, **options)
    match = re.fullmatch(r"wrn[-_](\d+)[-_](\d+)", name.lower())
    if match:
        name = "wide_resnet"
        options = {"depth": match[1], "width": match[2], **options}
    builder = get_registered("backbone", name, BACKBONES)
    if name == bag_of_words.__name__:
        if input_shape:
            raise UserError(f"{name} is a backbone for texts, but the data is images. Set `backbone` to small_convnet.")
        return builder(inputs, **options)
    if not input_shape:
        raise UserError(f"{name} is a backbone for images, but the data is texts. Set `backbone` to bag_of_words.")
    return builder(input_shape, **options)
