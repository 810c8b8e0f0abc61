"""Selects the examples of a view that the network must run when many of them have a weight of 0."""

import math
from dataclasses import dataclass

import tensorflow as tf

_BLOCK_SIZE = 8  # CPU kernels are prepared again for each batch size, so sizes are multiples of this.
_BUCKET_FRACTIONS = (0.5, 0.75)  # XLA compiles the forward and backward pass once more for each.
_MIN_BUCKETED_BATCH_SIZE = 64  # A smaller batch saves too little to repay that compilation.


@dataclass(frozen=True)
class MaskedView:
    """The unmasked examples of one view.

    Attributes:
        name: The name of the view.
        order: The indices of its examples by descending weight, of shape `[batch_size]`.
        required_count: How many of the first examples in `order` must be run.
    """

    name: str
    order: tf.Tensor
    required_count: tf.Tensor

    @classmethod
    def from_weights(cls, name: str, weights: tf.Tensor, min_count: int | tf.Tensor) -> MaskedView:
        """Requires every example whose weight is positive, and at least `min_count` examples."""
        unmasked_count = tf.reduce_sum(tf.cast(weights > 0, tf.int32))
        return cls(name, tf.argsort(-weights, stable=True), tf.maximum(unmasked_count, min_count))

    def select_examples(self, view: dict[str, tf.Tensor], size: int | tf.Tensor) -> dict[str, tf.Tensor]:
        """Returns `view` with only the first `size` inputs in `order`, and with their original `indices`."""
        indices = self.order[:size]
        return view | {"inputs": tf.gather(view["inputs"], indices), "indices": indices}

    def get_dynamic_size(self) -> tf.Tensor:
        """Returns `required_count`, rounded up to a whole number of blocks."""
        return (self.required_count + _BLOCK_SIZE - 1) // _BLOCK_SIZE * _BLOCK_SIZE

    def get_bucket_sizes(self) -> list[int]:
        """Returns the static sizes in ascending order. The last is the batch size."""
        batch_size = self.order.shape[0]
        if batch_size is None or batch_size < _MIN_BUCKETED_BATCH_SIZE:
            return [batch_size]
        sizes = [math.ceil(fraction * batch_size / _BLOCK_SIZE) * _BLOCK_SIZE for fraction in _BUCKET_FRACTIONS]
        return [*sizes, batch_size]

    def get_bucket_index(self) -> tf.Tensor:
        """Returns the index of the smallest bucket size that is at least `required_count`."""
        return tf.reduce_sum(tf.cast(self.required_count > self.get_bucket_sizes(), tf.int32))
