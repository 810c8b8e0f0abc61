"""Sizes and sampling of few-shot episodes."""

import logging
from collections.abc import Sequence

import numpy as np
import pydantic
import tensorflow as tf

from tfssl.augment import seeds
from tfssl.errors import UserError
from tfssl.settings import Settings

_PADDING_INDEX = -1
_SKIPPED_CLASS_FRACTION = 0.1
_log = logging.getLogger(__name__)


class Episodes(Settings):
    """The sizes of an episode. A size that is not set explicitly is reduced to fit the data.

    Attributes:
        way: The number of classes.
        shot: The number of support examples of each class.
        query: The number of query examples of each class.
    """

    way: int = pydantic.Field(5, ge=2)
    shot: pydantic.PositiveInt = 5
    query: pydantic.PositiveInt = 15

    def fit_to_labels(
        self, labels: np.ndarray, class_names: Sequence[str], defaults: Episodes | None = None
    ) -> Episodes:
        """Resolves every size for a data set.

        Args:
            labels: Class indices of shape `[example_count]`.
            class_names: The name of each class index, for messages.
            defaults: The upper limits of the sizes that were not set explicitly.

        Returns:
            Episodes with all three sizes set.

        Raises:
            UserError: If the explicit sizes do not fit, or fewer than two classes have two examples.
        """
        explicit = {name: getattr(self, name) for name in Episodes.model_fields if name in self.model_fields_set}
        limits = (defaults or Episodes()).model_copy(update=explicit)
        classes, class_sizes = np.unique(labels, return_counts=True)
        if np.sum(class_sizes >= 2) < 2:
            raise UserError("Episodes need two classes with two labelled images each. Label more images.")
        if explicit.keys() & {"shot", "query"}:
            capacity = int(class_sizes.min())
        else:
            # Skipping the few smallest classes is better than reducing every episode to their size.
            capacity = int(np.quantile(class_sizes[class_sizes >= 2], _SKIPPED_CLASS_FRACTION, method="lower"))
        capacity = min(capacity, limits.shot + limits.query)
        class_count = int(np.sum(class_sizes >= capacity))
        way = explicit.get("way", min(limits.way, class_count))
        shot = explicit.get("shot", max(1, min(limits.shot, capacity - explicit.get("query", capacity // 2))))
        query = explicit.get("query", max(1, min(limits.query, capacity - shot)))
        if way > class_count or shot + query > capacity:
            remedy = "Add images to that class, or leave shot and query unset."
            if capacity > 1:
                largest_shot = min(shot, capacity - 1)
                largest_query = capacity - largest_shot
                remedy = f"The largest that fits is way={class_count}, shot={largest_shot}, query={largest_query}."
            raise UserError(
                f"Episodes of way={way}, shot={shot}, query={query} do not fit: there are {class_count} classes, and "
                f"the smallest, {class_names[classes[class_sizes.argmin()]]!r}, has {class_sizes.min()} of the "
                f"{shot + query} images needed. {remedy}"
            )
        skipped_names = [class_names[label] for label in classes[class_sizes < shot + query]]
        if skipped_names:
            _log.warning("Episodes skip the classes with under %d images: %s.", shot + query, ", ".join(skipped_names))
        return Episodes(way=way, shot=shot, query=query)

    def group_indices_by_class(self, labels: np.ndarray) -> np.ndarray:
        """Groups the examples of the classes that are large enough for an episode.

        Args:
            labels: Class indices of shape `[example_count]`.

        Returns:
            Example indices of shape `[class_count, largest_class_size]`, padded with -1.
        """
        classes, class_sizes = np.unique(labels, return_counts=True)
        width = int(class_sizes.max())
        groups = [np.flatnonzero(labels == label) for label in classes[class_sizes >= self.shot + self.query]]
        return np.stack([np.pad(group, (0, width - len(group)), constant_values=_PADDING_INDEX) for group in groups])

    def sample_indices(
        self, indices_by_class: np.ndarray | tf.Tensor, episode_count: int, seed: seeds.Seed
    ) -> tf.Tensor:
        """Samples episodes, without replacement within an episode.

        Args:
            indices_by_class: The result of `group_indices_by_class`.
            episode_count: The number of episodes.
            seed: A stateless seed.

        Returns:
            Example indices of shape `[episode_count, way, shot + query]`, with the support examples first.
        """
        class_scores = seeds.sample_uniform(seed, "classes", [episode_count, indices_by_class.shape[0]])
        candidates = tf.gather(indices_by_class, tf.math.top_k(class_scores, self.way).indices)
        scores = tf.where(candidates != _PADDING_INDEX, seeds.sample_uniform(seed, "rows", candidates.shape), -1.0)
        return tf.gather(candidates, tf.math.top_k(scores, self.shot + self.query).indices, batch_dims=2)


# Training on more classes an episode than the five of the test episodes gives a better embedding.
TRAINING_EPISODES = Episodes(way=16, shot=3, query=3)
