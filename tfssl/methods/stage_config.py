"""The settings of one training stage."""

from typing import Any, Literal

import pydantic

from tfssl.augment import CropAndFlip
from tfssl.backbones import Top
from tfssl.data import Episodes
from tfssl.errors import get_registered
from tfssl.objectives import OBJECTIVES, Objective
from tfssl.optimizers.config import Optimizer
from tfssl.settings import Fraction, Settings, translate_validation_errors
from tfssl.training.feature_cache import Cache

type Stages = dict[str, dict[str, Any]]  # Unvalidated settings, by stage name.

INITIAL = "initial"  # The name of the backbone as it is before the first stage.


class StageConfig(Settings):
    """A stage trains a copy of an earlier stage's backbone, and inherits the latest heads of the same names.

    Attributes:
        objectives: Options by objective name, or `False` to remove one of the method's objectives.
        share: The stage's part of the run's steps, relative to the other stages. 0 skips the stage.
        batch_size: The number of labelled examples in a step, over all replicas.
        unlabeled_batch_size: The number of unlabelled examples in a step, over all replicas.
        episodes: Trains on few-shot episodes instead of batches.
        start: The stage whose backbone this one starts from, or `initial`. By default, the previous stage.
        teachers: The stages whose backbones serve as frozen teachers.
        frozen: Trains only the heads.
        cache: With `frozen`, computes the features of a few views once and trains on those.
        validations: How many times the stage is evaluated on the validation data. All but the last evaluation use a
            sample of 1,000 examples, unless `keep_best` is set.
        keep_best: Ends with the weights that had the best validation accuracy instead of the last weights.
        augment: The weak augmentation of every view.
        on_device: Samples and augments images inside the training step instead of on the host. With
            `"augmentation"`, the host still samples.
        optimizer: The optimizer and its learning-rate schedule.
        ema: The decay of the EMA weights. By default it depends on the stage's length.
        clip_norm: The maximum global norm of the gradient.
        accumulate: The number of microbatches in a step.
        top: Cuts the backbone at a feature map and continues it with new layers.
    """

    objectives: dict[str, dict[str, Any] | Literal[False]]
    share: pydantic.NonNegativeFloat = 1
    batch_size: pydantic.PositiveInt = 32
    unlabeled_batch_size: pydantic.PositiveInt = 32
    episodes: Episodes | None = None
    start: str | None = None
    teachers: list[str] = []
    frozen: bool = False
    cache: Cache | None = None
    validations: pydantic.PositiveInt = 5
    keep_best: bool = False
    augment: CropAndFlip = CropAndFlip()
    on_device: bool | Literal["augmentation"] = False
    optimizer: Optimizer = Optimizer()
    ema: Fraction | None = None
    clip_norm: pydantic.PositiveFloat | None = None
    accumulate: pydantic.PositiveInt = 1
    top: Top | None = None

    @pydantic.field_validator("objectives")
    @classmethod
    def _fill_default_options(cls, objectives: dict[str, Any]) -> dict[str, Any]:
        completed = dict(objectives)
        for name, options in objectives.items():
            objective_class = get_registered("objective", name, OBJECTIVES)
            if options is not False:
                with translate_validation_errors(name):
                    completed[name] = objective_class.Options(**options).model_dump(mode="json")
        if all(options is False for options in completed.values()):
            raise ValueError("A stage needs at least one objective. To skip the stage, set its `share` to 0.")
        return completed

    def create_objectives(self) -> list[Objective]:
        """Returns new instances of the objectives that are not removed."""
        return [OBJECTIVES[name](**options) for name, options in self.objectives.items() if options is not False]

    @property
    def needs_unlabeled(self) -> bool:
        """Whether an objective reads unlabelled examples. One that needs no labels reads them if there are any."""
        requirements = [objective.get_requirements() for objective in self.create_objectives()]
        return any(requirement.needs_unlabeled or not requirement.needs_labels for requirement in requirements)

    @property
    def needs_pixels(self) -> bool:
        return any(objective.get_requirements().needs_pixels for objective in self.create_objectives())

    @property
    def needs_float32(self) -> bool:
        return any(objective.get_requirements().needs_float32 for objective in self.create_objectives())
