"""Training batches whose views are made inside the step."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tfssl.objectives.base import Views
from tfssl.training.batch import Batch, Microbatch, derive_step_seed
from tfssl.training.device_sampling import Arrays


@dataclass(frozen=True, eq=False)
class DeviceBatches:
    """An infinite stream of batches for `JointModel.fit`. Exactly one of `arrays` and `samples` is set.

    Attributes:
        make_views: Makes the views of a microbatch from `arrays`, or from an element of `samples`.
        step: The step counter of the model.
        seed: The seed of the model.
        arrays: The device-resident data that the step samples from.
        samples: The dataset of raw batches that the host samples.
    """

    make_views: Callable[[Any, Microbatch], Views]
    step: keras.Variable
    seed: int
    arrays: Arrays | None = None
    samples: Any = None

    def bind(self, tensors: Any) -> Batch:
        """Returns the argument of `JointModel.train_step` for `arrays`, or for an element of `samples`."""
        return Batch(tensors, self.make_views)

    def __iter__(self) -> Iterator[Views]:
        """Yields, for inspection, the views of the first replica's batch from the model's current step on."""
        run_seed = tf.constant([self.seed, 0], tf.int64)
        inputs = itertools.repeat(self.arrays) if self.arrays else self.samples
        for step, tensors in enumerate(inputs, int(self.step.numpy())):
            step_tensor = tf.constant(step, tf.int64)
            seed = derive_step_seed(run_seed, step_tensor, replica_index=0)
            yield self.make_views(tensors, Microbatch(step_tensor, run_seed, seed, replica_index=0, index=0, count=1))
