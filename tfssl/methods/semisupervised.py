"""The default stages of the methods that assign pseudo-labels to unlabelled examples."""

from typing import Any

from tfssl.methods.heuristics import DefaultsContext
from tfssl.methods.stage_config import Stages


def define_uda(context: DefaultsContext) -> Stages:
    """Consistency between clean and strongly augmented unlabelled examples."""
    if context.trains_linear_head:  # Its predictions are seldom confident, and the paper has no threshold for text.
        return _define_consistency(context, "uda", threshold=0, temperature=0.7, align="auto")
    threshold = 0.9 if context.has_very_few_labels else 0.8
    return _define_consistency(context, "uda", threshold=threshold, align=_choose_alignment(context))


def define_fixmatch(context: DefaultsContext) -> Stages:
    """UDA with hard pseudo-labels and a higher threshold."""
    return _define_consistency(context, "fixmatch", align=_choose_alignment(context))


def define_freematch(context: DefaultsContext) -> Stages:
    """FixMatch with thresholds that adapt to the model and to each class."""
    return _define_consistency(context, "freematch", decay=0.999 if context.is_long else 0.99)


def define_softmatch(context: DefaultsContext) -> Stages:
    """FixMatch with a Gaussian weight on each pseudo-label instead of a threshold."""
    return _define_consistency(context, "softmatch", decay=0.999 if context.is_long else 0.99)


def define_mixmatch(context: DefaultsContext) -> Stages:
    """Mixup over labelled and pseudo-labelled images."""
    return {"train": context.stage({"supervised": {}, "mixmatch": {}}, unlabeled_batch_size=context.batch_size)}


def define_vat(context: DefaultsContext) -> Stages:
    """Consistency under a small adversarial perturbation of unlabelled images."""
    return {"train": context.stage({"supervised": {}, "vat": {}}, unlabeled_batch_size=context.batch_size)}


def _choose_alignment(context: DefaultsContext) -> bool | str:
    """A short run aligns its pseudo-labels where the pool allows it. A long run follows the paper, which does not."""
    return False if context.is_long else "auto"


def _define_consistency(context: DefaultsContext, objective_name: str, **options: Any) -> Stages:
    strong_options = {"augment": context.strong_augmentation}
    # A short run cannot unlearn wrong early pseudo-labels, so augmentation delays its overfitting of the labels.
    supervised_options = {} if context.is_long or context.is_pretrained else strong_options
    objectives = {"supervised": supervised_options, objective_name: strong_options | options}
    return {"train": context.stage(objectives, unlabeled_batch_size=context.unlabeled_ratio * context.batch_size)}
