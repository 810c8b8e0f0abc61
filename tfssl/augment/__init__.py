"""On-graph augmentation of uint8 images and of texts. Each is a pure function of its batch and its seed."""

from tfssl.augment.augmenters import StrongAugmentation
from tfssl.augment.crop_flip import CropAndFlip
from tfssl.augment.mixing import cutmix, mixup
from tfssl.augment.randaugment import RandAugment
from tfssl.augment.rotation import lorot, rotate
from tfssl.augment.text import TextAugment, TextAugmenter

__all__ = [
    "CropAndFlip",
    "RandAugment",
    "StrongAugmentation",
    "TextAugment",
    "TextAugmenter",
    "cutmix",
    "lorot",
    "mixup",
    "rotate",
]
