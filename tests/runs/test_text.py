import subprocess
import sys

import keras

import tfssl
from tests import helpers
from tfssl.storage.run import open_run

PREDICT_WITH_TENSORFLOW_ALONE = """
import sys
sys.modules.update(keras=None, tfssl=None, tensorflow_text=None)
import tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
print(*model.signatures["serving_default"](texts=tf.constant(["So GREAT!", "dull, awful"]))["label"].numpy())
"""


class TextRunTest(helpers.TestCase):
    def test_run_from_a_table(self):
        root = self.create_temp_directory()
        texts, labels = helpers.make_texts(120)
        rows = zip(texts, [*labels[:40], *[""] * 80], strict=True)
        table = helpers.write_table(root / "data.csv", ("text", "label"), *rows, (" ", "good"))
        result = tfssl.train(data=table, output=root / "run", steps=60, progress=False)
        run = result["output"]
        counts = result["counts"]
        self.assertEqual(
            (counts["labeled"] + counts["test"], counts["unlabeled"], counts["unlabeled_used"]), (40, 80, 80)
        )
        self.assertEqual(result["left_out"]["unusable"], 1)
        self.assertEqual(tfssl.evaluate(run)["accuracy"], 1)
        self.assertEqual([prediction.get("label") for prediction in tfssl.predict(run, table)], [*labels, None])
        command = [sys.executable, "-c", PREDICT_WITH_TENSORFLOW_ALONE, f"{run}/saved_model"]
        process = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(process.stdout.strip(), "b'good' b'bad'", process.stderr)
        self.assertLess(tfssl.export(run, root / "export"), 1e-5)

    def test_images_and_image_protocols_are_rejected(self):
        run = helpers.FIXTURE.parent / "text"
        with self.assertRaisesUserError("images, where texts"):
            tfssl.predict(run, helpers.make_images()[0])
        with self.assertRaisesUserError("adversarial protocol works on images"):
            tfssl.evaluate(run, protocol="adversarial")

    def test_relevance_filter_drops_unrelated_texts(self):
        root = self.create_temp_directory()
        data = helpers.make_texts(40)
        tfssl.train("supervised", data, root / "labels_only", steps=60, progress=False)
        unlabeled = [*helpers.make_texts(80, seed=1)[0], *(f"unrelated {index}" for index in range(50))]
        relevance = {"run": root / "labels_only", "per_class": 40}
        result = tfssl.train(
            "uda", data, root / "run", unlabeled=unlabeled, relevance=relevance, steps=1, progress=False
        )
        self.assertEqual(result["counts"]["unlabeled"], 80)
        self.assertNotIn("unrelated", str(open_run(root / "run").load_classifier().get_config()))

    def test_keras_on_two_replicas(self):
        data = tfssl.load_data(helpers.make_texts(), unlabeled=helpers.make_texts(seed=1)[0])
        with helpers.get_mirrored_strategy().scope():
            backbone = tfssl.backbones.bag_of_words(data.training_inputs())
            model = tfssl.JointModel(backbone, data.class_names, [tfssl.Supervised(tsa="linear"), tfssl.UDA()])
            model.compile(keras.optimizers.Adam(0.03))
        model.fit(model.batches(data), steps_per_epoch=30, validation_data=data.test, verbose=0)
        self.assertAllEqual(model.predict(["great", "awful", "fine"], verbose=0).argmax(-1), [1, 0, 1])
