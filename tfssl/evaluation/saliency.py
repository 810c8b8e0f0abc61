"""Attention maps, class activation maps and filters of convolutional networks, as arrays."""

import keras
import numpy as np

from tfssl.backbones import adapter, batch_norm_folding
from tfssl.errors import UserError

_FILTER_CLIP_QUANTILE = 0.99


def list_convolutional_maps(backbone: keras.Model) -> list[str]:
    """Returns the names of the feature maps that follow a convolution, from shallow to deep.

    The result is empty for a text model, for a nested model, and for a transformer, whose only spatial tensors are its
    preprocessed input and its patch embedding.
    """
    output_ranks = [len(getattr(layer.output, "shape", ())) for layer in backbone.layers]
    if 3 in output_ranks:
        return []
    try:
        map_names = adapter.feature_maps(backbone)
    except UserError:
        return []
    convolutional_names = []
    follows_convolution = False
    for layer in backbone.layers:
        follows_convolution |= any(len(weight.shape) == 4 for weight in layer.weights)
        if follows_convolution and layer.name in map_names:
            convolutional_names.append(layer.name)
    return convolutional_names


def compute_attention_maps(backbone: keras.Model, images: np.ndarray) -> dict[str, np.ndarray]:
    """Computes the activation-based attention of the first, middle and last convolutional feature map.

    As in RotNet, the absolute activations are raised to the power 1, 2 and 4, and summed over the channels.

    Args:
        backbone: A backbone.
        images: Of shape `[image_count, height, width, channels]`.

    Returns:
        Maps in 0..1 of shape `[image_count, map_height, map_width]`, by name. It is empty if the backbone has no
        convolutional feature map.
    """
    names = list_convolutional_maps(backbone)
    if not names:
        return {}
    powers = {names[0]: 1, names[(len(names) - 1) // 2]: 2, names[-1]: 4}
    activations = adapter.build_feature_extractor(backbone, list(powers))(images.astype(np.float32))
    return {name: _normalize_maps(np.sum(np.abs(activations[name]) ** power, -1)) for name, power in powers.items()}


def compute_class_activation_maps(classifier: keras.Model, images: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """Weights the channels of the last feature map by the classification head's weights for each image's label.

    Args:
        classifier: A run's model.
        images: Of shape `[image_count, height, width, channels]`.
        labels: Class indices of shape `[image_count]`.

    Returns:
        Maps in 0..1 of shape `[image_count, map_height, map_width]`, or `None` unless global average pooling is the
        only layer between that map and the head.
    """
    pooling = adapter.adapt(classifier).layers[-1]
    if not isinstance(pooling, keras.layers.GlobalAveragePooling2D) or classifier.layers[-1].name != "probabilities":
        return None
    last_map = keras.Model(classifier.input, pooling.input)(images.astype(np.float32))
    kernel = classifier.get_layer("class_logits").kernel.numpy()
    return _normalize_maps(np.einsum("nhwd,dn->nhw", last_map, kernel[:, labels]))


def get_first_filters(backbone: keras.Model) -> np.ndarray | None:
    """Returns the filters of the first convolution, scaled by the BatchNorm layer that follows it.

    Returns:
        Values in 0..1 of shape `[filter_count, height, width, channels]`, or `None` if the backbone does not start with
        a convolution of pixels.
    """
    convolution = next((layer for layer in backbone.layers if isinstance(layer, keras.layers.Conv2D)), None)
    if convolution is None or convolution.kernel.shape[2] not in (1, 3):
        return None
    kernel = convolution.kernel.numpy()
    later_layers = backbone.layers[backbone.layers.index(convolution) :]
    batch_norm = next((layer for layer in later_layers if isinstance(layer, keras.layers.BatchNormalization)), None)
    if batch_norm and batch_norm.scale and batch_norm.gamma.shape == kernel.shape[-1:]:
        kernel = kernel * batch_norm_folding.compute_scale_and_shift(batch_norm)[0]
    limit = np.quantile(np.abs(kernel), _FILTER_CLIP_QUANTILE)
    return np.moveaxis(0.5 + np.clip(kernel / (2 * limit), -0.5, 0.5), -1, 0)


def _normalize_maps(maps: np.ndarray) -> np.ndarray:
    """Scales each map to 0..1."""
    maps = maps - maps.min((1, 2), keepdims=True)
    return maps / maps.max((1, 2), keepdims=True).clip(min=1e-12)
