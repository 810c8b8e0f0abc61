"""Builds the stream of views that some objectives need from a data set."""

import functools
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import keras
import tensorflow as tf

from tfssl.augment import CropAndFlip, TextAugmenter, seeds
from tfssl.augment.augmenters import Augmenter, ImageAugmenter
from tfssl.data import Data, Episodes
from tfssl.data.episodes import TRAINING_EPISODES
from tfssl.errors import UserError
from tfssl.objectives.base import Objective, RawBatch, Views, build_views
from tfssl.training import device_sampling, distribute, sampling
from tfssl.training.batch import EmbeddingViews, Microbatch, select_microbatch
from tfssl.training.device_batches import DeviceBatches
from tfssl.training.feature_cache import Cache, CachedAugmenter

OnDevice = bool | Literal["augmentation"]
type TrainingBatches = tf.data.Dataset | DeviceBatches
type SampleFunction = Callable[[tf.Tensor], tf.data.Dataset]  # From the first step to a dataset of samples.

_PREFETCH_SIZE = 2


@dataclass(frozen=True)
class InputPipeline:
    """Builds training batches for one set of objectives.

    Attributes:
        objectives: The objectives that make the views. They have observed the data.
        class_count: The width of the one-hot targets.
        seed: The seed of the run.
        step: The step counter, which each new iterator reads to find its first batch.
        strategy: The strategy that the batches are distributed with.
        accumulate: The number of microbatches on each replica.
    """

    objectives: Sequence[Objective]
    class_count: int
    seed: int
    step: keras.Variable
    strategy: tf.distribute.Strategy
    accumulate: int

    @property
    def microbatch_count(self) -> int:
        """The number of equal parts of a global batch."""
        return self.strategy.num_replicas_in_sync * self.accumulate

    @property
    def needs_unlabeled(self) -> bool:
        """Whether some objective reads the unlabelled batch."""
        return any(objective.get_requirements().needs_unlabeled for objective in self.objectives)

    @property
    def needs_labels(self) -> bool:
        """Whether some objective reads the labelled batch."""
        return any(objective.get_requirements().needs_labels for objective in self.objectives)

    def resolve_batch_sizes(self, labeled_count: int, labeled_size: int, unlabeled_size: int) -> tuple[int, int]:
        """Validates the two batch sizes, and returns them with 0 for a stream that no objective reads."""
        requirements = [objective.get_requirements() for objective in self.objectives]
        if any(requirement.needs_episodes for requirement in requirements):
            raise UserError("Prototype trains on episodes. Call fit(model.episodes(data), ...), or set `episodes`.")
        if self.needs_labels and not labeled_count:
            raise UserError(
                "This method needs labels, but the data has none. Use one directory per class, or a label column."
            )
        labeled_size = labeled_size if self.needs_labels else 0
        unlabeled_size = unlabeled_size if self.needs_unlabeled else 0
        copies = math.lcm(*(requirement.unlabeled_batch_multiple for requirement in requirements))
        self._validate_divisibility("batch_size", labeled_size, copies=1)
        self._validate_divisibility("unlabeled_batch_size", unlabeled_size, copies)
        return labeled_size, unlabeled_size

    def build_batches(
        self, data: Data, batch_sizes: tuple[int, int], weak: CropAndFlip | None, on_device: OnDevice
    ) -> TrainingBatches:
        """Returns infinite batches of `data`, in the sizes that `resolve_batch_sizes` returned."""
        if on_device is True and not data.is_text and device_sampling.fits_on_device(data, self.needs_unlabeled):
            sample_batch = functools.partial(
                device_sampling.sample_batch,
                labeled_size=batch_sizes[0],
                unlabeled_size=batch_sizes[1],
                replica_count=self.strategy.num_replicas_in_sync,
            )
            arrays = device_sampling.copy_to_device(data, self.needs_unlabeled)
            return self._build_device_batches(sample_batch, weak, arrays=arrays)
        sample_from = functools.partial(sampling.sample_batches, data, *batch_sizes, self._derive_seed("order"))
        return self.build_from_samples(sample_from, _build_augmenter(data, weak), on_device)

    def build_episodes(
        self, data: Data, sizes: Episodes, weak: CropAndFlip | None, on_device: OnDevice
    ) -> TrainingBatches:
        """Returns infinite batches that contain one episode for each microbatch."""
        sizes = sizes.fit_to_labels(data.labeled.labels, data.class_names, TRAINING_EPISODES)
        if on_device is True and not data.is_text and device_sampling.fits_on_device(data, needs_unlabeled=False):
            sample_episode = functools.partial(
                device_sampling.sample_episode, sizes=sizes, replica_count=self.strategy.num_replicas_in_sync
            )
            arrays = device_sampling.copy_to_device(data, needs_unlabeled=False, episodes=sizes)
            return self._build_device_batches(sample_episode, weak, arrays=arrays)
        sample_from = functools.partial(
            sampling.sample_episodes, data, sizes, self.microbatch_count, self._derive_seed("order")
        )
        return self.build_from_samples(sample_from, _build_augmenter(data, weak), on_device)

    def build_cached_batches(
        self, data: Data, batch_sizes: tuple[int, int], weak: CropAndFlip | None, backbone: keras.Model, cache: Cache
    ) -> tf.data.Dataset:
        """Returns infinite batches of the embeddings of a frozen `backbone`."""
        if backbone.trainable_weights or any(o.get_requirements().needs_pixels for o in self.objectives):
            raise UserError("`cache` needs a frozen backbone, and objectives that do not work on pixels.")
        if not self.needs_unlabeled:
            cache = cache.model_copy(update={"unlabeled": 0})
        augmenter = CachedAugmenter(backbone, data, _build_augmenter(data, weak), cache)
        sample_from = functools.partial(
            sampling.sample_batches, augmenter.index_data, *batch_sizes, self._derive_seed("order")
        )
        return self._build_host_batches(sample_from, augmenter, EmbeddingViews)

    def build_from_samples(
        self, sample_from: SampleFunction, augmenter: Augmenter, on_device: OnDevice = False
    ) -> TrainingBatches:
        """Returns the batches of samples that the host provides. Only images can be augmented on the device."""
        if on_device and isinstance(augmenter, ImageAugmenter):
            samples = self._distribute_dataset(self._start_at_current_step(sample_from))
            return self._build_device_batches(select_microbatch, augmenter.weak, samples=samples)
        return self._build_host_batches(sample_from, augmenter)

    def make_views(self, sample: sampling.Sample, augmenter: Augmenter, seed: tf.Tensor) -> Views:
        """Returns the views that the objectives make of `sample`."""
        labeled = targets = unlabeled = None
        if "labeled" in sample:
            labeled, labels = sample["labeled"]
            targets = tf.one_hot(tf.reshape(tf.cast(labels, tf.int32), [-1]), self.class_count)
        if "unlabeled" in sample:
            (unlabeled,) = sample["unlabeled"]
        episode = tf.nest.map_structure(tf.convert_to_tensor, sample.get("episode", {}))
        return build_views(self.objectives, RawBatch(labeled, targets, unlabeled, seed, augmenter, episode))

    def _build_host_batches(
        self, sample_from: SampleFunction, augmenter: Augmenter, views_type: type[dict] = dict
    ) -> tf.data.Dataset:
        seed = self._derive_seed("views")
        if distribute.get_worker_index():
            seed = seeds.derive_seed(seed, f"worker{distribute.get_worker_index()}")

        @tf.autograph.experimental.do_not_convert
        def make_step_views(step: tf.Tensor, sample: sampling.Sample) -> Views:
            return views_type(self.make_views(sample, augmenter, seeds.derive_seed(seed, step)))

        samples = self._start_at_current_step(lambda start: sample_from(start).enumerate(start))
        return self._distribute_dataset(samples.map(make_step_views, os.process_cpu_count()))

    def _build_device_batches(
        self, get_sample: Callable[[Any, Microbatch], sampling.Sample], weak: CropAndFlip | None, **source: Any
    ) -> DeviceBatches:
        augmenter = ImageAugmenter(weak, vectorized=True)

        def make_views(tensors: Any, microbatch: Microbatch) -> Views:
            return self.make_views(get_sample(tensors, microbatch), augmenter, microbatch.seed)

        return DeviceBatches(make_views, self.step, self.seed, **source)

    def _start_at_current_step(self, build_dataset: SampleFunction) -> tf.data.Dataset:
        """Returns an infinite dataset whose iterators each call `build_dataset` with the model's current step."""

        @tf.autograph.experimental.do_not_convert
        def build_from_current_step(_: tf.Tensor) -> tf.data.Dataset:
            # The counter may be on an accelerator or mirrored, so it is read eagerly.
            start = tf.numpy_function(self.step.numpy, [], tf.int64)
            return build_dataset(tf.ensure_shape(start, []))

        dataset = tf.data.Dataset.range(1).flat_map(build_from_current_step)
        return dataset.apply(tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY))

    def _distribute_dataset(self, dataset: tf.data.Dataset) -> Any:
        dataset = sampling.disable_autotune(dataset.prefetch(_PREFETCH_SIZE))
        return distribute.distribute_dataset(dataset, self.strategy)

    def _derive_seed(self, key: str) -> tf.Tensor:
        return seeds.derive_seed([self.seed, 0], key)

    def _validate_divisibility(self, name: str, size: int, copies: int) -> None:
        multiple = self.microbatch_count * copies
        if size % multiple:
            factors = f"{self.strategy.num_replicas_in_sync} replicas x accumulate={self.accumulate}"
            if copies > 1:
                factors += f" x copies={copies}"
            raise UserError(
                f"`{name}` must be a multiple of {multiple} ({factors}), but is {size}. "
                f"Use {math.ceil(size / multiple) * multiple}."
            )


def _build_augmenter(data: Data, weak: CropAndFlip | None) -> Augmenter:
    return TextAugmenter(data.training_inputs(), data.paraphrases) if data.is_text else ImageAugmenter(weak)
