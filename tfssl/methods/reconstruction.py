"""The default stages of SAE and SWWAE, which follow the paper's four training steps."""

from collections.abc import Callable

from tfssl.backbones.decoder import Switches
from tfssl.methods.heuristics import DefaultsContext
from tfssl.methods.stage_config import Stages
from tfssl.objectives.reconstruction import Wiring

WIRING_DESCRIPTIONS: dict[Wiring, str] = {
    "first": "A decoder reconstructs the image",
    "all": "A decoder reconstructs the image and every intermediate level",
    "layerwise": "Each level is reconstructed from the one above it",
}


def make_definition(switches: Switches, wiring: Wiring) -> Callable[[DefaultsContext], Stages]:
    """Returns the function that defines the stages of the variant with these `switches` and this `wiring`."""

    def make_objective(**options: object) -> dict[str, object]:
        return {"reconstruction": {"switches": switches, "wiring": wiring, **options}}

    def define_stages(context: DefaultsContext) -> Stages:
        classifier = context.stage({"supervised": {}}, share=0 if context.backbone.has_classifier else 24)
        joint = context.stage(
            {"supervised": {}, **make_objective(weight=0.1)}, share=16, optimizer=context.get_optimizer(reduced=True)
        )
        if context.is_from_scratch and not context.is_long:  # The run is too short to decay the learning rate twice.
            classifier["optimizer"]["schedule"] = "constant"
            joint["optimizer"]["learning_rate"] = 0.005
        decoder_only = {"frozen": True, "validations": 1}
        stages = {
            "classifier": classifier,
            "layerwise_decoder": context.stage(make_objective(wiring="layerwise"), share=2, **decoder_only),
            "stacked_decoder": context.stage(make_objective(), share=0 if wiring == "layerwise" else 1, **decoder_only),
            "joint": joint,
        }
        return {name: stage | {"unlabeled_batch_size": context.batch_size} for name, stage in stages.items()}

    define_stages.__doc__ = f"{WIRING_DESCRIPTIONS[wiring]}, unpooling to {switches} switches."
    return define_stages
