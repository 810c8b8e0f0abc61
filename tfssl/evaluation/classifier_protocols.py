"""Protocols that evaluate a run's classifier."""

from typing import Any

import keras
import numpy as np
import pydantic
import tensorflow as tf

from tfssl.augment import rotation, seeds
from tfssl.backbones.inference import choose_batch_size
from tfssl.errors import UserError
from tfssl.evaluation import metrics
from tfssl.evaluation.base import EvaluationContext, EvaluationProtocol
from tfssl.objectives import losses
from tfssl.objectives.pgd import Attack


class Accuracy(EvaluationProtocol):
    """Accuracy with its 95% interval, the majority rate, the balanced accuracy, and the accuracy of each class."""

    def evaluate(self, context: EvaluationContext) -> dict[str, Any]:
        predictor = context.get_classifier_predictor()
        test, _, unknown_class_count = context.load_test_split()
        probabilities = predictor(test.inputs)["probabilities"]
        results = metrics.compute_classification_metrics(probabilities, test.labels, predictor.class_names)
        return {**results, "count": len(test.labels), "unknown_class_count": unknown_class_count}


class OOD(EvaluationProtocol):
    """How well the KL score separates the run's test examples from the outliers in `data`.

    Attributes:
        inliers: A source of inliers, to use instead of the run's test set.
    """

    inliers: str | None = None

    def evaluate(self, context: EvaluationContext) -> dict[str, Any]:
        if context.source is None:
            raise UserError("The ood protocol needs outliers. Set `data` to examples of none of the run's classes.")
        predictor = context.get_classifier_predictor()
        inliers = context.load_inputs(self.inliers) if self.inliers else context.run.load_test_set().inputs
        outliers = context.load_inputs(context.source)
        results = metrics.compute_outlier_metrics(predictor(inliers)["ood_score"], predictor(outliers)["ood_score"])
        return {**results, "inliers": len(inliers), "outliers": len(outliers)}


class Adversarial(EvaluationProtocol):
    """Accuracy under an L-infinity PGD attack on the classification loss. The default is PGD-20 at 8/255.

    Attributes:
        epsilon: The largest change of a pixel, on the scale 0..255.
        step_size: The change of a pixel in one step, on the same scale.
        steps: The number of steps.
        count: The largest number of test examples to attack.
    """

    needs_pixels = True
    epsilon: pydantic.NonNegativeFloat = 8
    step_size: pydantic.PositiveFloat = 2
    steps: pydantic.PositiveInt = 20
    count: pydantic.PositiveInt = 1000

    def evaluate(self, context: EvaluationContext) -> dict[str, Any]:
        test = context.load_test_set()
        test = test.take(np.random.default_rng(0).permutation(len(test.labels))[: self.count])
        classifier = context.run.load_classifier()
        logit_model = keras.Model(classifier.input, classifier.get_layer("class_logits").output)
        attack = Attack(epsilon=self.epsilon, step_size=self.step_size, steps=self.steps)

        @tf.function(reduce_retracing=True, autograph=False)
        def evaluate_batch(batch_index: tf.Tensor, images: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
            def compute_loss(inputs: tf.Tensor) -> tf.Tensor:
                return tf.reduce_sum(losses.cross_entropy(labels, logit_model(inputs)))

            images = tf.cast(images, tf.float32)
            attacked = attack(compute_loss, images, seeds.derive_seed([0, 0], batch_index))
            predictions = [tf.argmax(logit_model(inputs), -1, labels.dtype) for inputs in (images, attacked)]
            return tf.stack(predictions) == labels

        dataset = tf.data.Dataset.from_tensor_slices((np.asarray(test.inputs), test.labels))
        batches = dataset.batch(choose_batch_size(test.inputs)).enumerate()
        clean_correct, attacked_correct = np.hstack([evaluate_batch(index, *batch) for index, batch in batches])
        return {
            **metrics.compute_accuracy(attacked_correct),
            "clean_accuracy": float(clean_correct.mean()),
            "count": len(clean_correct),
        }


class Affinity(EvaluationProtocol):
    """Accuracy on transformed images divided by accuracy on clean ones, for a model trained without the transform."""

    needs_pixels = True

    def evaluate(self, context: EvaluationContext) -> dict[str, Any]:
        predictor = context.get_classifier_predictor()
        test = context.load_test_set()
        images = np.asarray(test.inputs)
        seed = [0, 0]

        def compute_accuracy(inputs: Any) -> float:
            return float(np.mean(predictor(np.asarray(inputs))["probabilities"].argmax(-1) == test.labels))

        # Rotations are sampled as in training, so a quarter of the images are unchanged.
        transformed = {
            "lorot_i": rotation.lorot(images, seed, "i", box_per_image=True)[0],
            "lorot_e": rotation.lorot(images, seed, "e")[0],
            "rotation": rotation.rotate_by_label(images, seeds.sample_integers(seed, "angle", [len(images)], 4)),
        }
        accuracy = compute_accuracy(images)
        affinity = {
            name: compute_accuracy(inputs) / accuracy if accuracy else None for name, inputs in transformed.items()
        }
        return {"accuracy": accuracy, "affinity": affinity}
