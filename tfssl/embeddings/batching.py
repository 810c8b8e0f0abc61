"""Runs a frozen backbone over many examples at the highest throughput."""

import collections
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfssl.backbones import batch_norm_folding, fused_batch_norm, graph_utils, inference
from tfssl.backbones.tokenizers import WordPieces
from tfssl.embeddings import cost

# A transformer's matrix products reach their peak rate at about this many tokens. 14x14 pixels are one token.
_TOKENS_PER_BATCH = 2048
_PIXELS_PER_BATCH = _TOKENS_PER_BATCH * 14 * 14
_MAX_IMAGE_BATCH_SIZE = 32  # A backbone may enlarge small images.
_CONCURRENT_BATCH_COUNT = 2  # One batch keeps the cores busy during the other's serial operations and input reads.
_MAX_CONSTANT_BYTES = 200_000_000


class BatchEmbedder:
    """Embeds batches with a backbone whose weights do not change.

    Args:
        backbone: A model with one input, whose output has the shape `[batch_size, feature_count]`.
        use_constant_kernels: Whether the kernels are graph constants, which oneDNN reorders only once. That makes
            each batch about 5% faster, and the graph optimization several seconds slower.
    """

    def __init__(self, backbone: keras.Model, use_constant_kernels: bool) -> None:
        tokenizers = [layer for layer in graph_utils.iter_leaf_layers(backbone) if isinstance(layer, WordPieces)]
        self._max_token_count = tokenizers[0].length if tokenizers else None
        shape = backbone.input_shape[1:]
        self._input_spec = tf.TensorSpec([None, *shape], tf.float32 if shape else tf.string)
        self._embed_batch = _trace_backbone(backbone, self._input_spec, use_constant_kernels)

    def iter_embeddings(self, inputs: Any, indices: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Embeds `inputs[indices]` in any order, and yields each batch as `(indices, float32 embeddings)`."""

        def embed_batch(batch_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            batch = np.asarray(inputs[batch_indices], self._input_spec.dtype.as_numpy_dtype)
            return batch_indices, self._embed_batch(tf.constant(batch, self._input_spec.dtype)).numpy()

        pending: collections.deque[Future] = collections.deque()
        with ThreadPoolExecutor(_CONCURRENT_BATCH_COUNT) as executor:
            for batch_indices in self._split_into_batches(inputs, indices):
                pending.append(executor.submit(embed_batch, batch_indices))
                if len(pending) > _CONCURRENT_BATCH_COUNT:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _split_into_batches(self, inputs: Any, indices: np.ndarray) -> list[np.ndarray]:
        """Returns batches of a fixed size, or for a text transformer batches of texts with similar lengths."""
        if self._max_token_count is None:
            batch_size = inference.choose_batch_size(inputs)
            if inputs.ndim > 1:
                batch_size = min(max(_PIXELS_PER_BATCH // math.prod(inputs.shape[1:3]), 2), _MAX_IMAGE_BATCH_SIZE)
            return np.split(indices, range(batch_size, len(indices), batch_size))
        token_counts = cost.estimate_token_counts(inputs[indices], self._max_token_count)
        order = np.argsort(-token_counts, kind="stable")
        batch_ids = np.cumsum(token_counts[order]) // _TOKENS_PER_BATCH
        return np.split(indices[order], np.flatnonzero(np.diff(batch_ids)) + 1)


def _trace_backbone(
    backbone: keras.Model, input_spec: tf.TensorSpec, use_constant_kernels: bool
) -> Callable[[tf.Tensor], tf.Tensor]:
    """Returns one graph for all batch sizes."""
    network = fused_batch_norm.with_fused_batch_norm(batch_norm_folding.fold_batch_norm(backbone))
    kernels = [weight for weight in network.weights if use_constant_kernels and weight.name == "kernel"]
    if sum(4 * math.prod(kernel.shape) for kernel in kernels) > _MAX_CONSTANT_BYTES:
        kernels = []  # Graph optimization copies constants several times.
    constants = [(kernel, kernel.numpy()) for kernel in kernels]

    def embed_batch(inputs: tf.Tensor) -> tf.Tensor:
        inputs = tf.cast(inputs, backbone.inputs[0].dtype)
        with keras.StatelessScope(constants):
            outputs = inference.call_with_padded_batch(lambda batch: network(batch, training=False), inputs)
        return tf.cast(outputs, tf.float32)

    return tf.function(embed_batch, autograph=False).get_concrete_function(input_spec)
