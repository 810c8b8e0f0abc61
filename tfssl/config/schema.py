"""The typed settings of a training run and of a transfer run, as config.yaml holds them."""

import os
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pydantic

from tfssl.backbones.pretrained_models import is_pretrained_name
from tfssl.data import ClassSplit, Episodes, Imbalance
from tfssl.data.image_preprocessing import ImagePreprocessing
from tfssl.data.source import TableOptions
from tfssl.data.splits import SPLIT_VERSION
from tfssl.errors import UserError, get_registered
from tfssl.methods import StageConfig
from tfssl.methods.stage_config import INITIAL
from tfssl.optimizers.config import Optimizer
from tfssl.propagation import PropagationOptions
from tfssl.settings import Settings
from tfssl.training import devices

FOLD_COUNT = 5

Seed = Annotated[int, pydantic.Field(ge=0, lt=2**31)]


class RelevanceConfig(Settings):
    """UDA's domain-relevance filter, for an unlabelled pool from another source.

    Attributes:
        run: A classifier that was trained on the labels alone. Its predictions are not used as labels.
        per_class: For each class, the number of unlabelled examples with the highest probability that are kept.
    """

    run: str
    per_class: pydantic.PositiveInt = 1300

    def select_indices(self, probabilities: np.ndarray) -> np.ndarray:
        """Returns the sorted indices to keep, given the pool's probabilities `[example_count, class_count]`."""
        return np.unique(np.argsort(-probabilities, axis=0, kind="stable")[: self.per_class])


class RunSettings(TableOptions):
    """The settings that apply to a whole run. `load_data` documents those that describe the data.

    Attributes:
        method: A name in `METHODS`, or several joined by `+`.
        classes: For a method that trains on episodes, the classes that are excluded from training.
        backbone: A backbone's name, or the absolute path of a `.keras` file or a run.
        backbone_options: Arguments of a named backbone's builder.
        steps: The total number of steps over all stages. It takes precedence over `minutes`.
        minutes: The time budget of the whole run.
        snapshots: How many times the backbone is saved during the first stage, for the `snapshots` protocol.
        holdout: Whether a fifth of the labels is held out if there is no test set. A method that fits a head on
            frozen features cross-validates instead, by default.
        propagation: The options of `feature_propagation`.
        max_unlabeled: The number of unlabelled examples that `feature_propagation` embeds. The default is all of
            them, or as many as `minutes` allows.
        fine_tune: Whether `feature_propagation` also fine-tunes the encoder. By default it does on a GPU, or if
            `minutes` leaves time, provided that there are enough labels to validate the result.
        refit: After evaluation, trains the exported model again with the held-out labels included.
    """

    method: str = "uda"
    data: str | None = "demo"
    unlabeled: str | None = None
    val: str | None = None
    test: str | None = None
    more_labels: list[str] = []
    holdout: bool = True
    labels_per_class: pydantic.PositiveInt | None = None
    first_labels: bool = False
    fold: Annotated[int, pydantic.Field(ge=0, lt=FOLD_COUNT)] = 0
    imbalance: Imbalance | None = None
    classes: ClassSplit | None = None
    paraphrases: str | None = None
    relevance: RelevanceConfig | None = None
    split_version: Annotated[int, pydantic.Field(ge=1, le=SPLIT_VERSION)] = SPLIT_VERSION
    image_size: Annotated[int, pydantic.Field(ge=4, le=2048)] | None = None
    preprocessing: ImagePreprocessing | None = None
    backbone: str | None = None
    backbone_options: dict[str, Any] = {}
    steps: pydantic.PositiveInt | None = None
    minutes: pydantic.PositiveFloat | None = None
    seed: Seed = 0
    precision: devices.Precision = "float32"
    xla: bool = False
    snapshots: pydantic.NonNegativeInt = 0
    refit: bool = False
    propagation: PropagationOptions | None = None
    max_unlabeled: pydantic.NonNegativeInt | None = None
    fine_tune: bool | None = None

    @property
    def backbone_path(self) -> Path | None:
        """The path of the backbone, if it is a `.keras` file or a run."""
        if self.backbone and os.path.isabs(self.backbone) and not is_pretrained_name(self.backbone):
            return Path(self.backbone)
        return None


class RunConfig(RunSettings):
    """A run's resolved settings, with every default filled in. Only `steps` may be left for a timed trial to set."""

    stages: dict[str, StageConfig] = {}

    @pydantic.field_validator("stages")
    @classmethod
    def _validate_stage_references(cls, stages: dict[str, StageConfig]) -> dict[str, StageConfig]:
        earlier_stages = {INITIAL: None}
        for name, stage in stages.items():
            for reference in filter(None, (stage.start, *stage.teachers)):
                get_registered("earlier stage", reference, earlier_stages)
            earlier_stages[name] = None
        return stages

    def get_stage_steps(self) -> dict[str, int]:
        """Returns the number of steps of each stage that is not skipped. They sum to `steps`."""
        weights = {name: stage.share for name, stage in self.stages.items() if stage.share}
        if not weights:
            raise UserError("Every stage has a `share` of 0. Give at least one stage a positive share.")
        if not self.steps or self.steps < len(weights):
            raise UserError(f"`steps` must be at least {len(weights)}, one for each stage, but is {self.steps}.")
        cumulative_fractions = np.cumsum(list(weights.values())) / sum(weights.values())
        boundaries = np.round(cumulative_fractions * (self.steps - len(weights)))
        return dict(zip(weights, (np.diff(boundaries, prepend=0).astype(int) + 1).tolist(), strict=True))

    def get_evaluation_episodes(self, labels: np.ndarray, class_names: list[str]) -> Episodes | None:
        """Returns 5-way episodes of 5 shots, or of 1 if the run trains with 1. `None` if `labels` allow no episode."""
        if np.count_nonzero(np.bincount(labels) > 1) < 2:
            return None
        training_shot = min(stage.episodes.shot for stage in self.stages.values() if stage.episodes)
        return Episodes().fit_to_labels(labels, class_names, Episodes(shot=1 if training_shot == 1 else 5))


class TransferConfig(Settings):
    """The settings of a transfer run.

    Attributes:
        run: The run whose backbone is transferred.
        data: A data set in PASCAL VOC's layout.
        task: A name in `TASKS`.
        train_set: The name of the image set to train on.
        test_set: The name of the image set to evaluate on.
        image_size: The longer side. Images are stretched to the shape of the first one, in multiples of 32.
        preprocessing: How image files are decoded.
        flip: Whether training mirrors images. By default it does, unless a mirror image has another label.
        frozen: Trains only the task's head.
        random: Reinitialises the backbone's weights, as a control.
        rescale: Folds BatchNorm and equalises the layers' learning speeds, as the RotNet paper does.
    """

    run: str
    data: str
    task: str
    train_set: str | None = None
    test_set: str | None = None
    image_size: Annotated[int, pydantic.Field(ge=32, le=2048)]
    preprocessing: ImagePreprocessing | None = None
    flip: bool | None = None
    frozen: bool = False
    random: bool = False
    rescale: bool = False
    steps: pydantic.PositiveInt = 500
    batch_size: Annotated[int, pydantic.Field(ge=2)] = 8
    optimizer: Optimizer
    clip_norm: pydantic.PositiveFloat = 10
    seed: Seed = 0
