import os
from unittest import mock

from absl.testing import parameterized

from tests import helpers
from tfssl.data.readers import dispatch, file_listing
from tfssl.data.source import TableOptions

CLASS_FILES = [f"{name}/{index}.png" for name in ("cat", "dog") for index in range(4)]
TEXT_FILES = [f"{name}/review{index}.txt" for name in ("neg", "pos") for index in range(4)]


class DirectoryTest(helpers.TestCase, parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.root = self.create_temp_directory()

    def create_files(self, *names):
        for name in names:
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).touch()

    def read_labels(self):
        return {name: split.labels for name, split in dispatch.read_source(self.root).splits.items()}

    def read_ids(self):
        return dispatch.read_source(self.root).select_split().ids

    def test_system_entries_are_skipped_and_links_are_followed(self):
        self.create_files("train/0.png", "cre\u0300me/2020/0.png", "train/@eaDir/0.png", "train/._0.png", "Thumbs.db")
        other_directory = self.create_temp_directory()
        (other_directory / "0.png").touch()
        (self.root / "linked").symlink_to(other_directory)
        (self.root / "linked/loop").symlink_to(self.root)
        self.addCleanup((self.root / "linked").unlink)
        self.addCleanup((other_directory / "loop").unlink)
        os.mkfifo(self.root / "train/pipe.png")
        self.assertEqual(self.read_labels(), {"train": ["crème", "linked", "train"]})

    @parameterized.parameters(
        "runs/uda-1/run.json runs/uda-1/config.yaml runs/uda-1/pictures/a.png",
        "cmp/plan.json cmp/uda/run.json cmp/uda/config.yaml cmp/uda/pictures/a.png",
        "export/saved_model.pb export/assets/vocabulary.txt",
        f"cat/masks/{file_listing.OUTPUT_MARKER} cat/masks/a.png",
        "cache/a.png",
    )
    def test_own_outputs_are_not_data(self, names):
        self.create_files(*CLASS_FILES, *names.split())
        with mock.patch.dict(os.environ, TFSSL_CACHE=str(self.root / "cache")), self.assertNoLogs("tfssl"):
            self.assertEqual(self.read_ids(), CLASS_FILES)
            self.assertEqual(dispatch.read_queries(self.root).ids, CLASS_FILES)

    def test_run_directory_is_rejected(self):
        self.create_files("run.json", "config.yaml", "pictures/a.png")
        with self.assertRaisesUserError("is an output of tfssl"):
            self.read_ids()

    @parameterized.parameters("unlabeled", "Unlabelled", "_unlabeled", "no_label", "-1", "None", "nan", "unsup")
    def test_marker_directory_is_unlabeled(self, name):
        self.create_files("cat/0.png", "dog/0.png", f"{name}/0.png")
        self.assertCountEqual(self.read_labels()["train"], ["cat", "dog", None])

    @parameterized.parameters(("train", "valid", "test"), ("Training", "dev", "testing"))
    def test_split_directories(self, train, val, test):
        self.create_files(f"{train}/10/0.png", f"{train}/2/0.png", f"{val}/2/0.png", f"{test}/10/0.png")
        self.assertEqual(self.read_labels(), {"train": ["2", "10"], "val": ["2"], "test": ["10"]})
        self.assertEqual(dispatch.read_source(self.root).class_names, ["2", "10"])

    def test_evaluation_prefers_the_validation_split_to_the_training_split(self):
        self.create_files("train/a/0.png", "valid/a/0.png")
        self.assertEqual(dispatch.read_queries(self.root, labeled=True).ids, ["valid/a/0.png"])

    def test_directory_in_another_role_is_not_a_class(self):
        self.create_files(*CLASS_FILES, "rest/0.png")
        self.assertEqual(dispatch.read_source(self.root, [self.root / "rest"]).class_names, ["cat", "dog"])

    def test_split_beside_classes_is_rejected(self):
        self.create_files(*CLASS_FILES, "test/cat/0.png")
        with self.assertRaisesUserError("test contains class directories"):
            self.read_ids()

    def test_repeated_subdirectories_are_reported(self):
        self.create_files(*(f"{day}/{name}" for day in ("may", "june") for name in CLASS_FILES))
        with self.assertLogs("tfssl") as logs:
            self.read_ids()
        self.assertIn("not their subdirectories ('cat', 'dog')", logs.output[0])

    def test_one_image_does_not_hide_texts(self):
        self.create_files(*TEXT_FILES, "logo.png", "README.txt")
        with self.assertLogs("tfssl") as logs:
            self.assertEqual(self.read_ids(), TEXT_FILES)
        self.assertIn("Ignored 1 images, such as logo.png", logs.output[0])

    def test_annotation_files_and_licences_are_not_texts(self):
        self.create_files(*CLASS_FILES, *(name.replace(".png", ".txt") for name in CLASS_FILES), "LICENSE.txt")
        with self.assertNoLogs("tfssl"):
            self.assertEqual(self.read_ids(), CLASS_FILES)

    def test_mixture_of_images_and_texts_is_rejected(self):
        self.create_files(*CLASS_FILES, *TEXT_FILES)
        with self.assertRaisesUserError("8 images, .* and 8 .txt files"):
            self.read_ids()

    def test_encoding_applies_to_text_files(self):
        (self.root / "a.txt").write_text("café", "cp1252")
        self.assertEqual(list(dispatch.read_queries(self.root, table=TableOptions(encoding="cp1252")).items), ["café"])

    def test_roboflow_export(self):
        self.create_files("train/a.jpg", "train/b.jpg", "valid/c.jpg", "README.roboflow.txt")
        (self.root / "train/_classes.csv").write_text("filename, cat, dog\na.jpg, 1, 0\nb.jpg, 0, 1\n")
        (self.root / "valid/_classes.csv").write_text("filename, cat, dog\nc.jpg, 0, 1\n")
        self.assertEqual(self.read_labels(), {"train": ["cat", "dog"], "val": ["dog"]})

    def test_cvat_export(self):
        self.create_files("images/Train/a.jpg", "images/Test/a.jpg")
        images = (f'<image name="a.jpg" subset="{name}"><tag label="cat"/></image>' for name in ("Train", "Test"))
        (self.root / "annotations.xml").write_text(f"<annotations>{''.join(images)}</annotations>")
        self.assertEqual(dispatch.read_source(self.root).splits["test"].items, [self.root / "images/Test/a.jpg"])
