"""BERT and DistilBERT. The dense layers run only on real tokens, so padding costs almost nothing in any batch."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfssl.backbones import layers
from tfssl.backbones.checkpoint_weights import CheckpointWeights
from tfssl.backbones.layers import Tensor
from tfssl.backbones.model_specs import TextSpec
from tfssl.backbones.transformer_blocks import TokenLayout, apply_attention, apply_dropout, apply_mlp

CLASSIFIER_DROPOUT = 0.1
_MASK_VALUE = -1e4  # Finite in float16.


@keras.saving.register_keras_serializable("tfssl")
class LocateTokens(keras.layers.Layer):
    """Maps a `[batch_size, length]` padding mask to the `[token_count, 2]` indices of the real tokens."""

    def compute_output_spec(self, padding_mask: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor((None, 2), "int32")

    def call(self, padding_mask: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.where(padding_mask > 0), tf.int32)


@keras.saving.register_keras_serializable("tfssl")
class PackTokens(keras.layers.Layer):
    """Gathers the real tokens of `[batch_size, length, ...]` into `[token_count, *token_shape]`."""

    def __init__(self, token_shape: list[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.token_shape = tuple(token_shape)

    def compute_output_spec(self, x: keras.KerasTensor, token_indices: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor((None, *self.token_shape), x.dtype)

    def call(self, x: tf.Tensor, token_indices: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.gather_nd(x, token_indices), [-1, *self.token_shape])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "token_shape": list(self.token_shape)}


@keras.saving.register_keras_serializable("tfssl")
class UnpackTokens(PackTokens):
    """Expands `[token_count, width]` to `[batch_size, length, *token_shape]`. Padding repeats the last real token."""

    def compute_output_spec(self, x: keras.KerasTensor, packed_indices: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor((None, None, *self.token_shape), x.dtype)

    def call(self, x: tf.Tensor, packed_indices: tf.Tensor) -> tf.Tensor:
        x = tf.reshape(x, [-1, *self.token_shape])
        return tf.gather(x, packed_indices)


def apply_text_transformer(tokens: dict[str, Tensor], weights: CheckpointWeights, spec: TextSpec) -> Tensor:
    """Maps the output of `WordPieces` to pooled features of shape `[batch_size, width]`."""
    transformer = spec.transformer
    width = transformer.width
    padding_mask = tokens["padding_mask"]
    token_indices = LocateTokens()(padding_mask)
    packed_indices = _compute_packed_indices(padding_mask)
    x = _embed_tokens(PackTokens([])(tokens["token_ids"], token_indices), token_indices[:, 1], weights, spec)
    x = apply_dropout(weights.apply_layer_norm(x, "embeddings.LayerNorm", transformer.epsilon), transformer.dropout)
    head_shape = [transformer.head_count, width // transformer.head_count]
    layout = TokenLayout(
        split_heads=lambda x: UnpackTokens(head_shape)(x, packed_indices),
        merge_heads=lambda x: PackTokens([width])(x, token_indices),
        attention_bias=keras.ops.expand_dims(keras.ops.cast(1 - padding_mask, x.dtype) * _MASK_VALUE, (1, 2)),
    )
    for index in range(transformer.block_count):
        block = f"block{index}"
        x = apply_attention(weights, transformer, block, x, layout, x, layout) + x
        x = weights.apply_layer_norm(x, f"{block}.attention_norm", transformer.epsilon)
        x = apply_mlp(weights, transformer, block, x) + x
        x = weights.apply_layer_norm(x, f"{block}.mlp_norm", transformer.epsilon)
    return _pool_tokens(UnpackTokens([width])(x, packed_indices), padding_mask, weights, spec)


def _compute_packed_indices(padding_mask: Tensor) -> Tensor:
    """Returns the index on the packed token axis of each `[batch_size, length]` position."""
    lengths = keras.ops.sum(padding_mask, axis=1, keepdims=True)
    return keras.ops.cumsum(lengths, axis=0) - lengths + keras.ops.cumsum(padding_mask, axis=1) - 1


def _embed_tokens(token_ids: Tensor, positions: Tensor, weights: CheckpointWeights, spec: TextSpec) -> Tensor:
    def apply_embedding(indices: Tensor, table: np.ndarray, row_count: int, name: str) -> Tensor:
        layer = keras.layers.Embedding(row_count, spec.transformer.width, name=name)
        return weights.apply_layer(layer, indices, [table[:row_count]])

    token_table = weights.read_tensor("embeddings.word_embeddings.weight")
    position_table = weights.read_tensor("embeddings.position_embeddings.weight")
    if spec.transformer.model_type == "bert":  # Every token is in the first segment.
        position_table = position_table + weights.read_tensor("embeddings.token_type_embeddings.weight")[0]
    token_embeddings = apply_embedding(token_ids, token_table, len(spec.vocabulary), "token_embedding")
    return token_embeddings + apply_embedding(positions, position_table, spec.length, "position_embedding")


def _pool_tokens(x: Tensor, padding_mask: Tensor, weights: CheckpointWeights, spec: TextSpec) -> Tensor:
    if spec.pooling == "mean":
        return layers.normalize_features(keras.layers.GlobalAveragePooling1D()(x, mask=padding_mask))
    if spec.pooling == "max":  # Padding repeats a real token, so it needs no mask.
        return layers.normalize_features(keras.layers.GlobalMaxPooling1D()(x))
    class_token = x[:, 0]
    if spec.pooling == "class_token":
        return layers.normalize_features(class_token)
    if spec.transformer.model_type == "bert":
        class_token = weights.apply_dense(class_token, "pooler.dense", spec.transformer.width, "tanh")
    return keras.layers.Dropout(CLASSIFIER_DROPOUT)(class_token)
