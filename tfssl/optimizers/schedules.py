"""The progress of a run, and the learning rate as a function of it."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import keras
import tensorflow as tf

DecayName = Literal["linear", "cosine", "uda_cosine", "bert_linear", "constant"]


def compute_progress(step: int | tf.Tensor, total_steps: int | tf.Tensor) -> tf.Tensor:
    """Returns the completed fraction of a run, as float32 in [0, 1]. Learning rates and loss ramps all use it."""
    return tf.minimum(tf.cast(step, tf.float32) / tf.cast(total_steps, tf.float32), 1)


@keras.saving.register_keras_serializable("tfssl", name="_Schedule")
class WarmupDecaySchedule(keras.optimizers.schedules.LearningRateSchedule):
    """A linear warm-up, followed by a decay and optional stepwise drops.

    Args:
        settings: The `learning_rate`, `warmup`, `schedule` and `drops` of a `tfssl.Optimizer`, as JSON values.
        steps: The length of the run.
    """

    def __init__(self, settings: Mapping[str, Any], steps: int) -> None:
        self.settings = dict(settings)
        self.steps = steps

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        progress = compute_progress(step, self.steps)
        warmup = self.settings["warmup"]
        learning_rate = self.settings["learning_rate"] * _compute_decay(self.settings["schedule"], progress, warmup)
        drop_factor = 1.0
        for start, factor in sorted((float(start), factor) for start, factor in self.settings["drops"].items()):
            drop_factor = tf.where(progress >= start, float(factor), drop_factor)
        learning_rate *= drop_factor
        if warmup:
            learning_rate *= tf.minimum((progress + compute_progress(1, self.steps)) / warmup, 1)
        return learning_rate

    def get_config(self) -> dict[str, Any]:
        return {"settings": self.settings, "steps": self.steps}


def _compute_decay(name: DecayName, progress: tf.Tensor, warmup: float) -> tf.Tensor:
    progress_after_warmup = tf.maximum(progress - warmup, 0) / max(1 - warmup, 1e-9)
    match name:
        case "linear":
            return 1 - progress_after_warmup
        case "cosine":
            return (1 + tf.cos(math.pi * progress_after_warmup)) / 2
        case "uda_cosine":
            return tf.cos(7 / 16 * math.pi * progress_after_warmup)
        case "bert_linear":
            return tf.where(progress < warmup, 1.0, 1 - progress)
        case "constant":
            return tf.ones_like(progress)
