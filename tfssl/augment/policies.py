"""The operations that each RandAugment policy samples from.

A policy maps each of its operations to a function from the level (0..10, one per image) to the operation's value.
Lengths are fractions of the image's side, so that a policy applies to any image size.
"""

from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf

type Range = Callable[[tf.Tensor], tf.Tensor] | None

ENHANCERS = ("color", "contrast", "brightness", "sharpness")


@dataclass(frozen=True)
class Policy:
    """A policy's operations, and the defaults of `RandAugment`'s attributes.

    Attributes:
        ranges: The function from level to value of each operation, or `None` if the operation takes no value.
        operations: The default number of operations.
        probability: The default probability of applying each.
        cutout: The default size of the final Cutout.
        warp_fill: The value of the pixels that a warp uncovers. `None` writes the mean colour after all operations.
    """

    ranges: dict[str, Range]
    operations: int
    probability: float
    cutout: float
    warp_fill: int | None


def _get_enhancer_ranges(factor: Range) -> dict[str, Range]:
    return dict.fromkeys(ENHANCERS, factor)


def _get_warp_ranges(shift: float) -> dict[str, Range]:
    return {
        "rotate": lambda level: 3 * level,
        **dict.fromkeys(("shear_x", "shear_y"), lambda level: 0.03 * level),
        **dict.fromkeys(("translate_x", "translate_y"), lambda level: shift * level),
    }


_COMMON_RANGES: dict[str, Range] = {
    "autocontrast": None,
    "equalize": None,
    "posterize": lambda level: 4 - tf.floor(0.4 * level),
    "solarize": lambda level: 256 - tf.floor(25.6 * level),
    **_get_enhancer_ranges(lambda level: 0.1 + 0.18 * level),
    **_get_warp_ranges(shift=1 / 32),
}

POLICIES = {
    "uda": Policy(
        {**_COMMON_RANGES, "invert": None, "cutout": lambda level: level / 16},
        operations=2,
        probability=0.5,
        cutout=0.5,
        warp_fill=None,
    ),
    "fixmatch": Policy(
        {
            **_COMMON_RANGES,
            "identity": None,
            "posterize": lambda level: tf.floor(4 + 0.4 * level),
            "solarize": lambda level: 25.6 * level,
            **_get_enhancer_ranges(lambda level: 0.05 + 0.09 * level),
            **_get_warp_ranges(shift=0.03),
        },
        operations=2,
        probability=1,
        cutout=0.5,
        warp_fill=0,
    ),
    "randaugment": Policy({**_COMMON_RANGES, "identity": None}, operations=2, probability=1, cutout=0, warp_fill=128),
    "autoaugment": Policy({**_COMMON_RANGES, "invert": None}, operations=2, probability=1, cutout=0.5, warp_fill=None),
}

# The 25 pairs of (operation, probability, level) that AutoAugment found for CIFAR-10 (Cubuk et al., 2019).
AUTOAUGMENT_PAIRS = (
    (("invert", 0.1, 0), ("contrast", 0.2, 6)),
    (("rotate", 0.7, 2), ("translate_x", 0.3, 9)),
    (("sharpness", 0.8, 1), ("sharpness", 0.9, 3)),
    (("shear_y", 0.5, 8), ("translate_y", 0.7, 9)),
    (("autocontrast", 0.5, 0), ("equalize", 0.9, 0)),
    (("shear_y", 0.2, 7), ("posterize", 0.3, 7)),
    (("color", 0.4, 3), ("brightness", 0.6, 7)),
    (("sharpness", 0.3, 9), ("brightness", 0.7, 9)),
    (("equalize", 0.6, 0), ("equalize", 0.5, 0)),
    (("contrast", 0.6, 7), ("sharpness", 0.6, 5)),
    (("color", 0.7, 7), ("translate_x", 0.5, 8)),
    (("equalize", 0.3, 0), ("autocontrast", 0.4, 0)),
    (("translate_y", 0.4, 3), ("sharpness", 0.2, 6)),
    (("brightness", 0.9, 6), ("color", 0.2, 8)),
    (("solarize", 0.5, 2), ("invert", 0.0, 0)),
    (("equalize", 0.2, 0), ("autocontrast", 0.6, 0)),
    (("equalize", 0.2, 0), ("equalize", 0.6, 0)),
    (("color", 0.9, 9), ("equalize", 0.6, 0)),
    (("autocontrast", 0.8, 0), ("solarize", 0.2, 8)),
    (("brightness", 0.1, 3), ("color", 0.7, 0)),
    (("solarize", 0.4, 5), ("autocontrast", 0.9, 0)),
    (("translate_y", 0.9, 9), ("translate_y", 0.7, 9)),
    (("autocontrast", 0.9, 0), ("solarize", 0.8, 3)),
    (("equalize", 0.8, 0), ("invert", 0.1, 0)),
    (("translate_y", 0.7, 9), ("autocontrast", 0.9, 0)),
)
