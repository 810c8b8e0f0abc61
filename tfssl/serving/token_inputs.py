"""Replaces the tokenizer layer of a text model, which needs string operations, by operations on token ids."""

import itertools
from collections.abc import Sequence
from typing import Any, Protocol

import keras
import numpy as np
import tensorflow as tf

from tfssl.augment import tokenization
from tfssl.backbones import graph_utils, tokenizers
from tfssl.errors import UserError
from tfssl.serving import tokenizer_json


class TokenInputs(Protocol):
    """A tokenizer layer, divided into a `tokenizer.json` and a numeric function.

    Attributes:
        tokens: The vocabulary of the `tokenizer.json`.
        tokenizer_json: The content of that file.
        variables: The variables that `compute_layer_outputs` reads.
    """

    tokens: list[str]
    tokenizer_json: str
    variables: list[tf.Variable]

    def encode_texts(self, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the `[text_count, length]` token ids and attention mask that the `tokenizer.json` gives."""

    def compute_layer_outputs(self, token_ids: tf.Tensor, attention_mask: tf.Tensor) -> Any:
        """Returns the outputs of the original layer from int32 results of `encode_texts`."""


def split_text_network(network: keras.Model) -> tuple[TokenInputs, keras.Model]:
    """Returns the replacement of a network's tokenizer layer, and the model that follows that layer.

    The model takes the layer's flattened outputs. It returns the network's outputs under the key `outputs`.

    Raises:
        UserError: The network does not start with one of tfssl's tokenizer layers.
    """
    clone, calls = graph_utils.trace_layer_calls(network)
    layer = calls[0].layer
    token_inputs: TokenInputs
    if isinstance(layer, tokenizers.WordPieces):
        token_inputs = _WordPieceInputs(layer)
    elif isinstance(layer, tokenizers.WeightedBag):
        token_inputs = _BagInputs(layer)
    else:
        raise UserError(
            f"ONNX and LiteRT lack the string operations of the layer {layer.name!r} ({type(layer).__name__}). "
            "Pass `format=saved_model`, or use `bag_of_words` or a pretrained encoder as the backbone."
        )
    inputs = keras.tree.flatten(calls[0].output)
    # Keras rejects an input that no output depends on, such as the segment ids of a DistilBERT.
    copies = [keras.ops.copy(tensor) for tensor in inputs]
    return token_inputs, keras.Model(inputs, {"outputs": clone.output, "copies": copies})


class _WordPieceInputs:
    def __init__(self, layer: tokenizers.WordPieces) -> None:
        self._layer = layer
        self.tokens = layer.tokens
        self.tokenizer_json = tokenizer_json.describe_word_pieces(layer)
        self.variables: list[tf.Variable] = []

    def encode_texts(self, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        outputs = self._layer(texts)
        return outputs["token_ids"], outputs["padding_mask"]

    def compute_layer_outputs(self, token_ids: tf.Tensor, attention_mask: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"token_ids": token_ids, "padding_mask": attention_mask, "segment_ids": tf.zeros_like(token_ids)}


class _BagInputs:
    """The first token ids are the indices of the layer's terms. The others have no weight of their own."""

    def __init__(self, layer: tokenizers.WeightedBag) -> None:
        self._layer = layer
        terms = layer.tokens
        pair_words = itertools.chain.from_iterable(term.split(" ") for term in terms)
        self.tokens = list(dict.fromkeys([*terms, *pair_words, tokenizer_json.UNKNOWN_TOKEN]))
        self.tokenizer_json = tokenizer_json.describe_words(self.tokens, layer.length)
        self.variables = [layer.topics.value, layer.vectors.value]
        self._unknown_id = len(self.tokens) - 1
        self._idf = np.pad(layer.idf.numpy(), (0, len(self.tokens) - len(terms)))
        self._vocabulary = tokenization.Vocabulary(self.tokens)

    def encode_texts(self, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        words = tokenizers.extract_terms(texts, self._layer.length, pairs=False)
        indices = self._vocabulary.find(words.flat_values)
        word_ids = words.with_flat_values(tf.where(indices < 0, self._unknown_id, indices))
        token_ids = tf.concat([tf.fill([word_ids.nrows(), 1], self._unknown_id), word_ids], 1)
        return token_ids.to_tensor(self._unknown_id), tf.ones_like(token_ids).to_tensor()

    def compute_layer_outputs(self, token_ids: tf.Tensor, attention_mask: tf.Tensor) -> list[tf.Tensor]:
        term_ids = tf.where(attention_mask > 0, token_ids, self._unknown_id)
        if self._layer.pairs:
            term_ids = tf.concat([term_ids, _find_pair_ids(term_ids, self.tokens, self._unknown_id)], 1)
        # A term that occurs `count` times contributes `1 / count` of its TF-IDF weight at each occurrence.
        is_same_term = tf.expand_dims(term_ids, 2) == tf.expand_dims(term_ids, 1)
        counts = tf.reduce_sum(tf.cast(is_same_term, tf.float32), 2)
        tf_idf = (1 + tf.math.log(counts)) * tf.gather(self._idf, term_ids)
        squared_norms = tf.reduce_sum(tf_idf * tf_idf / counts, 1, keepdims=True)
        weights = tf.expand_dims(tf_idf / counts * tf.math.rsqrt(tf.maximum(squared_norms, 1e-12)), 2)
        table_indices = tf.minimum(term_ids, self.variables[0].shape[0] - 1)
        return [tf.reduce_sum(weights * tf.gather(table, table_indices), 1) for table in self.variables]


def _find_pair_ids(word_ids: tf.Tensor, tokens: Sequence[str], unknown_id: int) -> tf.Tensor:
    """Returns the id of the pair that starts at each word, by a binary search, which both formats lack."""
    token_ids = {token: index for index, token in enumerate(tokens)}
    pairs = sorted((*map(token_ids.get, token.split(" ")), index) for token, index in token_ids.items() if " " in token)
    step_count = len(pairs).bit_length()
    upper_sentinels = [(len(tokens), 0, unknown_id)] * (2**step_count - 1 - len(pairs))
    first_ids, second_ids, pair_ids = np.array([(-1, 0, unknown_id), *pairs, *upper_sentinels], np.int32).T

    next_ids = tf.pad(word_ids, [[0, 0], [0, 1]], constant_values=unknown_id)[:, 1:]
    positions = tf.zeros_like(word_ids)
    for exponent in reversed(range(step_count)):
        candidates = positions + 2**exponent
        first = tf.gather(first_ids, candidates)
        is_not_after = (first < word_ids) | ((first == word_ids) & (tf.gather(second_ids, candidates) <= next_ids))
        positions = tf.where(is_not_after, candidates, positions)
    is_match = (tf.gather(first_ids, positions) == word_ids) & (tf.gather(second_ids, positions) == next_ids)
    return tf.where(is_match, tf.gather(pair_ids, positions), unknown_id)
