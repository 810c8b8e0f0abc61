from unittest import mock

from absl.testing import parameterized

from tests import helpers
from tfssl.data.readers import path_matching


class PathMatchingTest(helpers.TestCase, parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.root = self.create_temp_directory().resolve()
        self.create_files("photos/may/0.png", "photos/june/0.png", "photos/june/crème (1).jpg")

    def create_files(self, *names):
        for name in names:
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).touch()

    def find_files(self, *names):
        return path_matching.find_files(names, self.root / "labels.csv")

    @parameterized.parameters(
        "photos/june/crème (1).jpg",
        "CRE\u0300ME (1)",
        "D:\\me\\June\\crème (1).JPG",
        "s3://bucket/june/crème (1).jpg",
        "https://example.com/june/cr%C3%A8me%20(1).jpg?signature=a/b",
        "/data/local-files/?d=june/cr%C3%A8me%20%281%29.jpg",
        "/data/upload/12/0f3a9c1d-cr%C3%A8me_1.jpg",
    )
    def test_reference_is_resolved(self, name):
        self.assertEqual(self.find_files(name), [self.root / "photos/june/crème (1).jpg"])

    def test_directory_distinguishes_equal_names(self):
        self.assertEqual(self.find_files("D:\\june\\0.png"), [self.root / "photos/june/0.png"])

    def test_ambiguous_name_is_rejected(self):
        with self.assertRaisesUserError("'0.png', which could be .*june/0.png or .*may/0.png"):
            self.find_files("0.png")

    def test_file_in_another_existing_directory_is_not_substituted(self):
        self.assertFalse(self.find_files("photos/may/crème (1).jpg")[0].exists())

    def test_each_path_is_split_once(self):
        names = [f"p{index}/front.png" for index in range(200)]
        self.create_files(*names)
        with mock.patch.object(path_matching, "_make_key", wraps=path_matching._make_key) as make_key:
            paths = self.find_files(*(f"C:/data/{name}" for name in names))
        self.assertEqual(paths, [self.root / name for name in names])
        self.assertEqual(make_key.call_count, 2 * len(names))
