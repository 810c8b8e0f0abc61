"""Mixup (Zhang et al., 2018) and CutMix (Yun et al., 2019) on the labelled view."""

from dataclasses import replace
from typing import Literal

import keras
import pydantic

from tfssl.augment import mixing, seeds
from tfssl.objectives.base import Objective, Phase, RawBatch, Views
from tfssl.objectives.requirements import Requirements
from tfssl.objectives.supervised import Supervised
from tfssl.settings import Settings


@keras.saving.register_keras_serializable("tfssl")
class Mix(Objective):
    """Mixes pairs of labelled images, and their class targets.

    Args:
        kind: "mixup" blends the two images, and "cutmix" pastes a box of one into the other.
        alpha: The mixing weights are sampled from Beta(alpha, alpha).
    """

    class Options(Settings):
        """The keyword arguments of `Mix`."""

        kind: Literal["mixup", "cutmix"] = "mixup"
        alpha: pydantic.PositiveFloat = 1

    options: Options
    needs_pixels = True
    phase = Phase.MIX

    def get_requirements(self) -> Requirements:
        return replace(super().get_requirements(), required_objective=Supervised)

    def make_views(self, views: Views, draw: RawBatch) -> None:
        view = views["labeled"]
        mix_batch = mixing.mixup if self.options.kind == "mixup" else mixing.cutmix
        seed = seeds.derive_seed(draw.seed, "mix")
        view["inputs"], view["targets"] = mix_batch(view["inputs"], view["targets"], seed, self.options.alpha)
