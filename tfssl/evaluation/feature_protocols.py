"""Protocols that evaluate a backbone's feature maps, following RotNet (Gidaris et al., 2018)."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Literal

import keras
import numpy as np
import pydantic
from sklearn.neighbors import KNeighborsClassifier

from tfssl.augment import CropAndFlip
from tfssl.backbones import Top, adapter, inference
from tfssl.data import Data, Examples, splits
from tfssl.errors import UserError
from tfssl.evaluation import metrics, probing
from tfssl.evaluation.base import EvaluationContext, EvaluationProtocol
from tfssl.optimizers.config import Optimizer

ProbeKind = Literal["nonlinear", "conv", "linear"]
_POOLED_SIZE = 4


class _FeatureProtocol(EvaluationProtocol):
    """A protocol that fits a classifier on feature maps.

    Attributes:
        stage: The stage whose backbone is evaluated. The default is the first stage.
        feature_maps: The names of the feature maps. The default is all of them.
        split: The examples to evaluate on. Use `val` to select a feature map.
    """

    needs_pixels = True
    stage: str | None = None
    feature_maps: list[str] | None = None
    split: Literal["val", "test"] = "test"

    def _get_map_names(self, backbone: keras.Model) -> list[str]:
        return self.feature_maps or list(adapter.feature_maps(backbone))

    def _get_primary_map_name(self, backbone: keras.Model) -> str:
        """The primary map is fixed in advance, since selecting the best on the test set would bias its accuracy."""
        return self.feature_maps[0] if self.feature_maps else Top().resolve_feature_map(backbone)

    def _summarize_results(self, backbone: keras.Model, correct_by_map: Mapping[str, np.ndarray]) -> dict[str, Any]:
        primary_name = self._get_primary_map_name(backbone)
        return {
            **metrics.compute_accuracy(correct_by_map[primary_name]),
            "feature_map": primary_name,
            "feature_maps": {name: float(correct.mean()) for name, correct in correct_by_map.items()},
        }


@dataclasses.dataclass(frozen=True)
class _ProbeTask:
    """The data and the augmentation to train a probe with, and the examples to evaluate it on."""

    data: Data
    augmentation: CropAndFlip
    evaluation_examples: Examples


class _ProbeProtocol(_FeatureProtocol):
    """A protocol that trains probes.

    Attributes:
        kind: The architecture of a probe.
        steps: The number of training steps.
        optimizer: The optimizer of the probes.
    """

    kind: ProbeKind = "nonlinear"
    steps: pydantic.PositiveInt = 500
    optimizer: Optimizer = Optimizer(learning_rate=0.003)

    def _load_task(self, context: EvaluationContext) -> _ProbeTask:
        data, evaluation_examples = context.load_labeled_data(self.split)
        # Every run is probed with the same shifts, so that probes of different runs are comparable.
        flip = context.run.get_augmentation().flip and data.is_flip_safe
        return _ProbeTask(data, CropAndFlip(flip=flip), evaluation_examples)

    def _run_probes(
        self, backbone: keras.Model, map_names: list[str], task: _ProbeTask, frozen: bool = True
    ) -> dict[str, np.ndarray]:
        """Returns, for each feature map, whether its probe classifies each evaluation example correctly."""
        probes = probing.build_probes(backbone, map_names, self.kind, len(task.data.class_names), frozen=frozen)
        probing.fit_probes(probes, task.data, task.augmentation, self.optimizer, self.steps)
        return dict(zip(map_names, probing.evaluate_probes(probes, task.evaluation_examples), strict=True))


class Probe(_ProbeProtocol):
    """A classifier on each frozen feature map.

    Attributes:
        random_control: Whether the same network with random weights is also probed.
    """

    random_control: bool = False

    def evaluate(self, context: EvaluationContext) -> dict[str, Any]:
        backbone = context.run.load_backbone(self.stage)
        task = self._load_task(context)
        map_names = self._get_map_names(backbone)
        results = self._summarize_results(backbone, self._run_probes(backbone, map_names, task))
        if self.random_control:
            random_backbone = probing.clone_with_random_weights(backbone, task.data.labeled.inputs)
            control = self._run_probes(random_backbone, map_names, task)
            results["random_control"] = self._summarize_results(backbone, control)
        return results


class KNN(_FeatureProtocol):
    """A vote of the nearest labelled images by cosine distance, on each feature map pooled to at most 4x4.

    Attributes:
        neighbors: The number of neighbours. It is limited to the mean number of labels of a class.
    """

    neighbors: pydantic.PositiveInt = 20

    def evaluate(self, context: EvaluationContext) -> dict[str, Any]:
        backbone = context.run.load_backbone(self.stage)
        data, evaluation_examples = context.load_labeled_data(self.split)
        extractor = adapter.build_feature_extractor(backbone, self._get_map_names(backbone))
        pooled_maps = {}
        for name, feature_map in extractor.output.items():
            pool_size = [math.ceil(size / _POOLED_SIZE) for size in feature_map.shape[1:3]]
            pooled_maps[name] = keras.layers.AveragePooling2D(pool_size, name=f"{name}_pooled")(feature_map)
        predict = inference.make_predict_function(keras.Model(extractor.input, pooled_maps))
        training_maps = predict(data.labeled.inputs)
        query_maps = predict(evaluation_examples.inputs)

        neighbor_count = min(self.neighbors, max(1, data.counts["labeled"] // len(data.class_names)))
        classifier = KNeighborsClassifier(neighbor_count, weights="distance", metric="cosine")
        correct_by_map = {}
        for name in pooled_maps:
            features = training_maps[name].reshape(len(training_maps[name]), -1)
            queries = query_maps[name].reshape(len(query_maps[name]), -1)
            mean = features.mean(0)
            classifier.fit(features - mean, data.labeled.labels)
            correct_by_map[name] = classifier.predict(queries - mean) == evaluation_examples.labels
        return self._summarize_results(backbone, correct_by_map)


class Snapshots(_ProbeProtocol):
    """The pretext accuracy and a probe's accuracy at each snapshot of a run that was trained with `snapshots`."""

    def evaluate(self, context: EvaluationContext) -> dict[str, Any]:
        snapshots = context.run.list_snapshots()
        if not snapshots:
            raise UserError(f"{context.run.path} has no snapshots. Train it with `snapshots=5`.")
        task = self._load_task(context)
        logs_by_step = {logs["step"]: logs for logs in context.run.read_metrics()}
        curve = []
        for step, path in snapshots.items():
            backbone = adapter.adapt(keras.saving.load_model(path, safe_mode=True))
            map_name = self._get_primary_map_name(backbone)
            correct = self._run_probes(backbone, [map_name], task)[map_name]
            pretext_logs = {name: value for name, value in logs_by_step[step].items() if name.startswith("held_out_")}
            curve.append({"step": step, **pretext_logs, **metrics.compute_accuracy(correct)})
        return {"feature_map": map_name, "curve": curve}


class FewLabels(_ProbeProtocol):
    """A classifier on the frozen features against the same network trained from scratch, by labels per class.

    Attributes:
        labels_per_class: The label counts of the curve. Each is limited to the size of the largest class.
    """

    kind: ProbeKind = "conv"
    optimizer: Optimizer = Optimizer()
    labels_per_class: list[pydantic.PositiveInt] = [20, 100, 400, 1000, 5000]

    def evaluate(self, context: EvaluationContext) -> dict[str, Any]:
        backbone = context.run.load_backbone(self.stage)
        task = self._load_task(context)
        labeled = task.data.labeled
        map_name = self._get_primary_map_name(backbone)
        random_backbone = probing.clone_with_random_weights(backbone, labeled.inputs)
        curve = []
        for label_count in np.unique(np.minimum(self.labels_per_class, task.data.class_counts.max())).tolist():
            subset = labeled.take(splits.sample_per_class(labeled.labels, label_count, seed=None))
            subset_task = dataclasses.replace(task, data=dataclasses.replace(task.data, labeled=subset))
            pretrained_correct = self._run_probes(backbone, [map_name], subset_task)[map_name]
            scratch_correct = self._run_probes(random_backbone, [map_name], subset_task, frozen=False)[map_name]
            curve.append(
                {
                    "labels_per_class": label_count,
                    **metrics.compute_accuracy(pretrained_correct),
                    "supervised": metrics.compute_accuracy(scratch_correct),
                }
            )
        return {"feature_map": map_name, "curve": curve}
