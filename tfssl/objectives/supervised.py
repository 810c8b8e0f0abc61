"""Cross-entropy on the labelled examples."""

from dataclasses import replace

import keras
import pydantic
import tensorflow as tf

from tfssl.augment import StrongAugmentation
from tfssl.data import Data
from tfssl.objectives import losses
from tfssl.objectives.base import BuildContext, Logs, Objective, RawBatch, Step, Views
from tfssl.objectives.requirements import Requirements
from tfssl.settings import Fraction, Settings

_LDAM_SCALE = 30


@keras.saving.register_keras_serializable("tfssl")
class Supervised(Objective):
    """Trains the classification head on the `labeled` view, which it makes and which Mix, LoRot and PGD modify.

    Args:
        weight: The factor on the loss.
        augment: A `RandAugment` to apply before the crop and flip, or a `TextAugment`.
        tsa: The schedule of training signal annealing, which masks the examples whose true class already has a
            probability above a rising threshold.
        ldam: Give rare classes larger margins, on a cosine head (Cao et al., 2019).
        drw: From this fraction of the stage on, weight classes by their inverse effective size. The paper uses 0.8.
    """

    class Options(Settings):
        """The keyword arguments of `Supervised`."""

        weight: pydantic.NonNegativeFloat = 1
        augment: StrongAugmentation | None = None
        tsa: losses.TsaSchedule | None = None
        ldam: bool = False
        drw: Fraction | None = None

    options: Options

    def get_requirements(self) -> Requirements:
        return replace(
            super().get_requirements(),
            uses_all_reduce=self.options.tsa is not None or self.options.drw is not None,
            cosine_scale=_LDAM_SCALE if self.options.ldam else None,
        )

    def attach(self, parts: BuildContext) -> None:
        self.class_counts = self.add_state("class_counts", [parts.class_count], 1)

    def observe(self, data: Data) -> None:
        self.class_counts.assign(data.class_counts)

    def make_views(self, views: Views, draw: RawBatch) -> None:
        inputs = draw.augment(draw.labeled, "labeled", self.options.augment)
        views["labeled"] = {"inputs": inputs, "targets": draw.targets}

    def score(self, step: Step) -> Logs:
        targets = step.views["labeled"]["targets"]
        logits = step.outputs["labeled"].logits
        logs = {"accuracy": losses.compute_accuracy(tf.argmax(targets, -1), logits)}
        weights = tf.ones_like(targets[:, 0])
        if self.options.tsa:
            threshold = losses.compute_tsa_threshold(self.options.tsa, step.progress, targets.shape[-1])
            weights = tf.cast(tf.reduce_sum(targets * tf.nn.softmax(logits), -1) <= threshold, tf.float32)
            logs["tsa_rate"] = tf.reduce_mean(weights)
        if self.options.drw is not None:
            class_weights = losses.compute_drw_weights(self.class_counts.value)
            weights *= tf.linalg.matvec(targets, tf.where(step.progress >= self.options.drw, class_weights, 1.0))
        if self.options.ldam:
            logits -= _LDAM_SCALE * losses.compute_ldam_margins(self.class_counts.value) * targets
        total_weight = tf.reduce_sum(weights)
        if self.get_requirements().uses_all_reduce:
            total_weight = step.compute_global_mean("supervised_total_weight", total_weight[None])
        loss = tf.math.divide_no_nan(tf.reduce_sum(weights * losses.cross_entropy(targets, logits)), total_weight)
        return {"loss/supervised": self.options.weight * loss, **logs}
