"""Estimates of the time that embedding takes on two CPU cores.

They count operations and measure nothing, so that the same command always chooses the same settings.
"""

import math
from typing import Any

import keras
import numpy as np

from tfssl.backbones import graph_utils, pretrained_models
from tfssl.backbones.model_specs import ImageSpec, TextSpec
from tfssl.backbones.pretrained_models import IMAGE_SIZE, MIN_IMAGE_SIZE, PretrainedModel
from tfssl.backbones.tokenizers import WordPieces

FLOPS_PER_SECOND = 120e9
_BYTES_PER_TOKEN = 4.5
_SPECIAL_TOKEN_COUNT = 2
_FLOPS_PER_PIXEL = {"resnet18": 72e3, "resnet34": 146e3}
_DEFAULT_FLOPS_PER_PIXEL = 163e3  # That of ResNet-50.
_IMAGE_SIZE_STEP = 28


def estimate_token_counts(texts: Any, max_length: int) -> np.ndarray:
    """Returns the approximate number of WordPiece tokens that an encoder reads of each text."""
    byte_counts = np.array([len(text[: 8 * max_length].encode()) for text in texts])
    return np.minimum(np.ceil(byte_counts / _BYTES_PER_TOKEN) + _SPECIAL_TOKEN_COUNT, max_length).astype(int)


def count_pretrained_flops(model: PretrainedModel, inputs: Any) -> float:
    """Returns the floating-point operations with which `model` embeds `inputs`."""
    if isinstance(model.spec, TextSpec):
        return model.spec.transformer.count_flops(estimate_token_counts(inputs, model.spec.length))
    return len(inputs) * _count_image_flops(model.spec, model.resolution)


def count_backbone_flops(backbone: keras.Model, inputs: Any) -> float:
    """Returns the floating-point operations of the convolutions and dense layers of `backbone` on `inputs`."""
    row_count = len(inputs)  # Of the two-dimensional activations, which in a transformer have one row per token.
    flops = 0.0
    for layer in graph_utils.iter_leaf_layers(backbone):
        if isinstance(layer, WordPieces):
            row_count = estimate_token_counts(inputs, layer.length).sum()
        elif hasattr(layer, "kernel") and isinstance(layer.output, keras.KerasTensor):
            position_count = math.prod(size or 1 for size in layer.output.shape[1:-1])
            flops += 2.0 * math.prod(layer.kernel.shape) * position_count * row_count
            if layer.name == "patch_embedding":
                row_count *= position_count
    return flops


def estimate_image_seconds(name: str, image_size: int, image_count: int) -> float:
    """Estimates the time to embed images before they are decoded.

    Args:
        name: The name of a pretrained image encoder.
        image_size: The side of the images in pixels.
        image_count: The number of images.

    Returns:
        Seconds on two CPU cores, without decoding the images or loading the encoder.

    Raises:
        UserError: If the encoder is not supported, or its config files cannot be downloaded.
    """
    model = pretrained_models.resolve_pretrained(name, (image_size, image_size, 3))
    return image_count * _count_image_flops(model.spec, model.resolution) / FLOPS_PER_SECOND


def choose_image_size(name: str, image_count: int, seconds: float) -> int:
    """Chooses the resolution at which an encoder embeds all the images within a time budget.

    Args:
        name: The name of a pretrained image encoder.
        image_count: The number of images.
        seconds: The budget on two CPU cores. `math.inf` gives the encoder's own resolution.

    Returns:
        The largest side that fits the budget, from 112 pixels up to the encoder's own resolution in steps of about
        28 pixels. It is a multiple of a transformer's patch size. If none fits, the smallest.

    Raises:
        UserError: If the encoder is not supported, or its config files cannot be downloaded.
    """
    spec = pretrained_models.resolve_pretrained(name, (IMAGE_SIZE, IMAGE_SIZE, 3)).spec
    native_size = IMAGE_SIZE
    patch_size = 1
    if isinstance(spec, ImageSpec):
        native_size = max(spec.image_size, MIN_IMAGE_SIZE)
        patch_size = spec.patch_size
    sizes = [*range(MIN_IMAGE_SIZE, native_size, _IMAGE_SIZE_STEP), native_size]
    sizes = [math.ceil(size / patch_size) * patch_size for size in sizes]
    max_flops = seconds * FLOPS_PER_SECOND
    affordable_sizes = [size for size in sizes if image_count * _count_image_flops(spec, (size, size)) <= max_flops]
    return max(affordable_sizes, default=sizes[0])


def _count_image_flops(spec: ImageSpec | TextSpec | None, resolution: tuple[int, int]) -> float:
    pixel_count = math.prod(resolution)
    if not isinstance(spec, ImageSpec):
        return pixel_count * _DEFAULT_FLOPS_PER_PIXEL
    if spec.transformer:
        return spec.transformer.count_flops(1 + pixel_count // spec.patch_size**2)
    return pixel_count * _FLOPS_PER_PIXEL.get(spec.architecture, _DEFAULT_FLOPS_PER_PIXEL)
