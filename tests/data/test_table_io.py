"""Tables as programs and people save them give the same cells, and written tables are read back unchanged."""

import datetime
import gzip
import json
import random
from pathlib import Path

import openpyxl
import pandas as pd
from absl.testing import parameterized

from tests import helpers
from tfssl.data import table_io
from tfssl.data.source import TableOptions
from tfssl.errors import UserError

CELLS = {"text": ["a, b", 'say "no"', "café"], "label": ["007", "1.50", ""]}
OUTPUT_NAMES = ("t.csv", "t.TSV", "t.xlsx", "t.parquet", "t.jsonl", "t.csv.gz", "t.jsonl.gz")


def read_cells(path, **options):
    table = table_io.read_table(path, TableOptions(**options))
    return {column.name.lower(): list(column.cells) for column in table.columns}


class TableTestCase(helpers.TestCase, parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.root = self.create_temp_directory()

    def write_file(self, content, name="t.csv"):
        path = self.root / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path


class DelimitedTest(TableTestCase):
    @parameterized.parameters(
        'text,label\n"a, b",007\n"say ""no""",1.50\ncafé,\n',
        '\ufeffText;LABEL\r\na, b;007\r\n"say ""no""";1.50\r\ncafé\r\n;\r\n\r\n',
        'sep=\t\nMy labels, 2020\n\n text \tlabel\n a, b\t 007 \nsay "no"\t1.50\ncafé\0\t',
        '"text", "label",\r"a, b" , "007" ,\r"say ""no""", "1.50",,,\r"café", "",\r',
        'File|export.csv\ntext|label\na, b|007\nsay "no"|1.50\ncafé|\n',
        '```csv\ntext,label\n"a, b",007\nsay "no",1.50\ncafé,\n```\n',
    )
    def test_dialects_give_the_same_cells(self, content):
        self.assertEqual(read_cells(self.write_file(content)), CELLS)

    @parameterized.parameters("cp1252", "utf-16")
    def test_other_encoding_must_be_named(self, encoding):
        path = self.write_file("text\tlabel\ncafé\t1".encode(encoding), "t.txt")
        with self.assertRaisesUserError("not UTF-8 .line [12].*`encoding`"):
            read_cells(path)
        self.assertEqual(read_cells(path, encoding=encoding), {"text": ["café"], "label": ["1"]})

    @parameterized.parameters(";", "\t")
    def test_column_name_inside_a_text_is_not_a_header(self, delimiter):
        path = self.write_file("text;label\nPlot, text, image, and music;pos\nDull;neg\n".replace(";", delimiter))
        self.assertEqual(read_cells(path)["label"], ["pos", "neg"])

    @parameterized.parameters(
        (['"Great film, I said', "boring", 'he is 6 foot 2"', "ok"],),
        (['"Wow", he said', '"open'],),
    )
    def test_stray_quotation_marks_do_not_merge_tsv_rows(self, texts):
        path = self.write_file("text\tlabel\n" + "".join(f"{text}\t1\n" for text in texts), "t.tsv")
        self.assertEqual(read_cells(path)["text"], texts)

    def test_quoted_tsv_field_may_span_lines(self):
        path = self.write_file('text\tlabel\n"two\nlines"\t1\nb\t0\n', "t.tsv")
        self.assertEqual(read_cells(path)["text"], ["two\nlines", "b"])

    def test_single_column_needs_no_quoting(self):
        path = self.write_file('text\ngood, very good\n"a, b"\n\nlast, one,\n')
        self.assertEqual(read_cells(path)["text"], ["good, very good", "a, b", "", "last, one,"])

    def test_position_selects_a_column_without_a_header(self):
        path = self.write_file("sport;a, b\npolitics;c\n")
        self.assertEqual(read_cells(path, text_column="#2"), {"#1": ["sport", "politics"], "#2": ["a, b", "c"]})

    @parameterized.parameters(
        ("text,label\nok,1\ngood, very,1", "t.csv", "row 3 has more cells"),
        ("text,label\nok,1\n" + "a," * 40 + "1", "t.csv", "row 3 has more cells"),
        ('text,label\n"open,1\nb,0', "t.csv", "line 2 starts a quoted field"),
        ('text,label\n"open,1\nb "x" y,0', "t.csv", "line 2 starts a quoted field"),
        ('text\tlabel\n"open\t1\nshort\nclose"\t0', "t.tsv", "may be separate rows"),
        ("text", "t.csv.gz", "Cannot read"),
        ("", "t.xlsx", "not an Excel workbook"),
        ("text", "t.parquet", "not a readable Parquet"),
        ('{"text": "a"}\n{"text"', "t.jsonl", "neither JSON Lines"),
        ("[1, 2]", "t.json", "one object for each example"),
    )
    def test_malformed_file_is_rejected(self, content, name, message):
        with self.assertRaisesUserError(message):
            read_cells(self.write_file(content, name))


class RecordsTest(TableTestCase):
    def test_json_keeps_the_type_of_each_value(self):
        records = [{"id": 2**60 + 1, "label": "007"}, {"id": None, "label": -1}, {"label": ["cat"], "id": 2.0}]
        expected = {"id": [str(2**60 + 1), "", "2"], "label": ["007", "-1", "cat"]}
        lines = gzip.compress("\n".join(map(json.dumps, records)).encode())
        self.assertEqual(read_cells(self.write_file(lines, "t.jsonl.gz")), expected)
        self.assertEqual(read_cells(self.write_file(json.dumps(records, indent=2), "t.json")), expected)

    def test_parquet_index_and_missing_values(self):
        frame = pd.DataFrame({"text": ["a", None], "label": [1, None]}, index=pd.Index([7, 9], name="id"))
        frame.to_parquet(self.root / "t.parquet")
        self.assertEqual(read_cells(self.root / "t.parquet"), {"id": ["7", "9"], "text": ["a", ""], "label": ["1", ""]})


class WorkbookTest(TableTestCase):
    def create_sheet(self, *rows):
        sheet = openpyxl.Workbook().active
        for row in rows:
            sheet.append(row)
        return sheet

    def save_workbook(self, sheet):
        sheet.parent.save(self.root / "t.xlsx")
        return self.root / "t.xlsx"

    def test_title_and_notes_sheet_are_skipped(self):
        sheet = self.create_sheet(["Labels"], [], ["Text", "label"], ["a\nb", "007"], [12, 3], ["c", None])
        sheet.parent.create_sheet("Notes", 0).append(["Labelled in May"])
        self.assertEqual(
            read_cells(self.save_workbook(sheet)), {"text": ["a\nb", "12", "c"], "label": ["007", "3", ""]}
        )

    def test_merged_range_applies_to_each_row(self):
        sheet = self.create_sheet(["text", "label"], ["a", "cat"], ["b"], ["c"], ["d"])
        sheet.merge_cells("B2:B4")
        self.assertEqual(read_cells(self.save_workbook(sheet))["label"], ["cat", "cat", "cat", ""])

    def test_leading_zeros_and_dates_are_read_as_displayed(self):
        sheet = self.create_sheet(["text", "label"], ["a", 7], ["b", datetime.date(2024, 3, 1)])
        sheet["B2"].number_format = "000"
        self.assertEqual(read_cells(self.save_workbook(sheet))["label"], ["007", "2024-03-01"])

    @parameterized.parameters(("#N/A", "B3 contains the error #N/A"), ('=LOWER("CAT")', "B3 is a formula"))
    def test_cell_without_a_value_invalidates_only_its_column(self, value, message):
        path = self.save_workbook(self.create_sheet(["text", "label"], ["a", "cat"], ["b", value]))
        text_column, label_column = table_io.read_table(path).columns
        self.assertIsNone(text_column.error)
        self.assertIn(message, label_column.error)

    def test_two_data_sheets_are_rejected(self):
        sheet = self.create_sheet(["text"], ["a"])
        sheet.parent.copy_worksheet(sheet)
        with self.assertRaisesUserError("several sheets of data"):
            read_cells(self.save_workbook(sheet))


class WriterTest(TableTestCase):
    @parameterized.parameters(*OUTPUT_NAMES)
    def test_random_texts_are_read_back_unchanged(self, name):
        generator = random.Random(0)
        pieces = [*"\"',;|=+-@ \né𝄞\x1b", "a", "007", "#N/A", "_x0041_", "text", "null"]
        texts = ["".join(generator.choices(pieces, k=generator.randint(1, 5))).strip() for _ in range(300)]
        table_io.write_table(self.root / name, ["text", "id"], zip(texts, range(300), strict=True))
        self.assertEqual(read_cells(self.root / name), {"text": texts, "id": list(map(str, range(300)))})

    def test_formula_is_written_as_text(self):
        rows = [["=1+1"], ["@x"], ["-1"], ["+a"], ["it's"]]
        table_io.write_table(self.root / "t.csv", ["text"], rows)
        self.assertEqual((self.root / "t.csv").read_text().split()[1:], ["'=1+1", "'@x", "-1", "'+a", "it's"])
        table_io.write_table(self.root / "t.xlsx", ["text"], rows)
        cell = openpyxl.load_workbook(self.root / "t.xlsx").active["A2"]
        self.assertEqual((cell.value, cell.data_type), ("=1+1", "s"))

    def test_parquet_column_may_start_with_missing_values(self):
        table_io.write_table(self.root / "t.parquet", ["confidence"], [[None]] * 9000 + [[0.25]] * 9000)
        self.assertEqual(pd.read_parquet(self.root / "t.parquet")["confidence"].sum(), 2250)

    @parameterized.parameters(*OUTPUT_NAMES)
    def test_failure_keeps_the_previous_file(self, name):
        def generate_rows():
            yield ["a"]
            raise UserError("interrupted")

        path = self.write_file("previous", name)
        with self.assertRaisesUserError("interrupted"):
            table_io.write_table(path, ["text"], generate_rows())
        self.assertEqual((path.read_text(), list(self.root.iterdir())), ("previous", [path]))

    def test_text_too_long_for_a_workbook_is_not_truncated(self):
        with self.assertRaisesUserError("at most 32,767 characters"):
            table_io.write_table(self.root / "t.xlsx", ["text"], [["a" * 40_000]])

    @parameterized.parameters("picks.html", "picks", "picks.xlsx.gz")
    def test_unknown_suffix_is_rejected(self, name):
        with self.assertRaisesUserError("`output` must end in .csv"):
            table_io.validate_table_path(name)

    def test_home_directory_is_expanded(self):
        self.assertEqual(table_io.validate_table_path("~/a.csv"), Path.home() / "a.csv")
