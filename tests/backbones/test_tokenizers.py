import keras
import numpy as np
import pytest
import tensorflow as tf
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import KNeighborsClassifier

from tests import helpers
from tfssl import backbones
from tfssl.augment import tokenization
from tfssl.backbones.tokenizers import WeightedBag, WordPieces, split_truncated

TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "un", "una", "##ff", "##able", "##a", "cafe", "!", "中", "a"]


def tokenize_texts(layer, texts):
    outputs = layer(tf.constant(texts))
    sequences = zip(outputs["token_ids"].numpy(), outputs["padding_mask"].numpy(), strict=True)
    return [" ".join(TOKENS[token_id] for token_id in token_ids[mask > 0]) for token_ids, mask in sequences]


def test_word_pieces_match_the_longest_prefix_and_replace_unknown_words():
    layer = WordPieces(TOKENS, 20, lowercase=True)
    expected = ["[CLS] una ##ff ##able cafe ! 中 [SEP]", "[CLS] [UNK] un [UNK] [SEP]", "[CLS] [SEP]"]
    assert tokenize_texts(layer, ["Unaffable Café!中", "unaffx un " + "a" * 101, " "]) == expected


def test_word_pieces_accept_an_empty_text_in_a_static_batch():
    assert tokenize_texts(tf.function(WordPieces(TOKENS, 20, lowercase=True)), [""]) == ["[CLS] [SEP]"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, "[CLS] ##ff ##able ! [SEP]"), ({"truncation": "right", "prefix": "un "}, "[CLS] un a a [SEP]")],
)
def test_word_pieces_truncate_long_texts(options, expected):
    layer = WordPieces(TOKENS, 5, lowercase=True, **options)
    assert tokenize_texts(layer, ["a a cafe unaffable !"]) == [expected]


@pytest.mark.parametrize("truncation", ["left", "right"])
def test_split_truncated_equals_splitting_the_whole_text(truncation):
    fragments = ["word ", "é", "中", " " * 300, "<br />", "x" * 40, "!"]
    rng = np.random.default_rng(0)
    texts = tf.constant(["".join(rng.choice(fragments, count)) for count in (0, 5, 200, 3000)])
    words = tokenization.split_words(texts).to_list()
    expected = [row[-50:] if truncation == "left" else row[:50] for row in words]
    assert split_truncated(texts, tokenization.split_words, 50, truncation).to_list() == expected


def test_split_truncated_does_not_split_the_discarded_part():
    byte_counts = []

    def split_and_count(texts):
        byte_counts.append(int(tf.reduce_sum(tf.strings.length(texts))))
        return tf.strings.split(texts)

    split_truncated(tf.constant(["word " * 200_000]), split_and_count, 1000)
    assert sum(byte_counts) < 10_000


def test_weighted_bag_matches_scikit_learn():
    texts = ["red red blue", "green blue", "red violet", ""]
    reference = TfidfVectorizer(sublinear_tf=True).fit(texts[:2])
    bag = WeightedBag(list(reference.get_feature_names_out()), 10, 3, 1, pairs=False)
    bag.idf.assign(reference.idf_)
    bag.topics.assign(np.eye(3))
    np.testing.assert_allclose(bag(tf.constant(texts))[0], reference.transform(texts).toarray(), atol=1e-6)


@pytest.mark.parametrize(
    "words", [list("abcdefghijkl"), ["日本", "本日", "東京", "京東", "ねこ", "こね", "กา", "าก", "ab", "cd", "e", "f"]]
)
def test_bag_of_words_embeds_cooccurring_words_close_together(words):
    groups = np.array(words, object).reshape(2, 6)
    rng = np.random.default_rng(0)
    backbone = backbones.bag_of_words([" ".join(rng.choice(groups[index % 2], 4)) for index in range(80)], topics=1)
    classifier = KNeighborsClassifier(1).fit(backbone(tf.constant(groups[:, 0])), [0, 1])
    predictions = classifier.predict(backbone(tf.constant(groups[:, 1:].ravel())))
    np.testing.assert_array_equal(predictions, np.repeat([0, 1], 5))


def test_saved_bag_of_words_reads_the_last_words(tmp_path):
    backbone = backbones.bag_of_words(helpers.make_texts()[0], length=3)
    backbone.save(tmp_path / "bag.keras")
    features = keras.saving.load_model(tmp_path / "bag.keras")(tf.constant(["awful dull the great fine"]))
    np.testing.assert_allclose(features, backbone(tf.constant(["The GREAT fine"])), atol=1e-6)
