"""Splits texts into words and looks them up, with TensorFlow's core operations alone."""

import functools
import unicodedata
from collections.abc import Iterable

import numpy as np
import tensorflow as tf

# These patterns use only syntax that RE2 and Oniguruma share, since exported tokenizers contain them too.
SPACE_PATTERN = (
    r"<br\s*/?>|</?a\s*>|<a\s[^<>]*\bhref\s*=[^>]*>"
    r"|[\t\n\r\x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}]"
)
INVISIBLE_PATTERN = r"[\p{Cc}\p{Cf}\p{Co}\x{fffd}]"
ISOLATED_CHARACTERS = (
    r"\p{P}!-/:-@\[-`{-~\x{3400}-\x{4dbf}\x{4e00}-\x{9fff}\x{f900}-\x{faff}\x{20000}-\x{2ceaf}\x{2f800}-\x{2fa1f}"
)
UNSPACED_CHARACTERS = r"\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{So}"  # So includes emoji.
_LAST_DECOMPOSABLE = 0x2FA1D


def split_words(texts: tf.Tensor, unspaced_scripts: bool = False) -> tf.RaggedTensor:
    """Splits as BERT does: at spaces, and around punctuation and Chinese characters.

    HTML line breaks and link tags count as spaces.
    With `unspaced_scripts`, every character of a script that is written without spaces is a word too.
    """
    texts = tf.strings.regex_replace(tf.strings.regex_replace(texts, SPACE_PATTERN, " "), INVISIBLE_PATTERN, "")
    characters = ISOLATED_CHARACTERS + UNSPACED_CHARACTERS if unspaced_scripts else ISOLATED_CHARACTERS
    return tf.strings.split(tf.strings.regex_replace(texts, f"[{characters}]", r" \0 "))


def normalize_texts(texts: tf.Tensor, strip_accents: bool) -> tf.Tensor:
    """Lowercases texts and decomposes them (NFD), so that both encodings of an accent give one word."""
    texts = tf.strings.lower(texts)  # This handles only ASCII, and is many times as fast as the rest.
    non_ascii_indices = tf.where(tf.strings.length(texts) != tf.strings.length(texts, unit="UTF8_CHAR"))
    points = tf.strings.unicode_decode(tf.strings.lower(tf.gather_nd(texts, non_ascii_indices), "utf-8"), "UTF-8")
    unique_points, indices = tf.unique(points.flat_values)
    characters = tf.strings.unicode_encode(unique_points[:, None], "UTF-8")
    composed, decomposed = _get_decompositions()
    position = Vocabulary(composed).find(characters)
    characters = tf.where(position < 0, characters, tf.gather(decomposed, tf.maximum(position, 0)))
    normalized = tf.strings.reduce_join(points.with_flat_values(tf.gather(characters, indices)), 1)
    return tf.tensor_scatter_nd_update(
        texts, non_ascii_indices, tf.strings.regex_replace(normalized, r"\p{Mn}", "") if strip_accents else normalized
    )


class Vocabulary:
    """Finds words by their 63-bit hashes. Unlike a lookup table it is a constant, which any graph can contain."""

    def __init__(self, words: Iterable[str]) -> None:
        with tf.init_scope():
            hashes = _compute_hashes(tf.constant(list(words), tf.string)).numpy()
        self._order = np.argsort(hashes, kind="stable").astype(np.int32)
        self._hashes = hashes[self._order]

    def find(self, words: tf.Tensor) -> tf.Tensor:
        """Returns each word's index in the vocabulary, or -1."""
        hashes, hash_indices = tf.unique(_compute_hashes(tf.reshape(words, [-1])))
        known_hashes = tf.constant(self._hashes)
        positions = tf.minimum(tf.searchsorted(known_hashes, hashes), len(self._hashes) - 1)
        word_ids = tf.where(tf.gather(known_hashes, positions) == hashes, tf.gather(self._order, positions), -1)
        return tf.ensure_shape(tf.reshape(tf.gather(word_ids, hash_indices), tf.shape(words)), words.shape)


def count_tokens(token_ids: tf.RaggedTensor, stop: int | tf.Tensor) -> tuple[tf.Tensor, ...]:
    """Counts the tokens of each text, whose IDs are below `stop`.

    Returns:
        The text index, the token ID and the count of each distinct pair of text and token, and the pair index of each
        of `token_ids.flat_values`.
    """
    stop = tf.cast(stop, tf.int64)
    keys = token_ids.value_rowids() * stop + tf.cast(token_ids.flat_values, tf.int64)
    pairs, pair_indices, counts = tf.unique_with_counts(keys)
    return pairs // stop, pairs % stop, tf.cast(counts, tf.float32), pair_indices


def _compute_hashes(words: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(words, 2**63 - 1)


@functools.cache
def _get_decompositions() -> tuple[list[str], list[str]]:
    composed = [c for c in map(chr, range(_LAST_DECOMPOSABLE + 1)) if not unicodedata.is_normalized("NFD", c)]
    return composed, [unicodedata.normalize("NFD", character) for character in composed]
