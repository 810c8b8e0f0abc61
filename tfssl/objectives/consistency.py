"""The base class of the objectives that train an augmented example on the pseudo-label of its clean version."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import keras
import numpy as np
import pydantic
import tensorflow as tf
from scipy import stats

from tfssl.augment import StrongAugmentation
from tfssl.backbones import graph_utils
from tfssl.data import Data
from tfssl.objectives import label_shift, losses
from tfssl.objectives.base import BuildContext, Logs, Objective, RawBatch, Step, Views
from tfssl.objectives.requirements import Requirements
from tfssl.objectives.supervised import Supervised
from tfssl.settings import Settings

_ALIGNMENT_DECAY = 0.95
_MIN_MASK_RATE = 0.05
_MIN_EFFECTIVE_CLASS_FRACTION = 0.4  # Relative to the effective number of classes of the labels.


class Consistency(Objective):
    """Trains strongly augmented examples on targets that a subclass derives from their clean versions' logits.

    By default the clean examples get a separate forward pass without gradients, and masked examples get no second
    pass. The loss equals the papers'; the difference is which examples share BatchNorm statistics.
    """

    class Options(Settings):
        """The options of every consistency objective.

        Attributes:
            weight: The factor on the loss.
            augment: The strong augmentation. By default UDA's RandAugment, or for texts TF-IDF word replacement.
            align: Shift the clean predictions towards the class frequencies of the labels, as ReMixMatch does. In a
                short run this keeps the easy classes from taking over the pseudo-labels. "auto" does so only if a test
                finds no difference between the class frequencies of the labels and of the unlabelled examples.
                If it finds one and BatchNorm is being trained, the unlabelled examples are not used at all, since the
                statistics of skewed batches corrupt their pseudo-labels.
            single_pass: Run the labelled, clean and augmented examples in one forward pass, as the papers do.
            copies: Fill the unlabelled batch with this many augmented copies of fewer examples, as ReMixMatch does.
                The copies share one pseudo-label, so the clean pass shrinks by this factor.
        """

        weight: pydantic.NonNegativeFloat = 1
        augment: StrongAugmentation | None = None
        align: bool | Literal["auto"] = False
        single_pass: bool = False
        copies: pydantic.PositiveInt = 1

    options: Options
    needs_unlabeled = True
    _has_unlabeled_examples = True
    _skips_alignment = False

    def targets(self, clean_logits: tf.Tensor, step: Step) -> tuple[tf.Tensor, tf.Tensor]:
        """Computes the pseudo-labels. It is called once a step.

        Args:
            clean_logits: The logits of the clean examples, of shape `[batch_size, class_count]`.
            step: The current step.

        Returns:
            The target distributions, of the same shape, and each example's weight in [0, 1], of shape `[batch_size]`.
        """
        raise NotImplementedError

    def compute_auxiliary_losses(self, step: Step, weights: tf.Tensor) -> Logs:
        """Returns further losses. `weights` has one entry for each example of `step.outputs["augmented"]`."""
        return {}

    @property
    def uses_single_pass(self) -> bool:
        """Whether the clean examples are part of the shared forward pass."""
        return self.options.single_pass

    @property
    def masks_examples(self) -> bool:
        """Whether `targets` gives enough examples a weight of 0 for skipping them to save time."""
        return True

    def get_requirements(self) -> Requirements:
        requirements = super().get_requirements()
        return replace(requirements, excludes=(Consistency,), unlabeled_batch_multiple=self.options.copies)

    def attach(self, parts: BuildContext) -> None:
        self.label_distribution = self.add_class_distribution("label_distribution", parts)
        self.prediction_distribution = self.add_class_distribution("prediction_distribution", parts)
        self._detect_label_shift = lambda: False
        trains_batch_norm = any(
            isinstance(layer, keras.layers.BatchNormalization) and layer.trainable
            for layer in graph_utils.iter_leaf_layers(parts.backbone)
        )
        has_supervised_loss = any(isinstance(objective, Supervised) for objective in parts.objectives)
        self._ignores_skewed_pool = trains_batch_norm and has_supervised_loss

    def add_class_distribution(self, name: str, parts: BuildContext) -> keras.Variable:
        """Creates a non-trainable variable that starts as the uniform distribution over the classes."""
        return self.add_state(name, [parts.class_count], 1 / parts.class_count)

    def observe(self, data: Data) -> None:
        self.label_distribution.assign(data.class_counts / data.class_counts.sum())
        self._has_unlabeled_examples = data.counts["unlabeled"] > 0
        self._detect_label_shift = functools.cache(functools.partial(label_shift.detect_label_shift, data))
        if self.options.align == "auto":
            self._skips_alignment = self._detect_label_shift()
            self.needs_unlabeled = not (self._detect_label_shift() and self._ignores_skewed_pool)

    def make_views(self, views: Views, draw: RawBatch) -> None:
        if not self.needs_unlabeled:
            return
        examples = tf.convert_to_tensor(draw.unlabeled)[:: self.options.copies]
        views["clean"] = {"inputs": draw.augment(examples, "clean")}
        strong = self.options.augment or draw.augmenter.default_strong_augmentation
        views["augmented"] = {"inputs": draw.augment(self._repeat_for_copies(examples), "augmented", strong)}

    def prepare(self, step: Step) -> None:
        if self.uses_single_pass or not self.needs_unlabeled:
            return
        clean_logits = step.network(step.views.pop("clean")["inputs"]).logits
        step.views["augmented"] |= self._compute_pseudo_labels(clean_logits, step)
        if self.masks_examples:
            step.skip_masked_examples("augmented", step.views["augmented"]["weights"])

    def score(self, step: Step) -> Logs:
        if not self.needs_unlabeled:
            return {}
        view = step.views["augmented"]
        if self.uses_single_pass:
            view = self._compute_pseudo_labels(tf.stop_gradient(step.outputs["clean"].logits), step)
        pseudo_labels = view["pseudo_labels"]
        weights = view["weights"]
        selected_weights = tf.gather(weights, view["indices"])
        logits = step.outputs["augmented"].logits
        divergences = losses.kl_divergence(tf.gather(pseudo_labels, view["indices"]), logits)
        loss = tf.reduce_sum(selected_weights * divergences) / tf.cast(tf.size(weights), tf.float32)
        class_counts = tf.linalg.matvec(losses.hard_labels(pseudo_labels), weights, transpose_a=True)
        return {
            "loss/consistency": self.options.weight * loss,
            **self.compute_auxiliary_losses(step, selected_weights),
            "mask_rate": tf.reduce_mean(weights),
            "pseudo_label_counts": step.replica_count * class_counts,
        }

    def get_replica_averaged_variables(self) -> list[keras.Variable]:
        return [self.prediction_distribution] if self.options.align else []

    def get_warnings(self, logs: Mapping[str, Any]) -> dict[str, str]:
        if not self._has_unlabeled_examples:
            return {}
        if not self.needs_unlabeled:
            return {
                "skewed": "The unlabelled examples were not used: they differ from the labelled ones in their class "
                "frequencies, which can make a short run worse. Label a random sample of them, or set the objective's "
                "`align` to false and check with `tfssl compare` that they help."
            }
        mask_rate = logs.get("mask_rate", 1)
        if mask_rate < _MIN_MASK_RATE:
            return {
                "idle": f"Only {mask_rate:.0%} of the unlabelled examples are confident enough to count, so they are "
                "nearly idle. Train for longer, lower the threshold, or try another method."
            }
        counts = np.array(logs.get("pseudo_label_counts", [1]))
        used_count = np.exp(stats.entropy(counts))
        expected_count = np.exp(stats.entropy(self.label_distribution.numpy()))
        uses_few_classes = len(counts) > 1 and used_count - 1 < _MIN_EFFECTIVE_CLASS_FRACTION * (expected_count - 1)
        if uses_few_classes and not self._detect_label_shift():
            return {
                "collapsed": f"The pseudo-labels have collapsed onto about {used_count:.0f} of {len(counts)} classes. "
                "The unlabelled examples may be of other classes: check with `tfssl compare` that they help."
            }
        return {}

    def _compute_pseudo_labels(self, clean_logits: tf.Tensor, step: Step) -> dict[str, tf.Tensor]:
        if self.options.align and not self._skips_alignment:
            clean_logits = self._align_logits(clean_logits)
        pseudo_labels, weights = map(self._repeat_for_copies, self.targets(clean_logits, step))
        return {"pseudo_labels": pseudo_labels, "weights": weights, "indices": tf.range(tf.size(weights))}

    def _align_logits(self, logits: tf.Tensor) -> tf.Tensor:
        shift = tf.math.log(self.label_distribution.value / (self.prediction_distribution.value + 1e-6))
        batch_distribution = tf.reduce_mean(tf.nn.softmax(logits / losses.UDA_TEMPERATURE), 0)
        losses.update_moving_average(self.prediction_distribution, batch_distribution, _ALIGNMENT_DECAY)
        return logits + shift

    def _repeat_for_copies(self, batch: tf.Tensor) -> tf.Tensor:
        return tf.repeat(batch, self.options.copies, 0) if self.options.copies > 1 else batch
