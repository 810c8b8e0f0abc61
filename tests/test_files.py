import os
from unittest import mock

from tests import helpers
from tfssl import files


class FilesTest(helpers.TestCase):
    def setUp(self):
        super().setUp()
        self.root = self.create_temp_directory()
        self.path = self.root / "old.csv"
        self.path.write_text("old")

    def test_failed_write_leaves_the_old_file(self):
        with self.assertRaises(OSError), files.atomic_write(self.path) as temporary_path:
            temporary_path.write_text("new")
            raise OSError
        self.assertEqual([path.read_text() for path in self.root.iterdir()], ["old"])

    def test_write_through_a_link_replaces_its_target(self):
        (self.root / "link.csv").symlink_to(self.path)
        with files.atomic_write(self.root / "link.csv") as temporary_path:
            temporary_path.write_text("new")
        self.assertEqual(self.path.read_text(), "new")

    def test_home_directory_is_expanded(self):
        with mock.patch.dict(os.environ, HOME=str(self.root)):
            self.assertEqual(files.validate_output_path("~/new/a.csv"), self.root / "new/a.csv")

    def test_input_is_rejected_under_any_name(self):
        (self.root / "symbolic.csv").symlink_to(self.path)
        (self.root / "hard.csv").hardlink_to(self.path)
        for name in ("old.csv", "symbolic.csv", "hard.csv"):
            with self.assertRaisesUserError("also an input"):
                files.validate_output_path(self.root / name, [None, [1], self.path])

    def test_path_below_a_file_is_rejected(self):
        with self.assertRaisesUserError("is not a directory"):
            files.validate_output_path(self.path / "a/b.csv")
