import shutil

import numpy as np
import tensorflow as tf
from absl.testing import parameterized
from PIL import Image

from tests import helpers
from tests.voc.synthetic_dataset import format_annotation, write_dataset
from tfssl.data.readers import tfds
from tfssl.voc import TASKS
from tfssl.voc.dataset import read_dataset
from tfssl.voc.samples import Objects


def list_ids(samples):
    return [sample.id for sample in samples]


class DatasetTest(helpers.TestCase, parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.root = write_dataset(self.create_temp_directory(), 10)

    def write_image_sets(self, kind="Main", **contents):
        (self.root / "ImageSets" / kind).mkdir(parents=True)
        for name, content in contents.items():
            (self.root / "ImageSets" / kind / f"{name}.txt").write_bytes(content.encode())

    def read_sample(self, sample_id, masks):
        dataset = read_dataset(str(self.root), masks)
        return next(sample for sample in dataset.train + dataset.test if sample.id == sample_id)

    @parameterized.parameters(("train", "val"), ("trainval", "test"), ("Train", "Validation"))
    def test_image_sets(self, train_set, test_set):
        self.write_image_sets(**{train_set: "\ufeff0\r\n1 \r\n\r\n", test_set: "2"})
        dataset = read_dataset(str(self.root), masks=False)
        self.assertEqual((list_ids(dataset.train), list_ids(dataset.test)), (["0", "1"], ["2"]))

    def test_overlapping_sets_are_rejected(self):
        self.write_image_sets(train="0\n1", val="1")
        with self.assertRaisesUserError("none in common"):
            read_dataset(str(self.root), masks=False)

    def test_only_image_set_gets_a_holdout(self):
        self.write_image_sets(default="0\n1\n2\n3\n4", box_default="0  1\n1 -1")
        dataset = read_dataset(str(self.root), masks=False)
        self.assertEqual((len(dataset.train), len(dataset.test)), (4, 1))

    def test_corners_and_difficult_objects(self):
        annotation = format_annotation(("box", 1, 1, 1, 48.0, 64), (" disc ", "", 49, 33, 200, 33))
        (self.root / "Annotations/0.xml").write_text(annotation, "utf-16")
        objects = self.read_sample("0", masks=False).objects
        self.assertAllClose(objects.boxes, [[0, 0, 0.5, 1], [0.5, 0.5, 1, 33 / 64]])
        self.assertAllEqual(TASKS["classification"](["box", "disc"], ()).encode_target(objects, None), [-1, 1])

    @parameterized.parameters(
        ("<annotation><object>", "no element found"),
        (format_annotation(("box", 0, 9, 1, 5, 5)), r"object 1 \(9, 1, 5, 5\) is reversed"),
        (format_annotation(("box", 0, 1, 1, "nan", 5)), "reversed or outside"),
        (format_annotation(("box", 0, 1, 1, "five", 5)), "'five'"),
        (format_annotation(("", 0, 1, 1, 5, 5)), "object 1 lacks its name"),
        (format_annotation(size=(64, 96)), "64x96, and the image has 96x64 .*EXIF"),
    )
    def test_malformed_annotation_is_named(self, content, message):
        (self.root / "Annotations/3.xml").write_text(content)
        with self.assertRaisesUserError(f"3.xml: .*{message}"):
            read_dataset(str(self.root), masks=False)

    @parameterized.parameters(5, 6, 7, 8)
    def test_labels_in_the_stored_orientation_are_rotated_with_the_image(self, orientation):
        exif = Image.Exif()
        exif[0x0112] = orientation
        with Image.open(self.root / "JPEGImages/0.jpg") as image:
            image.copy().save(self.root / "JPEGImages/0.jpg", exif=exif, quality=95)
        sample = self.read_sample("0", masks=False)
        is_red = sample.load_pixels((96, 64, 3))[..., 0] > 150
        y, x = np.nonzero(is_red)
        self.assertAllClose(sample.objects.boxes[0] * [64, 96, 64, 96], [x.min(), y.min(), x.max(), y.max()], atol=2)
        self.assertTrue(is_red[np.asarray(self.read_sample("0", masks=True).load_mask()) == 1].all())

    def write_rgb_masks(self):
        palette = np.zeros((256, 3), np.uint8)
        palette[[1, 2, 255]] = (200, 40, 90), (0, 0, 1), (224, 224, 192)
        for path in (self.root / "SegmentationClass").iterdir():
            Image.fromarray(palette[np.asarray(Image.open(path))]).save(path)
        (self.root / "class_names.txt").unlink()

    def test_cvat_rgb_masks(self):
        expected = np.asarray(self.read_sample("2", masks=True).load_mask())
        self.write_rgb_masks()
        (self.root / "labelmap.txt").write_text("# label:color\nbox:200,40,90::\nbackground:0,0,0::\ndisc:0,0,1::\n")
        self.assertEqual(read_dataset(str(self.root), masks=True).class_names, ["background", "box", "disc"])
        self.assertAllEqual(np.asarray(self.read_sample("2", masks=True).load_mask()), expected)

    def test_rgb_mask_must_have_listed_colors(self):
        self.write_rgb_masks()
        with self.assertRaisesUserError("png: a mask must be a palette"):
            read_dataset(str(self.root), masks=True)
        (self.root / "labelmap.txt").write_text("background:0,0,0::\nbox:200,40,90::\n")
        with self.assertRaisesUserError(r"colour \(0, 0, 1\) is not in labelmap.txt"):
            read_dataset(str(self.root), masks=True)

    def test_label_studio_layout(self):
        (self.root / "JPEGImages").rename(self.root / "images")
        self.assertLen(read_dataset(str(self.root), masks=False).train, 8)

    @parameterized.parameters((False, ["box", "disc"]), (True, ["background", "box", "disc"]))
    def test_roboflow_layout(self, masks, class_names):
        export = self.create_temp_directory()
        for index, split in enumerate(("train", "train", "valid")):
            (export / split).mkdir(exist_ok=True)
            shutil.copy(self.root / f"JPEGImages/{index}.jpg", export / split)
            shutil.copy(self.root / f"Annotations/{index}.xml", export / split)
            shutil.copy(self.root / f"SegmentationClass/{index}.png", export / split / f"{index}_mask.png")
        (export / "train/_classes.csv").write_text("Pixel Value, Class\n0, background\n1, box\n2, disc")
        dataset = read_dataset(str(export), masks)
        self.assertEqual((list_ids(dataset.train), list_ids(dataset.test)), (["train/0", "train/1"], ["valid/2"]))
        self.assertEqual(dataset.class_names, class_names)

    def test_tfds(self):
        library = tfds._import_tfds()
        features = library.features
        objects = {
            "bbox": features.BBoxFeature(),
            "label": features.ClassLabel(names=["a", "b"]),
            "is_difficult": np.bool_,
        }
        values = {"bbox": [[0.1, 0.2, 0.3, 0.4]], "label": np.int64([1]), "is_difficult": [True]}
        records = tf.data.Dataset.from_tensors({"image": helpers.make_noise(8, 12, 3), "objects": values})
        builder = library.dataset_builders.store_as_tfds_dataset(
            "synthetic_voc",
            "1.0.0",
            features.FeaturesDict({"image": features.Image(), "objects": features.Sequence(objects)}),
            dict.fromkeys(("train", "validation", "test"), records),
            data_dir=self.create_temp_directory(),
        )
        dataset = read_dataset(builder.data_dir, masks=False)
        self.assertEqual(
            (len(dataset.train), dataset.test[0].read_size(), dataset.class_names), (2, (12, 8), ["a", "b"])
        )
        self.assertAllClose(dataset.test[0].objects, Objects([[0.2, 0.1, 0.4, 0.3]], [1], [True]))
