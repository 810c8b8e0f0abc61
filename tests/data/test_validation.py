import shutil

from PIL import Image

import tfssl
from tests import helpers


class CheckTest(helpers.TestCase):
    def setUp(self):
        super().setUp()
        self.root = self.create_temp_directory()
        for seed in range(3):
            image = Image.fromarray(helpers.make_noise(6, 8, 3, seed=seed))
            image.resize((128, 96), Image.Resampling.BICUBIC).save(self.root / f"{seed}.png")

    def write_table(self, content, name="labels.csv"):
        (self.root / name).write_text(content)
        return self.root / name

    def test_lists_every_kind_of_problem(self):
        Image.open(self.root / "0.png").resize((64, 48)).save(self.root / "copy.jpg")
        (self.root / "corrupt.png").touch()
        test_directory = self.create_temp_directory()
        (test_directory / "z").mkdir()
        shutil.copy(self.root / "2.png", test_directory / "z")
        table = self.write_table("file,label\n0.png,a\ncopy.jpg,b\n1.png,b\n2.png,\ncorrupt.png,a\nmissing.png,a")
        result = tfssl.check(table, test=test_directory)
        self.assertEqual(result["counts"], {"train": {"a": 1, "b": 2, None: 1}, "test": {"z": 1}})
        expected = {
            "unreadable": ["train: corrupt.png"],
            "unmatched": ["train: missing.png"],
            "duplicates": [["train: 0.png", "train: copy.jpg"]],
            "conflicts": [["train: 0.png (a)", "train: copy.jpg (b)"]],
            "leaks": [["train: 2.png", "test: z/2.png"]],
            "unknown_classes": ["z"],
        }
        self.assertEqual(result["problems"], expected)

    def test_files_that_a_table_names_in_the_pool_are_no_problem(self):
        test = self.write_table("file,label\n2.png,a", "test.csv")
        result = tfssl.check(self.write_table("file,label\n0.png,a"), unlabeled=self.root, test=test)
        self.assertEqual(result["counts"], {"train": {"a": 1}, "unlabeled": {None: 1}, "test": {"a": 1}})
        self.assertFalse(any(result["problems"].values()))

    def test_lists_near_duplicate_texts(self):
        problems = tfssl.check((["Good film.", "Bad film", "good  FILM"], [0, 1, 0]))["problems"]
        self.assertEqual(problems["duplicates"], [["train: 0", "train: 2"]])

    def test_lists_leaked_groups(self):
        test = self.write_table("text,label,group\nz,a,first", "test.csv")
        result = tfssl.check(self.write_table("text,label,group\nx,a,first\ny,b,second"), test=test)
        self.assertEqual(result["problems"]["leaks"], [["group first"]])
