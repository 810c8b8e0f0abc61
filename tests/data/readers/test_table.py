import json

import pandas as pd
from absl.testing import parameterized

import tfssl
from tests import helpers
from tfssl.data.readers import dispatch
from tfssl.data.source import FORMAT_1_TABLE_OPTIONS, TableOptions


class TableTest(helpers.TestCase, parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.root = self.create_temp_directory()
        for name in ("a.jpg", "b c.jpg"):
            (self.root / name).touch()

    def write_table(self, content, name="t.csv"):
        (self.root / name).write_text(content, "utf-8")
        return self.root / name

    def read_pairs(self, content, name="t.csv", **options):
        examples = dispatch.read_source(self.write_table(content, name), table=TableOptions(**options)).select_split()
        return [(getattr(x, "name", x), label) for x, label in zip(examples.items, examples.labels, strict=True)]

    def read_labels(self, labels, **options):
        content = "text,label\n" + "".join(f"text {index},{label}\n" for index, label in enumerate(labels))
        return [label for _, label in self.read_pairs(content, **options)]

    @parameterized.parameters("text,category", "Sentence,Class", "review,labels", "Comment Text,target")
    def test_conventional_text_columns(self, header):
        self.assertEqual(self.read_pairs(f"{header}\ngood,pos\nbad,neg"), [("good", "pos"), ("bad", "neg")])

    @parameterized.parameters("filename,class", "image_id,label", "filepath,category", "id,label")
    def test_conventional_file_columns(self, header):
        self.assertEqual(self.read_pairs(f"{header}\na,cat\nB C.JPG,dog"), [("a.jpg", "cat"), ("b c.jpg", "dog")])

    def test_named_columns_take_precedence(self):
        content = "text,label,avis,group\nx,y,good,pos\nx,y,bad,neg"
        pairs = self.read_pairs(content, text_column="avis", label_column="Group")
        self.assertEqual(pairs, [("good", "pos"), ("bad", "neg")])

    def test_option_chooses_between_texts_and_images(self):
        content = "text,label,image\ngood,pos,a.jpg"
        self.assertEqual(self.read_pairs(content, text_column="text"), [("good", "pos")])
        self.assertEqual(self.read_pairs(content, file_column="image"), [("a.jpg", "pos")])

    @parameterized.parameters(
        ("text,mood\na,x\nb,y", "no label column. Its columns are 'text', 'mood'. Set `label_column`"),
        ("avis,label\na,x", "Its columns are 'avis', 'label'. Set `text_column` or `file_column`"),
        ("good,pos\nbad,neg", "if the table has no header"),
        ("text,class,category\na,x,y", "'class', 'category'. Set `label_column`"),
        ("text,label,image\na,x,a.jpg", "Set `text_column` to read the texts, or `file_column`"),
        ("text,label\na.jpg,x", "contains image file names"),
        ("text,label,Label\na,1,2", "two columns named 'label'"),
        ("text,label\na,good\nb,GOOD", "both the labels"),
        ("text,label\na,good\nb,good.", "both the labels"),
        ("text,label\na,good\nb,ｇｏｏｄ", "both the labels"),
        ("text,label\na,good\nb,#REF!", "row 3 has the spreadsheet error #REF!"),
        ("text,label\na,1\nb,2\nTotal,3", "row 4 is a row of totals"),
        ("text,label,split\na,x,train\nb,y,tset", "contains 'tset'"),
        ("file,cat,dog\na.jpg,1,1", "row 2 has a 1 in several class columns"),
        ('text,label\na,"{""choices"": [""x"", ""y""]}"', "row 2 has several labels"),
        ("id,label,confidence\na.jpg,cat,0.9", "no column of texts or files"),
        ("id,label\n17,cat", "its ids name no files"),
        ("text,label\n,x", "only empty cells in the column 'text'"),
        ("text,label\n", "no rows"),
        ("", "is empty"),
    )
    def test_ambiguous_table_is_rejected(self, content, message):
        with self.assertRaisesUserError(message):
            self.read_pairs(content)

    @parameterized.parameters("label_column", "id_column", "group_column")
    def test_named_column_is_required_only_in_the_main_table(self, name):
        path = self.write_table("text\na\nb")
        options = TableOptions(**{name: "absent"})
        with self.assertRaisesUserError(f"no column 'absent'.*`{name}`"):
            dispatch.read_source(path, table=options)
        self.assertLen(dispatch.read_queries(path, table=options).items, 2)
        self.assertLen(dispatch.read_unlabeled_source(path, table=options).select_split().items, 2)

    @parameterized.parameters(
        "", "-1", "-1.0", "nan", "NaN", "N/A", "#N/A", "NA", "NULL", "None", "?", "-", "Unlabeled"
    )
    def test_marker_means_unlabeled(self, marker):
        self.assertEqual(self.read_labels(["pos", marker, "neg"]), ["pos", None, "neg"])

    @parameterized.parameters("-1 1", "-1 0 +1", "-2 -1 0", "+ -", "EU NA", "none racism", "007 1.5", "a A", "C C++ C#")
    def test_class_names_that_resemble_markers_are_kept(self, labels):
        self.assertEqual(self.read_labels(labels.split()), labels.split())

    def test_marker_is_reported_and_can_be_a_class(self):
        with self.assertLogs("tfssl") as logs:
            self.assertEqual(self.read_labels(["-1", "0", "1"]), [None, "0", "1"])
        self.assertRegex(logs.output[0], "1 examples with the label '-1' are unlabelled.*no_label")
        self.assertEqual(self.read_labels(["-1", "0", "1"], no_label=""), ["-1", "0", "1"])
        self.assertEqual(self.read_labels(["x", "0", "todo"], no_label="x,todo"), [None, "0", None])

    def test_integer_labels_have_one_spelling(self):
        self.assertEqual(self.read_labels(["1.0", "1", "", "1.2E+01", "０"]), ["1", "1", None, "12", "0"])

    def test_row_without_an_input_adds_no_class(self):
        path = self.write_table("file,label\n,kg\na.jpg,cat\nfile,label\nb c.jpg,dog")
        self.assertEqual(dispatch.read_source(path).class_names, ["cat", "dog"])

    def test_row_of_dashes_is_not_an_example(self):
        self.assertEqual(self.read_pairs("file,label\n,-\na.jpg,cat"), [("a.jpg", "cat")])

    def test_texts_are_normalized(self):
        self.assertEqual(self.read_pairs("text\nau\xa0cafe\u0301"), [("au café", None)])

    def test_group_spellings_are_unified(self):
        path = self.write_table("text,label,Patient ID\na,x,P1\nb,y,ｐ1\nc,x,n/a\nd,y,2 000")
        self.assertEqual(dispatch.read_source(path).select_split().groups, ["P1", "P1", "", "2000"])

    @parameterized.parameters(
        ("id,text\n2,good\n\n007,bad", ["2", "007"]),
        ("text\nfirst\n\nthird\n\n", [0, 1, 2]),
        ("file\n./a.jpg\n\nb c", ["./a.jpg", "b c"]),
        ("text,label,split\na,#REF!,train\nb,y,test\nc,Y,train", [0, 1, 2]),
    )
    def test_query_ids(self, content, expected):
        self.assertEqual(list(dispatch.read_queries(self.write_table(content)).ids), expected)

    def test_blank_row_is_counted_but_is_no_training_example(self):
        path = self.write_table("text,label\na,x\n,\nb,y")
        self.assertEqual(list(dispatch.read_source(path).select_split().ids), [0, 2])

    def test_split_column(self):
        path = self.write_table("text,label,split\na,x,Train\nb,y,\nc,x,dev\nd,y,test\ne,y,unlabeled")
        splits = dispatch.read_source(path).splits
        self.assertEqual(
            {name: (list(split.ids), split.labels) for name, split in splits.items()},
            {"train": ([0, 1], ["x", "y"]), "val": ([2], ["x"]), "test": ([3], ["y"]), "unlabeled": ([4], [None])},
        )

    def test_format_1_options_keep_the_released_rules(self):
        path = self.write_table("text,label,split,patient\ne\u0301,-1,train,p\nb,0.0,test,p\nc,NA,test,q")
        examples = dispatch.read_source(path, table=FORMAT_1_TABLE_OPTIONS).select_split()
        self.assertEqual((list(examples.items), examples.labels), (["e\u0301", "b", "c"], ["-1", "0.0", "NA"]))
        self.assertIsNone(examples.groups)

    def test_roboflow_one_hot_table(self):
        pairs = self.read_pairs("filename, cat, dog, Unlabeled\na.jpg, 0, 1, 0\nb c.jpg, 0, 0, 1")
        self.assertEqual(pairs, [("a.jpg", "dog"), ("b c.jpg", None)])

    def test_label_studio_csv(self):
        content = (
            '"annotation_id","annotator","choice","created_at","id","image","lead_time"\n'
            '1,"1","cat","2024-01-01T10:00:00Z",11,"/data/upload/3/0f3a9c1d-b_c.jpg",1.5\n'
            '"","","","",12,"/data/local-files/?d=photos/a.jpg",""\n'
        )
        self.assertEqual(self.read_pairs(content), [("b c.jpg", "cat"), ("a.jpg", None)])

    def test_label_studio_json(self):
        result = [{"from_name": "sentiment", "type": "choices", "value": {"choices": ["pos"]}}]
        tasks = [
            {"id": 1, "data": {"text": "good"}, "annotations": [{"result": result}, {"result": result}]},
            {"id": 2, "data": {"text": "skipped"}, "annotations": [{"result": result, "was_cancelled": True}]},
        ]
        self.assertEqual(self.read_pairs(json.dumps(tasks), "t.json"), [("good", "pos"), ("skipped", None)])

    def test_cvat_tags(self):
        content = '<annotations><image name="a.jpg"><tag label="cat"/></image><image name="b c.jpg"/></annotations>'
        self.assertEqual(self.read_pairs(content, "annotations.xml"), [("a.jpg", "cat"), ("b c.jpg", None)])

    def test_data_frame(self):
        frame = pd.DataFrame({"sentence": ["a", "b", "c"], "label": [0, None, 1]})
        self.assertEqual(dispatch.read_source(frame).select_split().labels, ["0", None, "1"])

    def test_paraphrases_come_from_a_column_and_from_a_file(self):
        data = self.write_table("text,label,paraphrase\na,0,A\nb,1,")
        paraphrases = self.write_table("text,paraphrase\nb,B\nb,BB", "paraphrases.csv")
        self.assertEqual(tfssl.load_data(data, paraphrases=paraphrases).paraphrases, {"a": ["A"], "b": ["B", "BB"]})

    def test_paraphrase_table_must_have_both_columns(self):
        with self.assertRaisesUserError("must have the columns text and paraphrase, but has 'text', 'label'"):
            tfssl.load_data(helpers.make_texts(), paraphrases=self.write_table("text,label\na,b"))
