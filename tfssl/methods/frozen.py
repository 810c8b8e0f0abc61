"""The methods that fit a linear head on the stored embeddings of a frozen encoder, instead of training by steps."""

from tfssl.methods.heuristics import DefaultsContext
from tfssl.methods.stage_config import Stages

FEATURE_PROPAGATION = "feature_propagation"
LOGISTIC_REGRESSION = "logistic_regression"
HEAD_METHODS = (FEATURE_PROPAGATION, LOGISTIC_REGRESSION)


def define_feature_propagation(context: DefaultsContext) -> Stages:
    """A linear head on a frozen encoder, with labels propagated through all unlabelled examples."""
    if not context.fine_tune:
        return {}
    objectives = {"supervised": {}, "uda": {"augment": context.strong_augmentation}}
    optimizer = context.get_optimizer() | {"head_rate": 10} if context.is_pretrained else context.get_optimizer()
    return {"fine_tune": context.stage(objectives, optimizer=optimizer, unlabeled_batch_size=context.batch_size)}


def define_logistic_regression(context: DefaultsContext) -> Stages:
    """Labels only: a regularised, class-balanced logistic regression on a frozen encoder."""
    return {}
