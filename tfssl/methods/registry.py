"""The methods by name, and their combination with `+`."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

from tfssl.backbones.decoder import FAMILIES
from tfssl.errors import UserError, get_registered
from tfssl.methods import fewshot, frozen, reconstruction, rotation, semisupervised, supervised
from tfssl.methods.heuristics import DefaultsContext
from tfssl.methods.stage_config import Stages
from tfssl.settings import merge_settings


class Method(NamedTuple):
    """An entry of `METHODS`.

    Attributes:
        stages: Returns the settings of each stage by its name. `tfssl list` prints the first line of its docstring.
        backbone: The default image backbone, if it is not the one that `DefaultsContext` selects.
    """

    stages: Callable[[DefaultsContext], Stages]
    backbone: str | None = None


METHODS = {
    frozen.FEATURE_PROPAGATION: Method(frozen.define_feature_propagation),
    frozen.LOGISTIC_REGRESSION: Method(frozen.define_logistic_regression),
    "supervised": Method(supervised.define_supervised),
    "supervised_strong": Method(supervised.define_supervised_strong),
    "uda": Method(semisupervised.define_uda),
    "fixmatch": Method(semisupervised.define_fixmatch),
    "freematch": Method(semisupervised.define_freematch),
    "softmatch": Method(semisupervised.define_softmatch),
    "mixmatch": Method(semisupervised.define_mixmatch),
    "vat": Method(semisupervised.define_vat),
    "rotnet": Method(rotation.define_rotnet),
    "rotation": Method(rotation.define_rotation),
    "lorot_i": Method(rotation.define_lorot_i),
    "lorot_e": Method(rotation.define_lorot_e),
    **{
        f"{family}_{wiring}": Method(reconstruction.make_definition(switches, wiring), "small_convnet")
        for family, switches in FAMILIES.items()
        for wiring in reconstruction.WIRING_DESCRIPTIONS
    },
    "protonet": Method(fewshot.define_protonet, "conv4"),
    "css": Method(fewshot.define_css, "conv4"),
}


def get_default_backbone(method: str, context: DefaultsContext) -> str:
    """Returns the name of the backbone that `method` trains from scratch."""
    method_backbone = METHODS[method.split("+")[0]].backbone
    return method_backbone if method_backbone and not context.dataset.is_text else context.default_backbone


def get_default_stages(method: str, context: DefaultsContext) -> Stages:
    """Returns the stages of `method`. The method `a+b` trains the objectives of both in one stage."""
    stages_by_method = {name: get_registered("method", name, METHODS).stages(context) for name in method.split("+")}
    if len(stages_by_method) > 1:
        _validate_combination(stages_by_method)
    combined: Stages = {}
    for stages in stages_by_method.values():
        combined = merge_settings(combined, stages)
    return combined


def _validate_combination(stages_by_method: dict[str, Stages]) -> None:
    for name, stages in stages_by_method.items():
        if list(stages) != ["train"]:
            raise UserError(
                f"`method` is {'+'.join(stages_by_method)}, but {name} trains in stages of its own and cannot be "
                "combined. Run it alone."
            )
    for first, second in itertools.combinations(stages_by_method, 2):
        first_objectives = stages_by_method[first]["train"]["objectives"]
        second_objectives = stages_by_method[second]["train"]["objectives"]
        if merge_settings(first_objectives, second_objectives) != merge_settings(second_objectives, first_objectives):
            raise UserError(f"{first} and {second} conflict: they configure one objective differently. Choose one.")
