"""tfssl: more accuracy out of few labels, in Keras."""

from tfssl import environment

__version__ = "0.1.0"

environment.configure_tensorflow()

# Importing registers the classes that `keras.saving.load_model` needs. The CLI defers it until after --help.
if not environment.is_cli_process():
    from tfssl import augment, backbones
    from tfssl.data import Data, Examples, load_data
    from tfssl.data.validation import check
    from tfssl.errors import UserError
    from tfssl.labeling import label
    from tfssl.objectives import (
        PGD,
        UDA,
        VAT,
        Condition,
        FixMatch,
        FreeMatch,
        Fusion,
        LoRot,
        Mix,
        MixMatch,
        Objective,
        Prototype,
        Reconstruction,
        Requirements,
        Rotation,
        SimSiam,
        SoftMatch,
        Supervised,
        SupervisedContrastive,
    )
    from tfssl.optimizers.config import Optimizer
    from tfssl.paraphrasing import paraphrase
    from tfssl.runs import compare, embed, evaluate, export, predict, suggest, train, transfer
    from tfssl.training import JointModel
    from tfssl.training.feature_cache import Cache

__all__ = [
    "PGD",
    "UDA",
    "VAT",
    "Cache",
    "Condition",
    "Data",
    "Examples",
    "FixMatch",
    "FreeMatch",
    "Fusion",
    "JointModel",
    "LoRot",
    "Mix",
    "MixMatch",
    "Objective",
    "Optimizer",
    "Prototype",
    "Reconstruction",
    "Requirements",
    "Rotation",
    "SimSiam",
    "SoftMatch",
    "Supervised",
    "SupervisedContrastive",
    "UserError",
    "augment",
    "backbones",
    "check",
    "compare",
    "embed",
    "evaluate",
    "export",
    "label",
    "load_data",
    "paraphrase",
    "predict",
    "suggest",
    "train",
    "transfer",
]
