"""What an objective requires of the data, the model and the other objectives."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Requirements:
    """The value that `Objective.get_requirements` returns.

    Attributes:
        needs_unlabeled: Whether the objective reads the unlabelled batch.
        needs_labels: Whether it reads the labelled batch.
        needs_episodes: Whether the labelled batch must be a few-shot episode.
        needs_pixels: Whether it works on images only, and not on texts or cached embeddings.
        needs_float32: Whether it makes changes to pixels that half precision would round away.
        unlabeled_batch_multiple: The unlabelled batch of each replica and microbatch must be a multiple of this.
        required_objective: The class of the objective whose view it reads or modifies.
        excludes: The classes of the objectives that it cannot be combined with, subclasses included.
        separate_views: The views that `score` runs itself, and that the shared forward pass therefore skips.
        uses_all_reduce: Whether the loss of a step depends on `Step.replica_mean` of the same step.
        cosine_scale: If set, all heads are cosine heads, and the classification head has this scale.
    """

    needs_unlabeled: bool = False
    needs_labels: bool = True
    needs_episodes: bool = False
    needs_pixels: bool = False
    needs_float32: bool = False
    unlabeled_batch_multiple: int = 1
    required_objective: type | None = None
    excludes: tuple[type, ...] = ()
    separate_views: tuple[str, ...] = ()
    uses_all_reduce: bool = False
    cosine_scale: float | None = None

    @property
    def trains_class_head(self) -> bool:
        """Whether the objective trains the classification head."""
        return self.needs_labels and not self.needs_episodes
