"""The terms of the training loss. A new objective needs one module and one entry in `OBJECTIVES`."""

from tfssl.objectives.base import Objective
from tfssl.objectives.condition import Condition
from tfssl.objectives.contrastive import SupervisedContrastive
from tfssl.objectives.fixmatch import FixMatch
from tfssl.objectives.freematch import FreeMatch
from tfssl.objectives.fusion import Fusion
from tfssl.objectives.lorot import LoRot
from tfssl.objectives.mix import Mix
from tfssl.objectives.mixmatch import MixMatch
from tfssl.objectives.pgd import PGD
from tfssl.objectives.prototype import Prototype
from tfssl.objectives.reconstruction import Reconstruction
from tfssl.objectives.requirements import Requirements
from tfssl.objectives.rotation import Rotation
from tfssl.objectives.simsiam import SimSiam
from tfssl.objectives.softmatch import SoftMatch
from tfssl.objectives.supervised import Supervised
from tfssl.objectives.uda import UDA
from tfssl.objectives.validation import validate_objectives
from tfssl.objectives.vat import VAT

__all__ = [
    "OBJECTIVES",
    "PGD",
    "UDA",
    "VAT",
    "Condition",
    "FixMatch",
    "FreeMatch",
    "Fusion",
    "LoRot",
    "Mix",
    "MixMatch",
    "Objective",
    "Prototype",
    "Reconstruction",
    "Requirements",
    "Rotation",
    "SimSiam",
    "SoftMatch",
    "Supervised",
    "SupervisedContrastive",
    "validate_objectives",
]

OBJECTIVES: dict[str, type[Objective]] = {
    "supervised": Supervised,
    "uda": UDA,
    "fixmatch": FixMatch,
    "freematch": FreeMatch,
    "softmatch": SoftMatch,
    "mixmatch": MixMatch,
    "vat": VAT,
    "rotation": Rotation,
    "lorot": LoRot,
    "mix": Mix,
    "contrastive": SupervisedContrastive,
    "pgd": PGD,
    "prototype": Prototype,
    "simsiam": SimSiam,
    "condition": Condition,
    "fusion": Fusion,
    "reconstruction": Reconstruction,
}
