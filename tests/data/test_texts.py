from tests import helpers
from tfssl.data import texts


class TextsTest(helpers.TestCase):
    def test_chunk_of_only_empty_texts_is_accepted(self):
        _, is_usable = texts.decode_texts(["", None, float("nan"), " "])
        self.assertFalse(is_usable.any())

    def test_too_long_text_is_named_by_its_id(self):
        with self.assertRaisesUserError("Text 4000 has 1,000,001 characters"):
            texts.decode_texts(["a", "b" * 1_000_001], ids=[3999, 4000])

    def test_leading_missing_values_do_not_hide_texts(self):
        self.assertTrue(texts.are_texts([None] * 200 + ["a"]))
