import os
from unittest import mock

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tfssl
from tests import helpers
from tfssl.data.readers import dispatch, tfds

IMAGES, LABELS = helpers.make_images(15)


class TfdsTest(helpers.TestCase, parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.root = self.create_temp_directory()
        self.enterContext(mock.patch.dict(os.environ, TFDS_DATA_DIR=str(self.root)))

    def write_dataset(self, splits=("train", "test"), shape=(12, 12, 3), **options):
        library = tfds._import_tfds()
        features = {
            "image": library.features.Image(shape=shape),
            "label": library.features.ClassLabel(names=list("rgb")),
        }
        records = tf.data.Dataset.from_tensor_slices({"image": IMAGES, "label": LABELS})
        library.dataset_builders.store_as_tfds_dataset(
            "colors",
            "1.0.0",
            library.features.FeaturesDict(features),
            dict(zip(splits, (records.take(9), records.skip(9).take(6)), strict=True)),
            data_dir=self.root,
            disable_shuffling=True,
            **options,
        )

    def test_name_and_directories_give_the_same_data(self):
        self.write_dataset(config="plain")
        for source in ("tfds:colors/plain", *(self.root / "colors" / name for name in ("", "plain", "plain/1.0.0"))):
            result = dispatch.read_source(source)
            self.assertEqual(result.class_names, ["r", "g", "b"])
            self.assertAllEqual(result.splits["test"].items, IMAGES[9:])

    @parameterized.parameters("tfrecord", "array_record")
    def test_images_of_variable_size_are_streamed(self, file_format):
        self.write_dataset(shape=(None, None, 3), file_format=file_format)
        self.assertIsInstance(dispatch.read_queries("tfds:colors").items, tfds.EncodedImages)
        data = tfssl.load_data("tfds:colors")
        self.assertAllEqual(np.asarray(data.test.inputs), IMAGES[9:])
        self.assertAllEqual(data.test.labels, LABELS[9:])

    def test_other_split_is_reported_and_can_be_selected(self):
        self.write_dataset(splits=("train", "extra"))
        with self.assertLogs("tfssl") as logs:
            dispatch.read_source("tfds:colors")
        self.assertIn("Ignored the splits 'extra'", logs.output[0])
        self.assertAllEqual(dispatch.read_queries("tfds:colors@extra").items, IMAGES[9:])

    def test_texts(self):
        library = tfds._import_tfds()
        features = {"text": library.features.Text(), "label": library.features.ClassLabel(names=["bad", "good"])}
        splits = {"train": tf.data.Dataset.from_tensors({"text": "très bien", "label": np.int64(1)})}
        library.dataset_builders.store_as_tfds_dataset(
            "moods", "1.0.0", library.features.FeaturesDict(features), splits, data_dir=self.root
        )
        examples = dispatch.read_queries("tfds:moods")
        self.assertEqual((list(examples.items), examples.labels), (["très bien".encode()], ["good"]))

    def test_versions_are_compared_as_numbers(self):
        for version in ("1.9.0", "1.10.0"):
            (self.root / version).mkdir()
            (self.root / version / "dataset_info.json").touch()
        self.assertEqual(tfds.find_prepared_directory(self.root), self.root / "1.10.0")

    def test_unknown_name_is_rejected(self):
        with self.assertRaisesUserError("'no_such_set'"):
            dispatch.read_source("tfds:no_such_set")
