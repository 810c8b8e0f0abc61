"""The common interface of image and text augmentation."""

from dataclasses import dataclass
from typing import Annotated, Any, Protocol

import pydantic
import tensorflow as tf

from tfssl.augment import seeds
from tfssl.augment.crop_flip import CropAndFlip
from tfssl.augment.policies import POLICIES
from tfssl.augment.randaugment import RandAugment
from tfssl.augment.siamese import SiameseView
from tfssl.augment.text import TextAugment
from tfssl.errors import UserError
from tfssl.settings import Settings


def _get_input_kind(settings: Any) -> str:
    policy = settings.get("policy", "uda") if isinstance(settings, dict) else getattr(settings, "policy", "uda")
    return "image" if policy in tuple(POLICIES) else "text"


StrongAugmentation = Annotated[
    Annotated[RandAugment, pydantic.Tag("image")] | Annotated[TextAugment, pydantic.Tag("text")],
    pydantic.Discriminator(_get_input_kind),
]


class Augmenter(Protocol):
    """Augments batches of one kind of input."""

    @property
    def default_strong_augmentation(self) -> Settings: ...
    def __call__(self, inputs: tf.Tensor, seed: seeds.Seed, strong: Settings | None, /) -> tf.Tensor:
        """Returns weakly augmented inputs, or strongly augmented ones if `strong` is given."""


@dataclass(frozen=True)
class ImageAugmenter:
    """Augments uint8 images.

    Attributes:
        weak: The augmentation that every view gets, after the strong one.
        vectorized: Whether `RandAugment` runs in its form for accelerators.
    """

    weak: CropAndFlip | None
    vectorized: bool = False
    default_strong_augmentation = RandAugment("uda")

    def __call__(self, images: tf.Tensor, seed: seeds.Seed, strong: Settings | None) -> tf.Tensor:
        if strong and self.weak:  # A transformation that would change the label is disabled in every view.
            disabled = [name for name in ("flip", "color") if hasattr(strong, name) and not getattr(self.weak, name)]
            strong = strong.model_copy(update=dict.fromkeys(disabled, False))
        if isinstance(strong, SiameseView):  # It includes a crop and a flip.
            return strong(images, seed)
        if isinstance(strong, RandAugment):
            images = strong(images, seed, self.vectorized)
        elif strong:
            raise UserError(f"The augmentation `policy` is for texts. For images, use one of {', '.join(POLICIES)}.")
        return self.weak(images, seed) if self.weak else images
