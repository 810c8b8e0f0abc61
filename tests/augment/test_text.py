import collections
import unicodedata

import numpy as np
import tensorflow as tf

from tests import helpers
from tfssl.augment import RandAugment, TextAugment, TextAugmenter, tokenization

TEXTS = np.array(["the cat sat", "the dog sat", "the cat ran"], object)


def decode_strings(strings):
    return [string.decode() for string in strings.numpy()]


class WordsTest(helpers.TestCase):
    def test_split(self):
        (outputs,) = tokenization.split_words(["It's <br />good\xa0—\u200b中文 ね!"])
        self.assertEqual(decode_strings(outputs), ["It", "'", "s", "good", "—", "中", "文", "ね", "!"])

    def test_link_tags_are_removed_and_prose_is_kept(self):
        link, prose = tokenization.split_words(['<a class="b" href="x">see</a>', "paid <a lot, value > price"])
        self.assertEqual(decode_strings(link), ["see"])
        self.assertEqual(decode_strings(prose), ["paid", "<", "a", "lot", ",", "value", ">", "price"])

    def test_normalization_agrees_with_unicodedata(self):
        texts = ["Déjà VU", "De\u0301ja\u0300", "한국어", "हिन्दी", "plain", ""]
        expected = [unicodedata.normalize("NFD", text.lower()) for text in texts]
        self.assertEqual(decode_strings(tokenization.normalize_texts(texts, strip_accents=False)), expected)
        self.assertEqual(
            decode_strings(tokenization.normalize_texts(texts[:2], strip_accents=True)), ["deja vu", "deja"]
        )


class TextAugmenterTest(helpers.TestCase):
    def test_worked_example(self):
        augmenter = TextAugmenter(TEXTS)
        vocabulary, idf, distribution = augmenter.statistics
        self.assertEqual(list(vocabulary), ["the", "cat", "sat", "dog", "ran"])
        self.assertAllClose(idf, [0, 0.405465, 0.405465, 1.098612, 1.098612])
        self.assertAllClose(distribution, [0.656289, 0.171856, 0.171856, 0, 0])
        probabilities = augmenter.compute_replacement_probabilities(
            tokenization.split_words(["The dog sat", "", "cat sat"]), 0.7
        )
        self.assertAllClose(probabilities, [1, 0, 0.812391, 0, 0])

    def test_replacements_follow_the_probabilities(self):
        augment = tf.function(lambda texts, policy: TextAugmenter(TEXTS)(texts, [1, 2], TextAugment(policy=policy)))
        outputs = np.array([text.split() for text in decode_strings(augment(tf.fill([2000], "the dog sat"), "tfidf"))])
        self.assertEqual(set(outputs[:, 1]), {"dog"})
        self.assertAllClose(np.mean(outputs[:, 0] == "the"), 0.656, atol=0.04)
        *outputs, short = decode_strings(augment(tf.constant(["x y z"] * 1000 + ["x y"]), "uniform"))
        counts = collections.Counter(" ".join(outputs).split())
        self.assertAllClose([counts["x"] / 1000, counts["ran"] / 3000], [0.3, 0.7 / 5], atol=0.04)
        self.assertEqual(short, "x y")

    def test_long_text_keeps_only_its_ends(self):
        texts = tf.constant(["début " + "thé " * 250_000 + "fin", "", "the cat"])
        outputs = decode_strings(TextAugmenter(TEXTS)(texts, [1, 2], TextAugment(policy="tfidf", probability=1e-9)))
        self.assertRegex(outputs[0], "^début .{11900,12000} fin$")
        self.assertEqual(outputs[1:], ["", "the cat"])

    def test_paraphrases(self):
        augmenter = TextAugmenter(TEXTS, {"a": ["b", "c"], "d": ["e"]})
        outputs = decode_strings(
            augmenter(tf.constant(["d", "f", *"a" * 20]), [1, 2], augmenter.default_strong_augmentation)
        )
        self.assertEqual((outputs[:2], set(outputs[2:])), (["e", "f"], {"b", "c"}))
        with self.assertRaisesUserError("no paraphrases"):
            TextAugmenter(TEXTS)(tf.constant(["a"]), [1, 2], augmenter.default_strong_augmentation)
        with self.assertRaisesUserError("RandAugment is for images"):
            augmenter(tf.constant(["a"]), [1, 2], RandAugment())
