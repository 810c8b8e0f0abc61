from unittest import mock

import numpy as np
import pandas as pd
import tensorflow as tf
from absl.testing import parameterized
from PIL import Image

import tfssl
from tests import helpers
from tfssl.data.readers import dispatch

TEXTS = ["a", "b", "c"]


class ArraysTest(helpers.TestCase, parameterized.TestCase):
    def test_all_sources_give_the_same_images(self):
        root = self.create_temp_directory()
        images, labels = helpers.make_images()
        np.savez(root / "a.npz", x_train=images, y_train=labels)
        pairs = tf.data.Dataset.from_tensor_slices((images, labels))
        directory = helpers.write_image_directory(root / "images", names="012")
        paths = [str(directory / str(label) / f"{index}.png") for index, label in enumerate(labels)]
        expected = {image.tobytes(): label for image, label in zip(images, labels, strict=True)}
        for source in (
            root / "a.npz",
            (images, labels),
            (images.astype(float), labels.astype(str)),
            (list(map(Image.fromarray, images)), labels),
            (paths, labels),
            pairs,
            pairs.batch(7),
            pairs.map(lambda image, label: {"image": image, "label": label}),
            directory,
        ):
            data = tfssl.load_data(source, test=helpers.make_images(seed=1))
            self.assertEqual(data.class_names, ["0", "1", "2"])
            self.assertEqual({image.tobytes(): label for image, label in zip(*data.labeled, strict=True)}, expected)

    @parameterized.parameters(
        ([0, -1, 1],),
        ([0, None, 1],),
        (np.array([0, np.nan, 1]),),
        (["0", -1, "1"],),
        (np.array(["0", "unlabeled", "1"]),),
        (np.array(["0", np.nan, "1"], object),),
        (pd.Series([0, pd.NA, 1], dtype="Int64"),),
        (pd.Series(["0", pd.NA, "1"], dtype="string"),),
        (np.ma.masked_equal([0, 9, 1], 9),),
    )
    def test_marker_means_unlabeled(self, labels):
        self.assertEqual(dispatch.read_source((TEXTS, labels)).select_split().labels, ["0", None, "1"])

    def test_declared_class_is_never_a_marker(self):
        path = self.create_temp_directory() / "a.npz"
        np.savez(path, x_train=TEXTS, y_train=["None", "-1", "Mild"], class_names=["None", "Mild"])
        self.assertEqual(dispatch.read_source(path).select_split().labels, ["None", None, "Mild"])

    @parameterized.parameters((("a", "b"),), (pd.Series(["a", "b"]),), (np.array([["a"], ["b"]]),))
    def test_sequence_of_texts(self, inputs):
        self.assertEqual(list(dispatch.read_queries(inputs).items), ["a", "b"])

    def test_all_sources_give_the_same_texts(self):
        root = self.create_temp_directory()
        texts, labels = helpers.make_texts(10)
        for index, (text, label) in enumerate(zip(texts, labels, strict=True)):
            (root / label).mkdir(exist_ok=True)
            (root / label / f"{index}.txt").write_text(text, "utf-8-sig")
        for source in (root, tf.data.Dataset.from_tensor_slices((texts, labels)).batch(3), (np.array(texts), labels)):
            data = tfssl.load_data(source)
            self.assertCountEqual([*data.labeled.inputs, *data.test.inputs], texts)
            self.assertEqual(data.class_names, ["bad", "good"])

    def test_images_may_differ_in_size(self):
        images = [helpers.make_noise(16 + index, 16, 3, seed=index) for index in range(10)]
        self.assertEqual(tfssl.load_data((images, [0, 1] * 5), image_size=8).input_shape, (8, 8, 3))

    def test_invalid_data_is_rejected(self):
        root = self.create_temp_directory()
        images, labels = helpers.make_images()
        np.savez(root / "pickled.npz", x_train=np.array([{}]))
        for source, message in [
            (root / "missing", "does not exist"),
            (root / "pickled.npz", "plain arrays"),
            (root, "No images or .txt files in"),
            ((images / 255, labels), "0..255"),
            ((images, labels[1:]), "60 examples"),
            ((images, np.eye(3)[labels]), "not one-hot"),
            ((TEXTS, [[0], [0, 1], [1]]), "one class name or index for each example"),
            ((TEXTS, [0, 0.5, 1]), "Label 0.5 is not a class index"),
            ((images.transpose(0, 3, 1, 2), labels), "height, width"),
            (["a", images[0]], "mix texts with"),
            (["a.jpg", "b.jpg", "a text"], "Most inputs are image paths"),
            (["", " "], "Every text is empty"),
            (iter(TEXTS), "is of type list_iterator"),
            ([], "no examples"),
            (tf.data.Dataset.from_tensor_slices((images, labels)).repeat(), "never ends"),
        ]:
            with self.subTest(message), self.assertRaisesUserError(message):
                dispatch.read_source(source)

    def test_npz_larger_than_memory_is_rejected(self):
        path = helpers.write_npz(self.create_temp_directory() / "a.npz")
        with (
            mock.patch.object(np.lib.format, "read_array", side_effect=MemoryError("28.6 GiB")),
            self.assertRaisesUserError(r"does not fit in memory \(28.6 GiB\)"),
        ):
            dispatch.read_source(path)
