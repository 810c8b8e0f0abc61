"""Layers that map strings to numbers. They use only core operations, so an export needs only TensorFlow."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import keras
import tensorflow as tf

from tfssl.augment import tokenization

type Truncation = Literal["left", "right"]  # The side of a long text that is discarded.

MAX_WORD_LENGTH = 100  # In characters. BERT maps a longer word to [UNK].
_INITIAL_BYTES_PER_WORD = 8
_WINDOW_MARGIN_WORDS = 100  # Words near the edge of a window can be fragments of a character, a word or an HTML tag.


def split_truncated(
    texts: tf.Tensor, split: Callable[[tf.Tensor], tf.RaggedTensor], word_count: int, truncation: Truncation = "left"
) -> tf.RaggedTensor:
    """Splits each text and keeps `word_count` words, at a cost that does not depend on the discarded part.

    Only a window of each text is split. The window doubles until it contains enough words or the whole text.

    Args:
        texts: Strings of shape `[batch_size]`.
        split: A function from such strings to their words.
        word_count: The maximum number of words per text.
        truncation: `left` keeps the last words, and `right` the first.

    Returns:
        Words of shape `[batch_size, None]`.
    """
    byte_counts = tf.strings.length(texts)
    required_word_count = word_count + _WINDOW_MARGIN_WORDS

    def split_windows(_: tf.Tensor, window_sizes: tf.Tensor, *__: tf.Tensor) -> tuple[tf.Tensor, ...]:
        starts = byte_counts - window_sizes if truncation == "left" else tf.zeros_like(byte_counts)
        words = split(tf.strings.substr(texts, starts, window_sizes))
        is_too_small = (window_sizes < byte_counts) & (words.row_lengths() < required_word_count)
        window_sizes = tf.where(is_too_small, tf.minimum(2 * window_sizes, byte_counts), window_sizes)
        return (
            tf.reduce_any(is_too_small),
            tf.ensure_shape(window_sizes, texts.shape),
            words.flat_values,
            words.row_splits,
        )

    initial_sizes = tf.minimum(byte_counts, min(_INITIAL_BYTES_PER_WORD * required_word_count, 2**30))
    initial_state = (tf.constant(True), initial_sizes, tf.constant([], tf.string), tf.zeros([1], tf.int64))
    shapes = tuple(map(tf.TensorShape, ([], texts.shape, [None], [None])))
    *_, flat_words, row_splits = tf.while_loop(lambda repeat, *_: repeat, split_windows, initial_state, shapes)
    if texts.shape[0] is not None:
        row_splits = tf.ensure_shape(row_splits, [texts.shape[0] + 1])
    return _truncate_sequences(
        tf.RaggedTensor.from_row_splits(flat_words, row_splits, validate=False), word_count, truncation
    )


def _truncate_sequences(sequences: tf.RaggedTensor, length: int, truncation: Truncation) -> tf.RaggedTensor:
    return sequences[:, -length:] if truncation == "left" else sequences[:, :length]


def extract_terms(texts: tf.Tensor, length: int, pairs: bool) -> tf.RaggedTensor:
    """Returns the last `length` lowercase words of each text in any script, and with `pairs` also their bigrams."""

    def split_words(texts: tf.Tensor) -> tf.RaggedTensor:
        return tokenization.split_words(tokenization.normalize_texts(texts, strip_accents=False), unspaced_scripts=True)

    words = split_truncated(texts, split_words, length)
    return tf.strings.ngrams(words, (1, 2)) if pairs else words


class _VocabularyLayer(keras.layers.Layer):
    def __init__(self, vocabulary: Sequence[str], length: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_jit = False
        self.length = length
        self.vocabulary = tokenization.Vocabulary(vocabulary)
        self.vocabulary_size = len(vocabulary)
        self._joined_tokens = "\n".join(vocabulary)  # Keras would traverse a list on every save.

    @property
    def tokens(self) -> list[str]:
        """The vocabulary, in the order of its IDs."""
        return self._joined_tokens.split("\n")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "vocabulary": self._joined_tokens, "length": self.length}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config | {"vocabulary": config["vocabulary"].split("\n")})


@keras.saving.register_keras_serializable("tfssl")
class WeightedBag(_VocabularyLayer):
    """Outputs two TF-IDF-weighted sums of term vectors: of the fixed `topics`, and of the trainable `vectors`.

    Args:
        vocabulary: The terms.
        length: The number of words to read from the end of each text.
        topics: The size of the fixed vectors.
        units: The size of the trainable vectors.
        pairs: Whether bigrams are terms too.
        **kwargs: Arguments of `keras.layers.Layer`.
    """

    def __init__(self, vocabulary: Sequence[str], length: int, topics: int, units: int, pairs: bool, **kwargs: Any):
        super().__init__(vocabulary, length, **kwargs)
        self.pairs = pairs
        size = self.vocabulary_size
        self.idf = self.add_weight(name="idf", shape=[size], initializer="ones", trainable=False)
        self.topics = self.add_weight(name="topics", shape=[size, topics], initializer="zeros", trainable=False)
        self.vectors = self.add_weight(name="vectors", shape=[size, units], initializer="zeros")
        self.built = True

    def compute_output_spec(self, texts: keras.KerasTensor) -> list[keras.KerasTensor]:
        return [keras.KerasTensor((None, table.shape[1]), self.compute_dtype) for table in (self.topics, self.vectors)]

    def call(self, texts: tf.Tensor) -> list[tf.Tensor]:
        batch_size = tf.size(texts, tf.int64)
        term_ids = tf.ragged.map_flat_values(self.vocabulary.find, extract_terms(texts, self.length, self.pairs))
        known_ids = tf.ragged.boolean_mask(term_ids, term_ids >= 0)
        rows, columns, counts, _ = tokenization.count_tokens(known_ids, self.vocabulary_size)
        weights = (1 + tf.math.log(counts)) * tf.gather(self.idf.value, columns)
        weights *= tf.gather(tf.math.rsqrt(tf.math.unsorted_segment_sum(weights**2, rows, batch_size)), rows)
        tf_idf = tf.SparseTensor(tf.stack([rows, columns], 1), weights, [batch_size, self.vocabulary_size])
        sums = [tf.sparse.sparse_dense_matmul(tf_idf, table.value) for table in (self.topics, self.vectors)]
        return [tf.cast(x, self.compute_dtype) for x in sums]

    def get_config(self) -> dict[str, Any]:
        sizes = {"topics": self.topics.shape[1], "units": self.vectors.shape[1]}
        return {**super().get_config(), **sizes, "pairs": self.pairs}


@keras.saving.register_keras_serializable("tfssl")
class WordPieces(_VocabularyLayer):
    """BERT's tokenizer. It outputs `token_ids`, `padding_mask` and `segment_ids`, padded to the batch's longest text.

    Args:
        vocabulary: The tokens, which include [UNK], [CLS] and [SEP].
        length: The maximum number of tokens per text, including [CLS] and [SEP].
        lowercase: Whether to lowercase the texts and strip their accents.
        prefix: A string that is prepended to each text before truncation.
        truncation: `left` keeps the last tokens of a long text, and `right` the first.
        **kwargs: Arguments of `keras.layers.Layer`.
    """

    def __init__(
        self,
        vocabulary: Sequence[str],
        length: int,
        lowercase: bool,
        prefix: str = "",
        truncation: Truncation = "left",
        **kwargs: Any,
    ) -> None:
        super().__init__(vocabulary, length, **kwargs)
        self.lowercase = lowercase
        self.prefix = prefix
        self.truncation: Truncation = truncation
        tokens = list(vocabulary)
        self._unknown_id = tokens.index("[UNK]")
        self._start_id = tokens.index("[CLS]")
        self._end_id = tokens.index("[SEP]")
        self._max_token_bytes = max(len(token.encode()) for token in tokens)
        self.built = True

    def compute_output_spec(self, texts: keras.KerasTensor) -> dict[str, keras.KerasTensor]:
        return {name: keras.KerasTensor((None, None), "int32") for name in ("token_ids", "padding_mask", "segment_ids")}

    def call(self, texts: tf.Tensor) -> dict[str, tf.Tensor]:
        if self.prefix:
            texts = tf.strings.join([self.prefix, texts])
        words = split_truncated(texts, self._split_words, self.length, self.truncation)
        unique_words, word_indices = tf.unique(words.flat_values)
        ids_by_word = words.with_flat_values(tf.gather(self._tokenize_words(unique_words), word_indices))
        token_ids = _truncate_sequences(ids_by_word.merge_dims(1, 2), self.length - 2, self.truncation)
        column_shape = [token_ids.nrows(), 1]
        token_ids = tf.concat(
            [tf.fill(column_shape, self._start_id), token_ids, tf.fill(column_shape, self._end_id)], 1
        )
        padded_ids = token_ids.to_tensor()
        return {
            "token_ids": padded_ids,
            "padding_mask": tf.ones_like(token_ids).to_tensor(),
            "segment_ids": tf.zeros_like(padded_ids),
        }

    def _split_words(self, texts: tf.Tensor) -> tf.RaggedTensor:
        if self.lowercase:
            texts = tokenization.normalize_texts(texts, strip_accents=True)
        return tokenization.split_words(texts)

    def _tokenize_words(self, words: tf.Tensor) -> tf.RaggedTensor:
        """Returns the token IDs of each word, by greedy longest-prefix matching of all words in parallel."""
        sizes = tf.range(1, self._max_token_bytes + 1)

        def match_next_tokens(
            suffixes: tf.Tensor, word_indices: tf.Tensor, marker: tf.Tensor, matches: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            repeated_suffixes = tf.repeat(suffixes[:, None], self._max_token_bytes, 1)
            candidate_ids = self.vocabulary.find(marker + tf.strings.substr(repeated_suffixes, 0 * sizes, sizes))
            is_match = (candidate_ids >= 0) & (sizes <= tf.strings.length(suffixes)[:, None])
            match_sizes = tf.reduce_max(tf.where(is_match, sizes, 0), 1)
            match_ids = tf.gather(candidate_ids, tf.maximum(match_sizes - 1, 0), batch_dims=1)
            match_ids = tf.where(match_sizes > 0, match_ids, -1)
            matches = tf.concat([matches, tf.stack([word_indices, match_ids], 1)], 0)
            suffixes = tf.strings.substr(suffixes, match_sizes, -tf.ones_like(match_sizes))
            is_unfinished = (match_sizes > 0) & (suffixes != "")
            return suffixes[is_unfinished], word_indices[is_unfinished], tf.constant("##"), matches

        words = tf.where(tf.strings.length(words, unit="UTF8_CHAR") > MAX_WORD_LENGTH, "", words)
        initial_state = (words, tf.range(tf.size(words)), tf.constant(""), tf.zeros([0, 2], tf.int32))
        shapes = tuple(map(tf.TensorShape, ([None], [None], [], [None, 2])))
        *_, matches = tf.while_loop(
            lambda suffixes, *_: tf.size(suffixes) > 0, match_next_tokens, initial_state, shapes
        )
        word_indices, token_ids = tf.unstack(tf.gather(matches, tf.argsort(matches[:, 0], stable=True)), axis=1)
        # A word that cannot be matched to its end becomes one [UNK]: only its last entry, the -1, is kept.
        is_in_matched_word = tf.gather(tf.math.segment_min(token_ids, word_indices), word_indices) >= 0
        keep_mask = is_in_matched_word | (token_ids < 0)
        token_ids = tf.where(token_ids < 0, self._unknown_id, token_ids)
        return tf.RaggedTensor.from_value_rowids(
            token_ids[keep_mask], tf.cast(word_indices[keep_mask], tf.int64), tf.size(words, tf.int64), validate=False
        )

    def get_config(self) -> dict[str, Any]:
        options = {"lowercase": self.lowercase, "prefix": self.prefix, "truncation": self.truncation}
        return {**super().get_config(), **options}
