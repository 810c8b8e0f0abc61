import functools
from unittest import mock

import numpy as np
import tensorflow as tf
from sklearn.neighbors import NearestCentroid

import tfssl
from tests import helpers
from tfssl.engine.validation import Validation
from tfssl.serving.prototypes import Prototypes
from tfssl.storage.run import TrainingRun

SMALL = {"backbone_options": {"width": 8}, "progress": False, "validations": 2}


def make_colored_images(classes, images_per_class, seed=0):
    """Each class has a colour of its own, which is the same for every seed."""
    labels = np.tile(classes, images_per_class)
    palette = helpers.make_noise(50, 1, 1, 3) // 4 * 3
    return palette[labels] + helpers.make_noise(len(labels), 12, 12, 3, seed=seed) // 16, labels


class FewShotRunTest(helpers.TestCase):
    def test_css(self):
        root = self.create_temp_directory()
        images, labels = make_colored_images(range(10), 10)
        np.savez(root / "data.npz", x_train=images, y_train=labels)
        objectives = {"prototype": {"projection": 16}, "simsiam": {"units": 16}}
        tfssl.train("css", root / "data.npz", root / "run", steps=32, objectives=objectives, **SMALL)
        run = TrainingRun(root / "run")
        with self.subTest("stages"):
            self.assertStagesTrainTheirLosses(run)
        with self.subTest("evaluation"):
            self.assertEvaluatesNovelClasses(run)
        with self.subTest("support"):
            self.assertClassifiesIntoSupportClasses(run)

    def assertStagesTrainTheirLosses(self, run):
        losses = {record["stage"]: {key for key in record if key.startswith("loss/")} for record in run.read_metrics()}
        expected = [{"loss/prototype"}, {"loss/simsiam", "loss/condition"}, {"loss/prototype", "loss/fusion"}]
        self.assertEqual(list(losses.values()), expected)
        self.assertEqual([run.load_backbone(stage).output_shape[1] for stage in losses], [8, 8, 16])

    def assertEvaluatesNovelClasses(self, run):
        metrics = run.read_result()["metrics"]
        self.assertEqual(tfssl.evaluate(run.path)["accuracy"], metrics["accuracy"])
        self.assertEqual(tfssl.evaluate(run.path, protocol="fewshot"), metrics["fewshot"])
        self.assertEqual((metrics["fewshot"]["classes"], metrics["fewshot"]["classes_seen_in_training"]), (2, []))
        self.assertGreater(metrics["fewshot"]["accuracy"], 0.8)
        base_class = run.get_trained_classes()[0]
        data = make_colored_images([int(base_class), 20, 21], 4)
        result = tfssl.evaluate(run.saved_model_path, data, "fewshot", shot=1)
        self.assertEqual((result["way"], result["query"], result["classes_seen_in_training"]), (3, 3, [base_class]))

    def assertClassifiesIntoSupportClasses(self, run):
        images, labels = make_colored_images([20, 21, 22], 3, seed=1)
        support = images[:7], np.array(["x", "y", "z"])[labels[:7] - 20]
        queries = make_colored_images([22, 20, 21], 2, seed=2)[0]
        predictions = tfssl.predict(run.path, queries, support)
        confidences = [prediction["confidence"] for prediction in predictions]
        self.assertEqual([prediction["label"] for prediction in predictions], list("zxyzxy"))
        self.assertAllClose(tfssl.predict(run.path, queries[:1], support)[0]["confidence"], confidences[0])
        export_path = self.create_temp_directory() / "export"
        tfssl.export(run.path, export_path, support=support)
        exported = tf.saved_model.load(export_path)
        outputs = exported.signatures["serving_default"](images=tf.constant(queries))
        self.assertAllEqual(outputs["label"], list("zxyzxy"))
        self.assertAllClose(np.max(outputs["probabilities"], -1), confidences, atol=1e-5)
        with self.assertRaisesUserError("classes"):
            tfssl.predict(run.path, queries, (images[:1], ["x"]))

    def test_best_weights_on_the_validation_classes_are_kept_across_a_resume(self):
        validated_classes = []
        validated_weights = []

        def compute_falling_accuracy(validation, examples):
            validated_classes.append(set(examples.labels))
            validated_weights.append(validation.model.backbone.get_weights())
            if len(validated_weights) == 2:
                raise KeyboardInterrupt
            return 1 / len(validated_weights)

        data = make_colored_images(range(10), 5)
        train = functools.partial(tfssl.train, "protonet", data, self.create_temp_directory(), steps=6, **SMALL)
        with mock.patch.object(Validation, "_compute_accuracy", compute_falling_accuracy):
            self.assertRaises(KeyboardInterrupt, train)
            result = train()
        run = TrainingRun(result["output"])
        self.assertEqual(validated_classes[0], set(map(int, run.config.classes.validation)))
        self.assertAllClose(run.load_backbone().get_weights(), validated_weights[0])
        self.assertNotAllClose(validated_weights[1][0], validated_weights[0][0])
        self.assertEqual(result["metrics"]["val_accuracy"], 1)

    def test_euclidean_prototypes_agree_with_scikit_learn(self):
        points = np.random.default_rng(0).normal(size=(60, 4)).astype("float32")
        labels = np.arange(10) % 3
        logits = Prototypes.from_embeddings(points[:10], labels, "abc", "euclidean").compute_logits(points)
        self.assertAllEqual(np.argmax(logits, -1), NearestCentroid().fit(points[:10], labels).predict(points))
