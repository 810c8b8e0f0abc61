"""The attention and MLP sublayers that the pretrained text and image transformers share.

Activations have the shape `[token_count, width]`, with the tokens of all examples on one axis. oneDNN fuses a matrix
product of that rank with its bias, activation and residual addition, and does not fuse a batched one.
"""

from collections.abc import Callable
from typing import NamedTuple

import keras

from tfssl.backbones.checkpoint_weights import CheckpointWeights
from tfssl.backbones.layers import Tensor
from tfssl.backbones.model_specs import TransformerSpec


class TokenLayout(NamedTuple):
    """Converts between the flat token axis and the sequences that attention needs.

    Attributes:
        split_heads: Maps `[token_count, width]` to `[batch_size, length, head_count, head_width]`.
        merge_heads: The inverse of `split_heads`.
        attention_bias: An additive mask of shape `[batch_size, 1, 1, length]`, or `None`.
    """

    split_heads: Callable[[Tensor], Tensor]
    merge_heads: Callable[[Tensor], Tensor]
    attention_bias: Tensor | None = None


def apply_attention(
    weights: CheckpointWeights,
    spec: TransformerSpec,
    block: str,
    queries: Tensor,
    query_layout: TokenLayout,
    context: Tensor,
    context_layout: TokenLayout,
) -> Tensor:
    """Applies the multi-head attention of `block` from the tokens `queries` to the tokens `context`."""

    def project_heads(x: Tensor, layout: TokenLayout, name: str, axes: tuple[int, ...]) -> Tensor:
        return keras.ops.transpose(layout.split_heads(weights.apply_dense(x, f"{block}.{name}", spec.width)), axes)

    query = project_heads(queries, query_layout, "query", (0, 2, 1, 3))
    key = project_heads(context, context_layout, "key", (0, 2, 3, 1))
    value = project_heads(context, context_layout, "value", (0, 2, 1, 3))
    scores = keras.ops.matmul(query, key) * (spec.width // spec.head_count) ** -0.5
    if context_layout.attention_bias is not None:
        scores = scores + context_layout.attention_bias
    probabilities = apply_dropout(keras.ops.softmax(scores), spec.attention_dropout)
    heads = keras.ops.transpose(keras.ops.matmul(probabilities, value), (0, 2, 1, 3))
    outputs = weights.apply_dense(query_layout.merge_heads(heads), f"{block}.attention_output", spec.width)
    return apply_dropout(outputs, spec.dropout)


def apply_mlp(weights: CheckpointWeights, spec: TransformerSpec, block: str, x: Tensor) -> Tensor:
    """Applies the two dense layers of `block`."""
    x = weights.apply_dense(x, f"{block}.mlp_hidden", spec.mlp_width, spec.activation)
    return apply_dropout(weights.apply_dense(x, f"{block}.mlp_output", spec.width), spec.dropout)


def apply_dropout(x: Tensor, rate: float) -> Tensor:
    """Applies dropout. A `rate` of 0 adds no layer."""
    return keras.layers.Dropout(rate)(x) if rate else x
