"""The default stages of RotNet and LoRot."""

from tfssl.methods.heuristics import DefaultsContext
from tfssl.methods.stage_config import Stages


def define_rotnet(context: DefaultsContext) -> Stages:
    """Pretraining on rotations of all images, then a classifier on a middle feature map."""
    stages = {"pretrain": context.stage({"rotation": {}}, unlabeled_batch_size=context.batch_size // 2)}
    if context.dataset.counts["labeled"]:
        objectives = {"supervised": {"augment": context.strong_augmentation}}
        stages["classifier"] = context.stage(objectives, top={"kind": "copy"})
    return stages


def define_rotation(context: DefaultsContext) -> Stages:
    """RotNet's loss, trained jointly with the labels."""
    objectives = {"supervised": {}, "rotation": {"all_angles": False}}
    return {"train": context.stage(objectives, unlabeled_batch_size=context.unlabeled_ratio * context.batch_size)}


def define_lorot_i(context: DefaultsContext) -> Stages:
    """Labels only, also predicting the rotation of a random patch."""
    return {"train": context.stage({"supervised": {}, "lorot": {"variant": "i", "weight": context.lorot_weight}})}


def define_lorot_e(context: DefaultsContext) -> Stages:
    """Labels only, also predicting which quadrant was rotated, and by what angle."""
    return {"train": context.stage({"supervised": {}, "lorot": {"variant": "e", "weight": context.lorot_weight}})}
