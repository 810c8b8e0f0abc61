import errno
from unittest import mock

import numpy as np
from PIL import Image

from tests import helpers
from tests.labeling.sessions import SessionTestCase, make_edit, make_examples
from tfssl.data.readers import dispatch
from tfssl.data.source import TableOptions
from tfssl.labeling.label_store import Edit
from tfssl.labeling.label_table import SKIPPED, lock_output


def replace_first_texts(*texts):
    examples = make_examples()
    examples.inputs[: len(texts)] = texts
    return examples


class ResumeTest(SessionTestCase):
    def test_a_new_store_has_the_labels_skips_and_splits(self):
        store = self.open_store()
        for index in range(20):
            store.apply_edit(make_edit(index, "cat"))
        store.apply_edit(make_edit(int(np.flatnonzero(~store.is_reserved)[-1]), SKIPPED))
        self.assertEqual(self.open_store(class_names=()).records, store.records)
        self.assertEqual({row["split"] for row in self.read_rows()}, {"train", "test"})

    def test_labels_follow_their_texts_when_the_data_is_reordered(self):
        self.open_store().apply_edit(make_edit(0, "cat"))
        store = self.open_store(make_examples(inputs=make_examples().inputs[::-1]))
        self.assertEqual((store.get_label(0), store.get_label(119)), (None, "cat"))

    def test_awkward_texts_and_names_survive(self):
        examples = replace_first_texts("=1+1", 'a "b", c\r\nd', " '@x ", "日本語")
        store = self.open_store(examples, ["=cmd", "<b>"])
        for index in range(4):
            store.apply_edit(make_edit(index, "=cmd"))
        self.assertEqual(self.open_store(examples).records, store.records)
        self.assertEqual((self.read_rows()[0]["text"], self.read_labels()[0]), ("'=1+1", "'=cmd"))

    def test_the_row_of_a_removed_example_is_kept(self):
        store = self.open_store()
        for index in range(3):
            store.apply_edit(make_edit(index, "cat"))
        with self.assertLogs("tfssl", "WARNING"):
            self.open_store(replace_first_texts("new")).apply_edit(make_edit(5, "dog"))
        self.assertEqual([row["text"] for row in self.read_rows()], ["text 0", "text 1", "text 2", "text 5"])

    def test_labels_of_the_data_are_copied_and_can_be_corrected(self):
        examples = make_examples(labels=np.array(["cat", "dog", *[None] * 118]))
        self.open_store(examples).apply_edit(make_edit(1, "bird", previous="dog"))
        self.assertEqual(self.read_labels(), ["cat", "bird"])
        self.assertEqual(self.open_store(examples).get_label(1), "bird")

    def test_the_table_reader_gets_the_splits_with_the_options_of_the_data(self):
        options = TableOptions(text_column="body", encoding="cp1252")
        store = self.open_store(class_names=["café"], options=options)
        for index in range(20):
            store.apply_edit(make_edit(index, "café"))
        source = dispatch.read_source(self.output, table=options)
        self.assertEqual(source.class_names, ["café"])
        self.assertLen(source.splits["test"].labels, store.is_reserved[:20].sum())

    def test_an_array_image_is_saved_beside_the_table(self):
        examples = make_examples(inputs=helpers.make_images(120)[0])
        self.open_store(examples).apply_edit(make_edit(7, "cat"))
        with Image.open(self.output.parent / self.read_rows()[0]["file"]) as image:
            self.assertAllEqual(np.atleast_3d(image), examples.inputs[7])
        self.assertEqual(self.open_store(examples).get_label(7), "cat")


class FailureTest(SessionTestCase):
    def test_a_full_disk_changes_neither_the_file_nor_the_store(self):
        store = self.open_store()
        store.apply_edit(make_edit(0, "cat"))
        with (
            mock.patch("os.fsync", side_effect=OSError(errno.ENOSPC, "No space left on device")),
            self.assertRaisesUserError("No space left"),
        ):
            store.apply_edit(make_edit(1, "dog"))
        self.assertEqual((self.read_labels(), store.get_label(1)), (["cat"], None))
        store.apply_edit(make_edit(1, "dog"))
        self.assertEqual(self.read_labels(), ["cat", "dog"])

    def test_rejects_the_labels_of_another_data_set(self):
        self.open_store().apply_edit(make_edit(0, "cat"))
        with self.assertRaisesUserError("another data set"):
            self.open_store(replace_first_texts("other"))

    def test_rejects_a_table_with_other_columns(self):
        self.output.write_text("text,label,remark\ntext 0,cat,mine\n")
        with self.assertRaisesUserError("not a label table"):
            self.open_store()

    def test_does_not_overwrite_the_change_of_another_program(self):
        store = self.open_store()
        store.apply_edit(make_edit(0, "cat"))
        self.output.write_text(self.output.read_text().replace("cat", "bird"))
        with self.assertRaisesUserError("Another program"):
            store.apply_edit(make_edit(1, "dog"))

    def test_a_second_tab_cannot_overwrite_a_label_that_it_has_not_seen(self):
        store = self.open_store()
        store.apply_edit(make_edit(0, "cat"))
        with self.assertRaisesUserError("now has the label 'cat'"):
            store.apply_edit(make_edit(0, "dog"))

    def test_rejects_a_second_session(self):
        with lock_output(self.output), self.assertRaisesUserError("Another labelling"), lock_output(self.output):
            pass


class ClassTest(SessionTestCase):
    def test_merge_and_its_undo(self):
        store = self.open_store()
        store.apply_edit(make_edit(0, "cat"))
        store.apply_edit(make_edit(1, "dog"))
        merge = store.build_rename_edit("cat", " dog ")
        store.apply_edit(merge)
        self.assertEqual((self.read_labels(), store.class_names), (["dog", "dog"], ["dog", "bird"]))
        store.apply_edit(merge.build_inverse())
        self.assertEqual(self.read_labels(), ["cat", "dog"])

    def test_a_rename_may_change_only_the_case(self):
        store = self.open_store()
        store.apply_edit(store.build_rename_edit("cat", "Cat"))
        self.assertEqual(store.class_names, ["Cat", "dog", "bird"])

    def test_rejects_names_that_training_would_misread(self):
        for name, message in (("", "1 to 200"), ("n/a", "unlabelled"), ("Cat", "both the labels")):
            with self.assertRaisesUserError(message):
                self.open_store().apply_edit(Edit(add_classes=(name,)))
