"""The settings from which an optimizer and its learning-rate schedule are built."""

from typing import Any, Literal

import keras
import pydantic

from tfssl.optimizers.bert_adam import BertAdam
from tfssl.optimizers.muon import Muon
from tfssl.optimizers.schedules import DecayName, WarmupDecaySchedule
from tfssl.settings import Fraction, Settings

_DEFAULTS: dict[str, dict[str, Any]] = {
    "muon": {"learning_rate": 0.01, "weight_decay": 0.05, "warmup": 0.03, "schedule": "linear"},
    "sgd": {"learning_rate": 0.03, "weight_decay": 5e-4, "warmup": 0, "schedule": "uda_cosine"},
    "adam": {"learning_rate": 1e-3, "weight_decay": 0, "warmup": 0, "schedule": "cosine"},
    "bert_adam": {"learning_rate": 2e-5, "weight_decay": 0.01, "warmup": 0.1, "schedule": "bert_linear"},
}


class Optimizer(Settings):
    """The settings of an optimizer. A setting that is omitted takes its default for `name`.

    Attributes:
        name: The algorithm.
        learning_rate: The peak learning rate.
        momentum: The momentum of `sgd` and `muon`, and `beta_1` of `adam` and `bert_adam`.
        nesterov: Whether `sgd` uses Nesterov momentum.
        weight_decay: Coupled and on all weights for `sgd` and `adam`; decoupled and on kernels only for the others.
        warmup: The fraction of the run over which the learning rate rises from 0.
        schedule: The decay after the warm-up. `uda_cosine` is cos(7/16 pi r), which ends at 0.195. `bert_linear`
            decays over the whole run, so the learning rate drops when the warm-up ends.
        head_rate: For `bert_adam`, the multiplier of the learning rate of the classification head.
        drops: The multiplier of the learning rate from each fraction of the run on, such as `{0.5: 0.1, 0.75: 0.01}`.
    """

    name: Literal["muon", "sgd", "adam", "bert_adam"] = "muon"
    learning_rate: pydantic.PositiveFloat
    momentum: Fraction = 0.9
    nesterov: bool = True
    weight_decay: pydantic.NonNegativeFloat
    warmup: Fraction
    schedule: DecayName
    head_rate: pydantic.PositiveFloat = 1
    drops: dict[Fraction, pydantic.NonNegativeFloat] = {}

    def __init__(self, **settings: Any) -> None:
        defaults = _DEFAULTS.get(settings.get("name", ""), _DEFAULTS["muon"])
        super().__init__(**(defaults | settings))

    @property
    def coupled_decay(self) -> float:
        """The value for `JointModel(weight_decay=...)`. It is 0 if the optimizer applies the decay itself."""
        return self.weight_decay if self.name in ("sgd", "adam") else 0

    def build_schedule(self, steps: int) -> WarmupDecaySchedule:
        """Returns the learning-rate schedule of a run of `steps` steps."""
        return WarmupDecaySchedule(self.model_dump(mode="json"), steps)

    def build(self, steps: int) -> keras.optimizers.Optimizer:
        """Builds the optimizer.

        Args:
            steps: The length of the run, over which the learning rate warms up and decays.

        Returns:
            A Keras optimizer for `compile`.
        """
        schedule = self.build_schedule(steps)
        if self.name == "sgd":
            return keras.optimizers.SGD(schedule, self.momentum, self.nesterov)
        if self.name == "adam":
            return keras.optimizers.Adam(schedule, self.momentum, epsilon=1e-8)
        if self.name == "muon":
            optimizer = Muon(schedule, beta_1=self.momentum, weight_decay=self.weight_decay)
        else:
            optimizer = BertAdam(
                schedule, head_rate=self.head_rate, beta_1=self.momentum, weight_decay=self.weight_decay
            )
        optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
        return optimizer
