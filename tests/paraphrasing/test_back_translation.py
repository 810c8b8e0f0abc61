import sys
from unittest import mock

from absl.testing import parameterized

import tfssl
from tests import helpers
from tfssl.data.readers.table import read_paraphrases
from tfssl.data.source import TableOptions
from tfssl.paraphrasing import back_translation

TEXTS = ["This one gets lost.", "=A formula, it seems.", *(f"Sentence number {i}. And more." for i in range(6))]


def translate_to_upper_case(pieces, temperature, seed):
    return ["?" if "lost" in piece else piece.upper() for piece in pieces]


class BackTranslationTest(helpers.TestCase, parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.root = self.create_temp_directory()

    def patch_translator(self, successful_call_count=100):
        def translate_or_interrupt(*arguments):
            if translator.call_count > successful_call_count:
                raise KeyboardInterrupt
            return translate_to_upper_case(*arguments)

        translator = mock.Mock(side_effect=translate_or_interrupt)
        return mock.patch.multiple(back_translation, Translator=lambda *_: translator, _CHUNK_CHARACTER_COUNT=90)

    @parameterized.parameters("out.csv", "out.xlsx", "out.jsonl.gz")
    def test_interrupted_table_is_resumed(self, name):
        output = self.root / name
        with self.patch_translator(successful_call_count=2), self.assertRaises(KeyboardInterrupt):
            tfssl.paraphrase(TEXTS, output)
        self.assertLen(read_paraphrases(output), 3)
        with self.patch_translator():
            self.assertEqual(tfssl.paraphrase(TEXTS, output, preview=1), [(TEXTS[3], TEXTS[3].upper())])
            self.assertEmpty(tfssl.paraphrase(TEXTS, output))
        self.assertEqual(read_paraphrases(output), {text: [text.upper()] for text in TEXTS} | {TEXTS[0]: [TEXTS[0]]})

    def test_implausible_translation_is_replaced_by_the_original(self):
        with self.patch_translator():
            self.assertEqual(tfssl.paraphrase(TEXTS, preview=1), [(TEXTS[0], TEXTS[0])])

    def test_table_options_apply_to_the_input_and_the_output(self):
        (self.root / "data.csv").write_text("avis,note\nUn café très agréable.,5\n", "cp1252")
        options = {"text_column": "avis", "encoding": "cp1252"}
        with self.patch_translator():
            tfssl.paraphrase(self.root / "data.csv", self.root / "out.csv", **options)
        paraphrases = read_paraphrases(self.root / "out.csv", table=TableOptions(**options))
        self.assertEqual(paraphrases, {"Un café très agréable.": ["UN CAFÉ TRÈS AGRÉABLE."]})

    @parameterized.parameters("text,label\nmine,1\n", "text,paraphrase\nmine,my own\n")
    def test_input_is_never_overwritten(self, content):
        path = self.root / "data.csv"
        path.write_text(content)
        with self.assertRaisesUserError("not a table of paraphrases"):
            tfssl.paraphrase(path, path)

    def test_missing_extra_is_named(self):
        with mock.patch.dict(sys.modules, transformers=None), self.assertRaisesUserError(r"\[translate\]"):
            tfssl.paraphrase(TEXTS)
