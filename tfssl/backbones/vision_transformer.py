"""ViT and DINOv2, built from stock Keras layers so that a saved model loads with Keras alone."""

import math

import keras
import numpy as np

from tfssl.backbones.checkpoint_weights import CheckpointWeights
from tfssl.backbones.layers import Tensor
from tfssl.backbones.model_specs import TransformerSpec
from tfssl.backbones.transformer_blocks import TokenLayout, apply_attention, apply_dropout, apply_mlp

_BICUBIC_COEFFICIENT = -0.75  # PyTorch's value. TensorFlow's resize uses -0.5, and handles the borders differently.


def apply_vision_transformer(
    images: Tensor, weights: CheckpointWeights, spec: TransformerSpec, patch_size: int
) -> Tensor:
    """Maps normalized images, whose sides are multiples of `patch_size`, to the class token `[batch_size, width]`."""
    x = _embed_patches(images, weights, spec.width, patch_size)
    length = x.shape[1]
    x = apply_dropout(keras.ops.reshape(x, (-1, spec.width)), spec.dropout)
    layout = _create_layout(spec, length)
    for index in range(spec.block_count):
        block = f"block{index}"
        context = weights.apply_layer_norm(x, f"{block}.attention_norm", spec.epsilon)
        queries = context
        query_layout = layout
        if index == spec.block_count - 1:  # Only the class token of the last block is an output.
            x = _select_class_tokens(x, length)
            queries = _select_class_tokens(context, length)
            query_layout = _create_layout(spec, 1)
        residual = apply_attention(weights, spec, block, queries, query_layout, context, layout)
        x = _apply_layer_scale(residual, weights, spec, f"{block}.attention_scale") + x
        residual = apply_mlp(weights, spec, block, weights.apply_layer_norm(x, f"{block}.mlp_norm", spec.epsilon))
        x = _apply_layer_scale(residual, weights, spec, f"{block}.mlp_scale") + x
    return weights.apply_layer_norm(x, "layernorm", spec.epsilon)


def _select_class_tokens(x: Tensor, length: int) -> Tensor:
    return keras.ops.reshape(x, (-1, length, x.shape[-1]))[:, 0]


def _create_layout(spec: TransformerSpec, length: int) -> TokenLayout:
    return TokenLayout(
        split_heads=lambda x: keras.ops.reshape(x, (-1, length, spec.head_count, spec.width // spec.head_count)),
        merge_heads=lambda x: keras.ops.reshape(x, (-1, spec.width)),
    )


def _apply_layer_scale(x: Tensor, weights: CheckpointWeights, spec: TransformerSpec, name: str) -> Tensor:
    if spec.model_type != "dinov2":
        return x
    return keras.layers.Rescaling(weights.read_tensor(name).tolist(), name=name.replace(".", "_"))(x)


def _embed_patches(images: Tensor, weights: CheckpointWeights, width: int, patch_size: int) -> Tensor:
    """Returns tokens of shape `[batch_size, 1 + patch_count, width]`.

    One layer has a bias for each position, which is the position embedding. The class token is the bias of a leading
    patch of zeros.
    """
    _, image_height, image_width, channels = images.shape
    rows = image_height // patch_size
    columns = image_width // patch_size
    patches = keras.ops.reshape(images, (-1, rows, patch_size, columns, patch_size * channels))
    patches = keras.ops.transpose(patches, (0, 1, 3, 2, 4))
    patches = keras.ops.reshape(patches, (-1, rows * columns, patch_size**2 * channels))
    patches = keras.layers.ZeroPadding1D((1, 0))(patches)

    kernel = weights.read_tensor("embeddings.patch_embeddings.projection.weight")
    kernel = kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel))
    positions = weights.read_tensor("embeddings.position_embeddings")[0]
    class_token = weights.read_tensor("embeddings.cls_token")[0] + positions[:1]
    patch_biases = _interpolate_positions(positions[1:], rows, columns)
    patch_biases += weights.read_tensor("embeddings.patch_embeddings.projection.bias")
    layer = keras.layers.EinsumDense("bnp,pd->bnd", (1 + rows * columns, width), bias_axes="nd", name="patch_embedding")
    return weights.apply_layer(layer, patches, [kernel, np.concatenate([class_token, patch_biases])])


def _interpolate_positions(positions: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Resizes the square grid of embeddings `[side * side, width]` to `[rows * columns, width]`."""
    side = math.isqrt(len(positions))
    row_weights = _compute_bicubic_weights(side, rows)
    column_weights = _compute_bicubic_weights(side, columns)
    grid = np.einsum("ri,cj,ijd->rcd", row_weights, column_weights, positions.reshape(side, side, -1), optimize=True)
    return grid.reshape(rows * columns, -1)


def _compute_bicubic_weights(input_size: int, output_size: int) -> np.ndarray:
    """Returns the `[output_size, input_size]` matrix of Keys' cubic convolution, with replicated borders."""
    centers = (np.arange(output_size)[:, None] + 0.5) * input_size / output_size - 0.5
    sample_indices = np.floor(centers).astype(int) + np.arange(-1, 3)
    distances = np.abs(centers - sample_indices)
    a = _BICUBIC_COEFFICIENT
    coefficients = np.where(
        distances <= 1, np.polyval([a + 2, -a - 3, 0, 1], distances), np.polyval([a, -5 * a, 8 * a, -4 * a], distances)
    )
    matrix = np.zeros((output_size, input_size))
    np.add.at(matrix, (np.arange(output_size)[:, None], sample_indices.clip(0, input_size - 1)), coefficients)
    return matrix
