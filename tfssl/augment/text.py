"""UDA's text augmentation on the graph: word replacement, or a paraphrase that was made beforehand."""

import functools
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import tensorflow as tf

from tfssl.augment import seeds, tokenization
from tfssl.augment.corpus import Corpus
from tfssl.errors import UserError
from tfssl.settings import Fraction, Settings

# Encoders read only one end of a long text, so word replacement keeps this many characters at each end.
_END_CHARACTER_COUNT = 6000


class TextAugment(Settings):
    """The settings of a strong text augmentation.

    Policies:
        tfidf: replaces a text's uninformative words with other uninformative words.
        uniform: replaces any word with any other, in texts of three words or more.
        paraphrase: takes one of the text's paraphrases. A text that has none gets `tfidf`.

    Attributes:
        policy: One of the policies above.
        probability: The mean probability that a word is replaced. 0 leaves texts unchanged.
    """

    policy: Literal["tfidf", "uniform", "paraphrase"]
    probability: Fraction = 0.7


class TextAugmenter:
    """Maps a batch of texts to another, with the word statistics of `texts`."""

    def __init__(self, texts: np.ndarray, paraphrases: Mapping[str, Sequence[str]] | None = None) -> None:
        self._texts = texts
        self._paraphrases = paraphrases or {}
        self.default_strong_augmentation = TextAugment(policy="paraphrase" if paraphrases else "tfidf")

    def __call__(self, texts: tf.Tensor, seed: seeds.Seed, strong: Settings | None) -> tf.Tensor:
        if strong is None:
            return texts
        if not isinstance(strong, TextAugment):
            raise UserError("RandAugment is for images. For texts, the policies are tfidf, uniform and paraphrase.")
        replaced = self._replace_words(texts, seed, strong) if strong.probability else texts
        return self._paraphrase(texts, seed, replaced) if strong.policy == "paraphrase" else replaced

    @functools.cached_property
    def statistics(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The words, their inverse document frequencies, and the probability that `tfidf` samples each."""
        with tf.init_scope():
            corpus = Corpus.from_texts(
                self._texts, lambda texts: tokenization.split_words(tf.strings.lower(_keep_ends(texts), "utf-8"))
            )
        idf = np.log(corpus.counts.shape[0] / corpus.text_counts)
        scores = idf * (corpus.counts.T @ (1 / corpus.counts.sum(1).clip(min=1)))
        weights = scores.max() - scores + 1e-12
        return corpus.words, idf.astype(np.float32), weights / weights.sum()

    def compute_replacement_probabilities(self, words: tf.RaggedTensor, probability: float) -> tf.Tensor:
        """Returns a probability for each word that grows with the gap from its TF-IDF score to its text's highest."""
        vocabulary, idf, _ = self.statistics
        unique_words, word_indices = tf.unique(words.flat_values)
        # An unknown word gets the ID `len(idf)`, and the highest inverse document frequency.
        unique_ids = tokenization.Vocabulary(vocabulary).find(tf.strings.lower(unique_words, "utf-8")) % (len(idf) + 1)
        word_ids = tf.gather(unique_ids, word_indices)
        _, _, counts, pair_indices = tokenization.count_tokens(words.with_flat_values(word_ids), len(idf) + 1)
        scores = tf.gather(counts, pair_indices) * tf.gather(np.append(idf, idf.max()), word_ids)
        text_indices = words.value_rowids()
        gaps = tf.gather(tf.math.segment_max(scores, text_indices), text_indices) - scores
        mean_gaps = tf.gather(tf.math.segment_mean(gaps, text_indices), text_indices)
        return tf.minimum(1.0, probability * tf.math.divide_no_nan(gaps, mean_gaps))

    def _replace_words(self, texts: tf.Tensor, seed: seeds.Seed, strong: TextAugment) -> tf.Tensor:
        words = tokenization.split_words(_keep_ends(texts))
        vocabulary, _, distribution = self.statistics
        if strong.policy == "uniform":
            is_long = tf.gather(words.row_lengths() >= 3, words.value_rowids())
            probabilities = tf.where(is_long, strong.probability, 0.0)
            distribution = np.full(len(vocabulary), 1 / len(vocabulary))
        else:
            probabilities = self.compute_replacement_probabilities(words, strong.probability)
        indices = tf.where(seeds.sample_uniform(seed, "replace", tf.shape(probabilities)) < probabilities)
        random_values = seeds.sample_uniform(seed, "word", tf.shape(indices)[:1])
        new_ids = tf.searchsorted(np.float32(np.cumsum(distribution)[:-1]), random_values, "right")
        flat_words = tf.tensor_scatter_nd_update(words.flat_values, indices, tf.gather(vocabulary, new_ids))
        new_texts = tf.strings.reduce_join(words.with_flat_values(flat_words), 1, separator=" ")
        return tf.ensure_shape(new_texts, texts.shape)

    def _paraphrase(self, texts: tf.Tensor, seed: seeds.Seed, fallback_texts: tf.Tensor) -> tf.Tensor:
        if not self._paraphrases:
            raise UserError("The data has no paraphrases. Add a `paraphrase` column, or set `paraphrases=FILE`.")
        counts = np.array([len(paraphrases) for paraphrases in self._paraphrases.values()], np.int32)
        with tf.init_scope():
            candidates = tf.constant([text for paraphrases in self._paraphrases.values() for text in paraphrases])
        text_ids = tokenization.Vocabulary(list(self._paraphrases)).find(texts)
        starts = tf.gather(np.int32(np.cumsum(counts) - counts), tf.maximum(text_ids, 0))
        candidate_counts = tf.gather(counts, tf.maximum(text_ids, 0))
        offsets = seeds.sample_integers(seed, "paraphrase", tf.shape(text_ids), candidate_counts)
        return tf.where(text_ids < 0, fallback_texts, tf.gather(candidates, starts + offsets))


def _keep_ends(texts: tf.Tensor) -> tf.Tensor:
    """Removes the middle of each text that has more than twice `_END_CHARACTER_COUNT` characters."""
    lengths = tf.strings.length(texts, unit="UTF8_CHAR")
    end_lengths = tf.minimum(lengths, _END_CHARACTER_COUNT)
    heads = tf.strings.substr(texts, 0, _END_CHARACTER_COUNT, unit="UTF8_CHAR")
    tails = tf.strings.substr(texts, lengths - end_lengths, end_lengths, unit="UTF8_CHAR")
    return tf.where(lengths > 2 * _END_CHARACTER_COUNT, heads + " " + tails, texts)
