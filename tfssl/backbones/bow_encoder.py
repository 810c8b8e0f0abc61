"""A text backbone that is fitted on the user's own texts."""

import functools
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy import sparse
from scipy.sparse import linalg
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from tfssl.augment import tokenization
from tfssl.augment.corpus import Corpus
from tfssl.backbones import layers, tokenizers
from tfssl.errors import UserError

_SMALL_CORPUS_WORD_COUNT = 300_000
_SCRIPT_SAMPLE_SIZE = 200
_MIN_UNSPACED_FRACTION = 0.8
_POWER_ITERATIONS = 4
_FULL_SCALE_COMPONENT_COUNT = 6


def bag_of_words(
    texts: Any,
    length: int = 1000,
    vocabulary: int = 30_000,
    topics: int = 128,
    units: int = 16,
    spelling: float | None = None,
) -> keras.Model:
    """Builds a TF-IDF bag-of-words encoder for texts in any script. It needs no download.

    With few labels, most of the accuracy comes from a latent semantic analysis (LSA) of all the texts.

    Args:
        texts: The labelled and unlabelled training texts, which provide the vocabulary and the LSA components.
        length: The number of words to read from the end of each text.
        vocabulary: The maximum number of terms.
        topics: The number of LSA components, which are not trained.
        units: The number of trainable features.
        spelling: The weight of shared character n-grams in the LSA. The default is 1 for a small corpus, where most
            words are too rare for co-occurrence statistics, and decreases as the corpus grows.

    Returns:
        A model from strings of shape `[batch_size]` to features of shape `[batch_size, topics + units]`.

    Raises:
        UserError: If the texts contain fewer than three distinct words.
    """
    use_bigrams = _is_unspaced_script(texts, length)
    corpus = Corpus.from_texts(texts, lambda batch: tokenizers.extract_terms(batch, length, use_bigrams))
    if len(corpus.words) < 3:
        raise UserError("The texts contain fewer than three different words. Check `text_column`.")
    term_indices = np.argsort(-corpus.text_counts, kind="stable")[:vocabulary]
    terms = corpus.words[term_indices]
    idf = 1 + np.log((1 + corpus.counts.shape[0]) / (1 + corpus.text_counts[term_indices]))
    term_frequencies = corpus.counts[:, term_indices]
    if spelling is None:
        spelling = min(1, _SMALL_CORPUS_WORD_COUNT / term_frequencies.sum())
    term_frequencies.data = 1 + np.log(term_frequencies.data)
    term_vectors, mean_features = _fit_lsa(normalize(term_frequencies * idf), terms, topics, spelling)

    inputs = keras.Input((), dtype="string", name="texts")
    bag = tokenizers.WeightedBag(terms.tolist(), length, term_vectors.shape[1], units, use_bigrams)
    bag.idf.assign(idf)
    bag.topics.assign(term_vectors)
    lsa_features, trainable_features = bag(inputs)
    lsa_features = layers.normalize_features(keras.layers.Rescaling(1, (-mean_features).tolist())(lsa_features))
    trainable_features = keras.layers.Rescaling(layers.FEATURE_LENGTH)(trainable_features)
    return keras.Model(inputs, keras.layers.Concatenate()([lsa_features, trainable_features]), name="bag_of_words")


def _is_unspaced_script(texts: Any, length: int) -> bool:
    """Returns whether most tokens are single characters, in which case a real word spans several tokens."""
    sample = tf.constant(np.asarray(texts[:: len(texts) // _SCRIPT_SAMPLE_SIZE + 1], object), tf.string)
    split_words = functools.partial(tokenization.split_words, unspaced_scripts=True)
    words = tokenizers.split_truncated(sample, split_words, length).flat_values
    is_single_character = tf.strings.length(words, unit="UTF8_CHAR").numpy() == 1
    return len(words) > 0 and bool(is_single_character.mean() > _MIN_UNSPACED_FRACTION)


def _fit_lsa(
    tf_idf: sparse.sparray, terms: np.ndarray, component_count: int, spelling: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns term vectors of shape `[term_count, component_count]`, and the features of the mean text.

    Components that are weaker than the leading ones are scaled down.
    """
    character_ngrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), lowercase=False).fit_transform(terms)
    term_features = sparse.hstack([sparse.eye_array(len(terms)), spelling * character_ngrams])
    term_features = term_features.tocsr().astype(np.float32)
    term_similarity = linalg.aslinearoperator(term_features) @ linalg.aslinearoperator(term_features.T)
    tf_idf = tf_idf.astype(np.float32)
    mean = np.asarray(tf_idf.mean(0)).ravel()
    # Power iteration on the text similarities has the dimension of the vocabulary, not that of all the n-grams.
    vectors = np.random.default_rng(0).standard_normal((len(terms), 2 * component_count), np.float32)
    for _ in range(_POWER_ITERATIONS):
        basis = np.linalg.qr(tf_idf @ vectors - mean @ vectors).Q
        vectors = term_similarity @ (tf_idf.T @ basis - np.outer(mean, basis.sum(0)))
    variances, eigenvectors = np.linalg.eigh(basis.T @ (tf_idf @ vectors - mean @ vectors))
    components = np.argsort(-variances)[:component_count]
    stds = np.sqrt(variances[components].clip(min=1e-6 * variances.max() + 1e-12))
    scales = np.minimum(stds / stds[:_FULL_SCALE_COMPONENT_COUNT].min(), 1)
    vectors = vectors @ eigenvectors[:, components] / stds * scales
    return vectors, mean @ vectors
