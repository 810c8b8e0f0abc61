import numpy as np
from absl.testing import parameterized

import tfssl
from tests import helpers


class SuggestTest(helpers.TestCase, parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.root = self.create_temp_directory()

    def test_run_selects_unlabeled_images_and_finds_a_wrong_label(self):
        images = helpers.write_image_directory(self.root / "images", names=("0", "1", "2"), seed=5)
        (images / "0/0.png").rename(images / "1/0.png")
        helpers.write_image_directory(images, names=["unlabeled"], count=30, seed=6)
        suggestions = tfssl.suggest(helpers.FIXTURE / "saved_model", images, 6, self.root / "new/next.csv")
        self.assertEqual(suggestions["label_issues"], [{"id": "1/0.png", "label": "1", "predicted_label": "0"}])
        self.assertTrue(all(name.startswith("unlabeled/") for name in suggestions["ids"]))
        self.assertEqual(suggestions["table"][0], ["file", "label", "id", "predicted_label", "confidence"])
        self.assertEqual((self.root / "new/next.html").read_text().count("<img"), 7)
        with self.assertRaisesUserError("may hold your labels"):
            tfssl.suggest(helpers.FIXTURE, images, 6, self.root / "new/next.csv")

    def test_filled_table_trains_beside_the_earlier_labels(self):
        labeled = helpers.write_image_directory(self.root / "labeled", count=30)
        pool = helpers.write_image_directory(self.root / "pool", names=["."], count=20, seed=1)
        header, *rows = tfssl.suggest(data=pool, count=4, output=self.root / "next.csv")["table"]
        helpers.write_table(self.root / "next.csv", header, *([row[0], "a", *row[2:]] for row in rows))
        data = tfssl.load_data(labeled, pool, more_labels=[self.root / "next.csv"], holdout=False)
        self.assertEqual((data.counts["labeled"], data.counts["unlabeled"]), (34, 16))

    def test_first_selection_covers_every_class_without_a_run_or_a_download(self):
        images, labels = helpers.make_images(90)
        self.assertCountEqual(labels[tfssl.suggest(data=images, count=3)["ids"]], [0, 1, 2])

    def test_texts_keep_their_ids_and_get_predictions_from_their_own_labels(self):
        texts, labels = helpers.make_texts(60)
        rows = [(f"t{index}", text, labels[index] if index < 20 else "") for index, text in enumerate(texts)]
        table = helpers.write_table(self.root / "texts.csv", ("id", "text", "label"), *rows)
        _, *selected = tfssl.suggest(data=table, count=5)["table"]
        self.assertLen(selected, 5)
        for text, _, example_id, predicted_label, _ in selected:
            index = int(example_id[1:])
            self.assertGreaterEqual(index, 20)
            self.assertEqual((text, predicted_label), (texts[index], labels[index]))

    @parameterized.parameters("next.html", "next.docx")
    def test_output_that_is_no_table_is_rejected(self, name):
        with self.assertRaisesUserError("`output`"):
            tfssl.suggest(data=helpers.make_images()[0], output=self.root / name)
        self.assertEmpty(list(self.root.iterdir()))


class EmbedTest(helpers.TestCase):
    def test_run_embeds_every_readable_image(self):
        root = self.create_temp_directory()
        images = helpers.write_image_directory(root / "images", count=6)
        (images / "a/broken.png").touch()
        status, _, stderr = helpers.run_cli("embed", helpers.FIXTURE, f"--data={images}", f"--output={root}/a.npz")
        self.assertEqual(status, 0, stderr)
        with np.load(root / "a.npz") as arrays:
            self.assertEqual(arrays["ids"].tolist(), ["a/0.png", "a/3.png", "b/1.png", "b/4.png", "c/2.png", "c/5.png"])
            expected = tfssl.embed(helpers.FIXTURE / "model.keras", helpers.make_images(6)[0])["embeddings"]
            self.assertAllClose(arrays["embeddings"], expected[[0, 3, 1, 4, 2, 5]], atol=1e-4)
