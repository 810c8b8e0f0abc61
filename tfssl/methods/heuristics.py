"""The default settings that follow from the data, the backbone, the device and the length of the run."""

from dataclasses import dataclass
from typing import Any

from tfssl.methods.run_info import BackboneInfo, DatasetInfo, DeviceInfo

TEXT_AUGMENT_PROBABILITY = 0.3

# Rough constants rather than measurements, so that the same command always resolves to the same settings.
_CPU_STEPS_PER_MINUTE = 1000
_GPU_STEPS_PER_MINUTE = 2000
_DEFAULT_ENCODER_MINUTES = 10
_ENCODER_OVERHEAD_MINUTES = 0.75  # Loading, copying and exporting a pretrained encoder.

_SHORT_RUN_STEPS = 4000
_LONG_RUN_STEPS = 100_000  # From this length on, the papers' own settings are the best.
_VERY_FEW_LABELS_PER_CLASS = 25
_FEW_LABELS_PER_CLASS = 250
_EPOCHS_TO_OVERFIT = 30
_MANY_EPOCHS = 50
_EPOCHS_TO_EXHAUST_LABELS = 100
_CACHED_STRONG_VIEWS = 2
_MAX_CACHED_UNLABELED = 50_000
_MIN_FINE_TUNING_VALIDATION_LABELS = 40
_MIN_FINE_TUNING_PASSES = 200 * 7 * 16  # 200 steps, each with forward and backward passes over batches of 16.


@dataclass(frozen=True)
class DefaultsContext:
    """The argument of a method's function: what is known about the run, and the defaults derived from that.

    Attributes:
        steps: The user's total number of steps. It takes precedence over `minutes`.
        minutes: The user's time budget.
        frozen: Whether the backbone is frozen and its features are cached.
        fine_tune: Whether a method that fits a head on frozen features also fine-tunes the encoder.
    """

    dataset: DatasetInfo
    backbone: BackboneInfo = BackboneInfo()
    device: DeviceInfo = DeviceInfo()
    steps: int | None = None
    minutes: float | None = None
    frozen: bool = False
    fine_tune: bool = False

    def stage(self, objectives: dict[str, Any], **settings: Any) -> dict[str, Any]:
        """Returns the settings of one stage, with the defaults that all methods share.

        Args:
            objectives: The options of each objective, by its name in `OBJECTIVES`.
            **settings: Fields of `StageConfig`, which replace the defaults.
        """
        defaults = {
            "batch_size": self.batch_size,
            "optimizer": self.get_optimizer(),
            "augment": {"shift": 0.075 if self.is_short else 0.125, "flip": self.dataset.is_flip_safe},
        }
        if self.device.has_gpu and not self.dataset.is_text and not self.frozen:
            defaults["on_device"] = True
        if self.is_pretrained:
            defaults["validations"] = 1
        if self.is_fine_tuning:
            defaults["clip_norm"] = 1
        if self.frozen:
            defaults["frozen"] = True
            defaults["cache"] = {"strong_views": _CACHED_STRONG_VIEWS, "unlabeled": self._cached_unlabeled_count}
        return {"objectives": objectives, **defaults, **settings}

    def get_optimizer(self, reduced: bool = False) -> dict[str, Any]:
        """Returns optimizer settings. `reduced` lowers the learning rate, for weights that an earlier stage trained."""
        if self.trains_linear_head:
            weight_decay = (5 if self.is_pretrained else 40) / max(self.dataset.counts["labeled"], 1)
            return {"name": "adam", "learning_rate": 0.01, "weight_decay": weight_decay, "schedule": "linear"}
        if self.is_fine_tuning:
            return {"name": "bert_adam", "head_rate": 100}
        if self.is_long and self.is_from_scratch:
            return {"name": "sgd", "learning_rate": 0.003} if reduced else {"name": "sgd"}
        if reduced or self.backbone.initialization == "trained":
            return {"name": "muon", "learning_rate": 0.003}
        return {"name": "muon"}

    def get_backbone_options(self, backbone_name: str) -> dict[str, Any]:
        """Returns the default arguments of the backbone's builder."""
        if self.dataset.is_text or not self.is_from_scratch:
            return {}
        options: dict[str, Any] = {"normalization": self.dataset.pixel_statistics}
        if backbone_name == "small_convnet":
            options["depth"] = 4 if self.is_short else 5
        return options

    @property
    def default_method(self) -> str:
        """The method if the user names none.

        A short CPU run from scratch on colour images has pseudo-labels that are too inaccurate to learn from.
        """
        counts = self.dataset.counts
        if counts["labeled"] and not counts["unlabeled"] and not self.is_from_scratch:
            return "supervised_strong"
        if self.dataset.is_text or not self.is_from_scratch or not counts["labeled"]:
            return "uda"
        labels_suffice = self._labeled_epochs < _EPOCHS_TO_EXHAUST_LABELS and not self.has_very_few_labels
        if labels_suffice or counts["unlabeled"] < counts["labeled"]:
            return "supervised_strong" if self._labeled_epochs >= _EPOCHS_TO_OVERFIT else "supervised"
        height, width, channels = self.dataset.input_shape
        is_short_cpu_run = not self.is_long and not self.device.has_gpu
        return "rotnet" if channels == 3 and height == width and is_short_cpu_run else "uda"

    @property
    def default_backbone(self) -> str:
        """The backbone to train from scratch if neither the user nor the method names one."""
        if self.dataset.is_text:
            return "bag_of_words"
        return "wide_resnet" if self.device.has_gpu or self.is_long else "small_convnet"

    @property
    def should_fine_tune(self) -> bool:
        """Whether there is a budget for fine-tuning a frozen encoder, and enough labels to validate the result."""
        counts = self.dataset.counts
        if not self.is_pretrained or max(counts["val"], counts["labeled"] // 5) < _MIN_FINE_TUNING_VALIDATION_LABELS:
            return False
        required_passes = 2 * sum(counts.values()) + _MIN_FINE_TUNING_PASSES
        return self.device.has_gpu or (self.minutes is not None and self._count_affordable_passes() >= required_passes)

    @property
    def is_from_scratch(self) -> bool:
        return self.backbone.initialization == "random"

    @property
    def is_pretrained(self) -> bool:
        return self.backbone.initialization == "pretrained"

    @property
    def is_fine_tuning(self) -> bool:
        return self.is_pretrained and not self.frozen

    @property
    def trains_linear_head(self) -> bool:
        """Whether little but the head trains, which makes the run a regularised logistic regression at any length."""
        return self.frozen or (self.dataset.is_text and not self.is_pretrained)

    @property
    def estimated_steps(self) -> int:
        """The length of the run, before a timed trial has converted `minutes` to steps."""
        if self.steps:
            return self.steps
        if self.minutes:
            return round(self.minutes * (_GPU_STEPS_PER_MINUTE if self.device.has_gpu else _CPU_STEPS_PER_MINUTE))
        if self.trains_linear_head:
            return 1500
        steps = 20_000 if self.device.has_gpu else 2500
        return steps // 10 if self.is_fine_tuning else steps

    @property
    def is_short(self) -> bool:
        """Whether to use a shallower network and smaller shifts. Very few greyscale labels need them at any length."""
        is_grayscale = self.dataset.input_shape[2:] == (1,)
        return self.estimated_steps < _SHORT_RUN_STEPS or (self.has_very_few_labels and is_grayscale)

    @property
    def is_long(self) -> bool:
        """Whether the run is long enough for the papers' settings."""
        return self.estimated_steps >= _LONG_RUN_STEPS and not self.is_pretrained and not self.trains_linear_head

    @property
    def has_very_few_labels(self) -> bool:
        """Whether the network memorises the labels at once, and is then confident of wrong pseudo-labels."""
        return self._has_at_most_per_class(_VERY_FEW_LABELS_PER_CLASS) and not self.is_long

    @property
    def lorot_weight(self) -> float:
        """The paper's 0.1, or 1 if few labels repeat so often that the classification loss vanishes."""
        if self._has_at_most_per_class(_FEW_LABELS_PER_CLASS) and self._labeled_epochs >= _MANY_EPOCHS:
            return 1
        return 0.1

    @property
    def strong_augmentation(self) -> dict[str, Any]:
        if self.dataset.is_text:
            policy = "paraphrase" if self.dataset.has_paraphrases else "tfidf"
            return {"policy": policy, "probability": TEXT_AUGMENT_PROBABILITY}
        return {"policy": "fixmatch" if self.has_very_few_labels and not self.is_pretrained else "uda"}

    @property
    def batch_size(self) -> int:
        """The labelled batch size, as a total over all replicas."""
        batch_size = (64 if self.device.has_gpu or self.is_long else 32) * self.device.replica_count
        return batch_size // 2 if self.is_fine_tuning else batch_size

    @property
    def unlabeled_ratio(self) -> int:
        """The number of unlabelled examples in a batch for each labelled one."""
        return 7 if (self.device.has_gpu or self.is_long) and not self.is_fine_tuning else 2

    @property
    def _cached_unlabeled_count(self) -> int:
        """As many examples as half of the remaining time can embed."""
        if self.device.has_gpu or not self.is_pretrained:
            return _MAX_CACHED_UNLABELED
        counts = self.dataset.counts
        required_passes = (1 + _CACHED_STRONG_VIEWS) * counts["labeled"] + 2 * (counts["val"] + counts["test"])
        remaining_passes = self._count_affordable_passes() - required_passes
        return max(0, round(remaining_passes / 2 / (1 + _CACHED_STRONG_VIEWS)))

    @property
    def _labeled_epochs(self) -> float:
        return self.estimated_steps * self.batch_size / max(self.dataset.counts["labeled"], 1)

    def _has_at_most_per_class(self, label_count: int) -> bool:
        return self.dataset.counts["labeled"] <= label_count * len(self.dataset.class_names)

    def _count_affordable_passes(self) -> float:
        """Returns how many forward passes of the pretrained encoder a CPU has time for."""
        minutes = (self.minutes or _DEFAULT_ENCODER_MINUTES) - _ENCODER_OVERHEAD_MINUTES
        return 60 * minutes / max(self.backbone.seconds_per_example, 1e-6)
