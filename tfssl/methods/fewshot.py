"""The default stages of the few-shot methods."""

from typing import Any

from tfssl.methods.heuristics import DefaultsContext
from tfssl.methods.stage_config import Stages


def define_protonet(context: DefaultsContext) -> Stages:
    """Few-shot: an embedding in which an image is nearest to the mean of its class."""
    return {"pretrain": _define_episodic_stage(context, {"prototype": {}})}


def define_css(context: DefaultsContext) -> Stages:
    """Few-shot: prototypes, then SimSiam conditioned on them, then prototypes distilled from both."""
    units = 2048 if context.is_long else 256
    has_large_images = min(context.dataset.input_shape[:2], default=0) > 64
    view = {} if has_large_images else {"min_area": 0.3, "blur": 0}
    # A step of the second stage costs three of the first, and affects the result only through the teachers' graph.
    step_weights = (1, 1, 1) if context.is_long else (10, 1, 5)
    final_projection = units if context.is_long else 0  # In a short run it lowers the accuracy.
    return {
        "pretrain": _define_episodic_stage(
            context, {"prototype": {"projection": units, "train_projection": False}}, share=step_weights[0]
        ),
        "self_supervised": _define_episodic_stage(
            context,
            {"simsiam": {"units": units, "view": view}, "condition": {}},
            share=step_weights[1],
            start="initial",
            teachers=["pretrain"],
        ),
        "meta": _define_episodic_stage(
            context,
            {"prototype": {"projection": final_projection}, "fusion": {}},
            optimizer=context.get_optimizer(reduced=not context.is_long),
            share=step_weights[2],
            start="pretrain",
            teachers=["pretrain", "self_supervised"],
        ),
    }


def _define_episodic_stage(context: DefaultsContext, objectives: dict[str, Any], **settings: Any) -> dict[str, Any]:
    return context.stage(objectives, episodes={}, keep_best=True, **settings)
