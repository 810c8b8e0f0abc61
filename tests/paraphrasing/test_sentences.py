from tests import helpers
from tfssl.paraphrasing import sentences


class SentencesTest(helpers.TestCase):
    def test_html_line_breaks_separate_sentences(self):
        self.assertEqual(sentences.split_text("One here.<br /><br />Two, too!"), ["One here.", "Two, too!"])

    def test_long_piece_is_split_at_the_first_applicable_separator(self):
        pieces = sentences.split_long_pieces(["a; " + "b" * 200 + "; " + "c, " * 40])
        self.assertEqual(pieces, ["a; " + "b" * 200 + ";", ("c, " * 40).strip()])

    def test_piece_without_punctuation_is_split_by_length(self):
        self.assertEqual([len(piece) for piece in sentences.split_long_pieces(["word " * 60])], [104, 104, 89])
        self.assertEqual([len(piece) for piece in sentences.split_long_pieces(["x" * 310])], [101, 101, 101, 7])
