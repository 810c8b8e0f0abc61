"""A digest of the function that a Keras model computes."""

import hashlib
import json
from typing import Any

import keras
import numpy as np

_IGNORED_KEYS = {"trainable", "shared_object_id", "build_config", "compile_config"}


def compute_model_digest(model: keras.Model) -> str:
    """Returns a hash of the model's config and weights. It does not depend on layer names or on `trainable`."""
    config = keras.saving.serialize_keras_object(model)["config"]
    digest = hashlib.sha256(json.dumps(_canonicalize_config(config, {}), sort_keys=True, default=repr).encode())
    for layer in model.layers:
        for weight in sorted(layer.weights, key=lambda weight: weight.name):  # Freezing can change their order.
            digest.update(np.ascontiguousarray(weight.numpy()).view(np.uint8))
    return digest.hexdigest()


def _canonicalize_config(value: Any, layer_indices: dict[str, int]) -> Any:
    """Replaces each layer name by the layer's index, because automatic names differ between processes."""
    if isinstance(value, str):
        return layer_indices.get(value, value)
    if isinstance(value, list | tuple):
        return [_canonicalize_config(item, layer_indices) for item in value]
    if not isinstance(value, dict):
        return value
    ignored_keys = _IGNORED_KEYS
    if isinstance(value.get("layers"), list):
        names = [layer.get("config", {}).get("name") for layer in value["layers"] if isinstance(layer, dict)]
        layer_indices = {name: index for index, name in enumerate(names)}
        ignored_keys = _IGNORED_KEYS | {"name"}
    return {key: _canonicalize_config(item, layer_indices) for key, item in value.items() if key not in ignored_keys}
