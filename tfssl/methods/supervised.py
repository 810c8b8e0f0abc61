"""The default stages of the labels-only baselines."""

from tfssl.methods.heuristics import DefaultsContext
from tfssl.methods.stage_config import Stages


def define_supervised(context: DefaultsContext) -> Stages:
    """Labels only, with crop and flip."""
    return {"train": context.stage({"supervised": {"augment": None}})}


def define_supervised_strong(context: DefaultsContext) -> Stages:
    """Labels only, with RandAugment or word replacement."""
    return {"train": context.stage({"supervised": {"augment": context.strong_augmentation}})}
