"""Converts any Keras model into a backbone, and locates its feature maps."""

from collections.abc import Sequence

import keras

from tfssl.backbones.layers import Tensor
from tfssl.errors import UserError, get_registered

EMBEDDING = "pooled_embedding"  # The name of the layer at which the backbone of a tfssl classifier ends.


def adapt(model: keras.Model) -> keras.Model:
    """Converts a model into a backbone that shares its layers.

    A final softmax classifier is removed, and a feature map or a sequence is averaged.

    Args:
        model: A functional or Sequential model with one image or string input, and one output.

    Returns:
        A functional model whose output has the shape `[batch_size, feature_count]`.

    Raises:
        UserError: If `model` is subclassed or unbuilt, or has other inputs or outputs.
    """
    if not _is_supported_model(model):
        raise UserError(
            "`backbone` must be a functional or Sequential Keras model with one image or string input and one output. "
            "Start it with keras.Input(data.input_shape)."
        )
    features = _find_features(model)
    if len(features.shape) == 4:
        features = keras.layers.GlobalAveragePooling2D(name="backbone_pooling")(features)
    elif len(features.shape) == 3:
        features = keras.layers.GlobalAveragePooling1D(name="backbone_pooling")(features)
    return keras.Model(model.inputs[0], features, name=model.name)


def accepts_texts(model: keras.Model) -> bool:
    """Returns whether the model's input is strings."""
    return model.inputs[0].dtype == "string"


def feature_maps(model: keras.Model) -> dict[str, Tensor]:
    """Lists the feature maps of a functional model, from shallow to deep.

    Args:
        model: A functional model. Its `Identity` layers mark the feature maps. If it has none, the last layer at
            each resolution is used.

    Returns:
        Symbolic tensors of shape `[batch_size, height, width, channels]`, by layer name.

    Raises:
        UserError: If no layer outside a nested model has such an output.
    """
    spatial_layers = [
        layer
        for layer in model.layers
        if not isinstance(layer, keras.layers.InputLayer | keras.Model) and len(getattr(layer.output, "shape", ())) == 4
    ]
    if not spatial_layers:
        raise UserError(f"{model.name} has no feature maps of its own. Layers inside a nested model cannot be read.")
    marked_layers = [layer for layer in spatial_layers if isinstance(layer, keras.layers.Identity)]
    layer_by_resolution = {layer.output.shape[1:3]: layer for layer in spatial_layers}
    return {layer.name: layer.output for layer in marked_layers or layer_by_resolution.values()}


def build_feature_extractor(model: keras.Model, names: Sequence[str]) -> keras.Model:
    """Returns the submodel that computes the feature maps `names` in one forward pass."""
    maps = feature_maps(model)
    return keras.Model(model.inputs[0], {name: get_registered("feature map", name, maps) for name in names})


def find_classification_head(model: keras.Model, class_count: int) -> keras.layers.Layer | None:
    """Returns the dense layer that `adapt` removes, if there is one and it has `class_count` units."""
    dense_layers = [layer for layer in model.layers if isinstance(layer, keras.layers.Dense)]
    if not dense_layers:
        return None
    head = dense_layers[-1]
    if head in adapt(model).layers or head.units != class_count:
        return None
    return head


def _is_supported_model(model: keras.Model) -> bool:
    inputs = getattr(model, "inputs", None) or []
    if len(inputs) != 1 or len(model.outputs) != 1:
        return False
    return accepts_texts(model) or len(inputs[0].shape) == 4


def _find_features(model: keras.Model) -> Tensor:
    """Returns the input of the model's classification head, or its output if it has no head."""
    if any(layer.name == EMBEDDING for layer in model.layers):
        return model.get_layer(EMBEDDING).input
    last_layer = model.layers[-1]
    has_softmax_activation = getattr(last_layer, "activation", None) is keras.activations.softmax
    if not (has_softmax_activation or isinstance(last_layer, keras.layers.Softmax)):
        return model.outputs[0]
    if not last_layer.weights:
        last_layer = model.layers[-2]
    return last_layer.input if isinstance(last_layer, keras.layers.Dense) else last_layer.output
