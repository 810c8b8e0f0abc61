"""The input of a training step."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfssl.augment import seeds
from tfssl.objectives.base import Views


class InputKind(enum.Enum):
    """What the `inputs` of a batch's views contain."""

    EXAMPLES = enum.auto()  # Images or texts, which pass through the backbone.
    EMBEDDINGS = enum.auto()  # Cached outputs of a frozen backbone.


class EmbeddingViews(dict[str, dict[str, tf.Tensor]]):
    """Views of kind `InputKind.EMBEDDINGS`. tf.data and tf.distribute preserve the type of a mapping."""


@dataclass(frozen=True)
class Microbatch:
    """Identifies one of the equal parts of a step's global batch.

    Attributes:
        step: The index of the step.
        run_seed: The seed of the whole run.
        seed: The seed of this step, replica and microbatch.
        replica_index: The index of the replica among those of all workers.
        index: The index of the microbatch on its replica.
        count: The number of microbatches on each replica.
    """

    step: tf.Tensor
    run_seed: tf.Tensor
    seed: tf.Tensor
    replica_index: int
    index: int | tf.Tensor
    count: int


def select_microbatch(tensors: Any, microbatch: Microbatch) -> Any:
    """Returns a microbatch's slice along the first axis of each tensor in a replica's nest of tensors."""
    if microbatch.count == 1:
        return tensors
    return tf.nest.map_structure(
        lambda tensor: tf.stack(tf.split(tensor, microbatch.count))[microbatch.index],
        tensors,
    )


@dataclass(frozen=True)
class Batch:
    """One replica's tensors, and the function that makes the views of a microbatch from them inside the step."""

    tensors: Any
    make_views: Callable[[Any, Microbatch], Views] = select_microbatch
    kind: InputKind = InputKind.EXAMPLES

    @classmethod
    def from_views(cls, views: Views) -> Batch:
        """Wraps views that the host has made."""
        return cls(views, kind=InputKind.EMBEDDINGS if isinstance(views, EmbeddingViews) else InputKind.EXAMPLES)


def derive_step_seed(run_seed: tf.Tensor, step: tf.Tensor, replica_index: int) -> tf.Tensor:
    """Returns the seed of one step on one replica."""
    return seeds.derive_seed(seeds.derive_seed(seeds.derive_seed(run_seed, "step"), step), replica_index)
