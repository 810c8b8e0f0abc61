"""Word statistics of a set of texts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import sparse

_MAX_TEXTS = 50_000
_MAX_CHARACTERS = 30_000_000
_TEXT_CHUNK_SIZE = 1000


class Corpus(NamedTuple):
    """The word counts of a sample of texts.

    Attributes:
        words: The distinct words, in the order of their first occurrence.
        counts: The counts, of shape `[text_count, word_count]`.
    """

    words: np.ndarray
    counts: sparse.csr_array

    @classmethod
    def from_texts(cls, texts: np.ndarray, split: Callable[[tf.Tensor], tf.RaggedTensor]) -> Corpus:
        """Counts the words that `split` returns for evenly spaced examples of `texts`."""
        texts = np.asarray(texts, object)
        texts = texts[:: max(len(texts) // _MAX_TEXTS, sum(map(len, texts)) // _MAX_CHARACTERS) + 1]
        word_ids: dict[bytes, int] = {}
        columns = []
        lengths = []
        for start in range(0, len(texts), _TEXT_CHUNK_SIZE):
            words = split(tf.constant(texts[start : start + _TEXT_CHUNK_SIZE]))
            unique_words, indices = tf.unique(words.flat_values)
            unique_ids = [word_ids.setdefault(word, len(word_ids)) for word in unique_words.numpy()]
            columns.append(np.array(unique_ids, int)[indices])
            lengths.append(words.row_lengths())
        flat_ids = np.concatenate(columns)
        row_splits = np.concatenate([[0], *lengths]).cumsum()
        counts = sparse.csr_array(
            (np.ones(len(flat_ids), np.float32), flat_ids, row_splits), (len(texts), len(word_ids))
        )
        counts.sum_duplicates()
        return cls(np.array([word.decode() for word in word_ids], object), counts)

    @property
    def text_counts(self) -> np.ndarray:
        """The number of texts in which each word occurs."""
        return np.bincount(self.counts.indices, minlength=len(self.words))
