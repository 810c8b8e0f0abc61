"""Reads the safetensors checkpoint of a BERT, DistilBERT, ViT or DINOv2 under one set of tensor names."""

import re
from collections.abc import Sequence

import keras
import numpy as np

from tfssl.backbones.layers import Tensor
from tfssl.backbones.model_repository import ModelRepository
from tfssl.errors import UserError, import_extra

_RENAMES = [  # Applied in order.
    (r"^(bert|distilbert|vit|dinov2)\.", ""),
    (r"^(encoder|transformer)\.layer\.(\d+)", r"block\2"),
    (r"\.gamma$", ".weight"),
    (r"\.beta$", ".bias"),
    (r"attention\.(self|attention)\.", ""),
    (r"attention\.q_lin", "query"),
    (r"attention\.k_lin", "key"),
    (r"attention\.v_lin", "value"),
    (r"attention\.(output\.dense|out_lin)", "attention_output"),
    (r"attention\.output\.LayerNorm|sa_layer_norm|layernorm_before|norm1", "attention_norm"),
    (r"output\.LayerNorm|output_layer_norm|layernorm_after|norm2", "mlp_norm"),
    (r"intermediate\.dense|ffn\.lin1|mlp\.fc1", "mlp_hidden"),
    (r"output\.dense|ffn\.lin2|mlp\.fc2", "mlp_output"),
    (r"layer_scale1\.lambda1", "attention_scale"),
    (r"layer_scale2\.lambda1", "mlp_scale"),
]


class CheckpointWeights:
    """The tensors of a checkpoint, each read on request. A missing tensor is an error."""

    def __init__(self, repository: ModelRepository) -> None:
        safetensors = import_extra("safetensors", "hub")
        self._model_name = repository.name
        self._locations = {}
        for path in repository.fetch_weight_files():
            try:
                file = safetensors.safe_open(path, "numpy")
            except (safetensors.SafetensorError, OSError) as error:
                raise UserError(f"Cannot read the weights in {path}: {error}. Download the file again.") from error
            for stored_name in file.keys():  # noqa: SIM118 (`file` is not iterable)
                self._locations[_get_canonical_name(stored_name)] = (file, stored_name)

    def __contains__(self, name: str) -> bool:
        return name in self._locations

    def read_tensor(self, name: str) -> np.ndarray:
        """Returns a tensor in float32."""
        if name not in self:
            raise UserError(
                f"The checkpoint of {self._model_name} has no tensor for {name}, which its config requires."
            )
        file, stored_name = self._locations[name]
        return file.get_tensor(stored_name).astype(np.float32, copy=False)

    def apply_layer(self, layer: keras.layers.Layer, x: Tensor, values: Sequence[np.ndarray]) -> Tensor:
        """Calls a new layer on `x`, and sets its weights to `values`."""
        outputs = layer(x)
        expected_shapes = [tuple(weight.shape) for weight in layer.weights]
        shapes = [value.shape for value in values]
        if shapes != expected_shapes:
            raise UserError(
                f"The checkpoint of {self._model_name} has the shapes {shapes} for {layer.name}, but its config "
                f"requires {expected_shapes}."
            )
        layer.set_weights(values)
        return outputs

    def apply_dense(self, x: Tensor, name: str, units: int, activation: str | None = None) -> Tensor:
        """Applies the checkpoint's linear layer `name`."""
        layer = keras.layers.Dense(units, activation, name=name.replace(".", "_"))
        return self.apply_layer(layer, x, [self.read_tensor(f"{name}.weight").T, self.read_tensor(f"{name}.bias")])

    def apply_layer_norm(self, x: Tensor, name: str, epsilon: float) -> Tensor:
        """Applies the checkpoint's layer normalization `name`."""
        layer = keras.layers.LayerNormalization(epsilon=epsilon, name=name.replace(".", "_"))
        return self.apply_layer(layer, x, [self.read_tensor(f"{name}.weight"), self.read_tensor(f"{name}.bias")])


def _get_canonical_name(stored_name: str) -> str:
    for pattern, replacement in _RENAMES:
        stored_name = re.sub(pattern, replacement, stored_name)
    return stored_name
