"""Divides classes into base, validation and novel ones, for few-shot learning."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from tfssl.errors import UserError
from tfssl.settings import Settings

# The validation classes and the novel classes of each benchmark.
_BENCHMARK_SPLITS = {
    "cifar_fs": (
        "beaver beetle butterfly camel cattle crab crocodile flatfish lamp maple_tree motorcycle otter sea shark "
        "television tractor",
        "baby bed bicycle chimpanzee fox leopard man pickup_truck plain poppy rocket rose snail sweet_pepper table "
        "telephone wardrobe whale woman worm",
    ),
    "mini_imagenet": (
        "n01855672 n02091244 n02114548 n02138441 n02174001 n02950826 n02971356 n02981792 n03075370 n03417042 "
        "n03535780 n03584254 n03770439 n03773504 n03980874 n09256479",
        "n01930112 n01981276 n02099601 n02110063 n02110341 n02116738 n02129165 n02219486 n02443484 n02871525 "
        "n03127925 n03146219 n03272010 n03544143 n03775546 n04146614 n04149813 n04418357 n04522168 n07613480",
    ),
}


class ClassSplit(Settings):
    """The classes that few-shot training does not see. All other classes are the base classes.

    Attributes:
        split: The source of a list that is not set. `auto` recognises the class names of CIFAR-100 and
            mini-ImageNet, and otherwise samples a tenth of the classes for each list.
        validation: The classes on which each stage's checkpoint is selected.
        novel: The classes on which the run is evaluated.
    """

    split: Literal["auto", "cifar_fs", "mini_imagenet", "cub"] = "auto"
    validation: list[str] | None = None
    novel: list[str] | None = None

    model_config = Settings.model_config | {"coerce_numbers_to_str": True}

    def resolve_classes(self, labels: np.ndarray, class_names: Sequence[str]) -> ClassSplit:
        """Returns a copy in which both `validation` and `novel` are set.

        Args:
            labels: The class indices of the training examples, of shape `[example_count]`.
            class_names: The name of each class index.

        Raises:
            UserError: If a list names an unknown class, the lists overlap, or too few classes remain.
        """
        names = [class_names[label] for label in np.unique(labels)]
        validation, novel = self._choose_default_classes(self.get_base_classes(names))
        if self.validation is not None:
            validation = self.validation
        if self.novel is not None:
            novel = self.novel
        unknown_names = [name for name in (*validation, *novel) if name not in names]
        if unknown_names:
            raise UserError(f"`classes` names {unknown_names[0]!r}, which has no labelled image. Remove that name.")
        overlap = set(validation) & set(novel)
        if overlap:
            raise UserError(f"{min(overlap)!r} is in `classes.validation` and `classes.novel`. Keep it in one list.")
        base_count = len(names) - len(validation) - len(novel)
        if base_count < 2 or 1 in (len(validation), len(novel)):
            raise UserError(
                f"`classes` gives {base_count} base, {len(validation)} validation and {len(novel)} novel classes. "
                "Few-shot training needs two base classes or more, and either none or two or more in each other list."
            )
        return self.model_copy(update={"validation": validation, "novel": novel})

    def get_base_classes(self, class_names: Sequence[str]) -> list[str]:
        """Returns the `class_names` that are neither validation nor novel classes."""
        excluded_names = {*(self.validation or ()), *(self.novel or ())}
        return [name for name in class_names if name not in excluded_names]

    def _choose_default_classes(self, names: list[str]) -> tuple[list[str], list[str]]:
        """Returns the validation classes and the novel classes that `split` selects from `names`."""
        if self.split == "cub":
            return sorted(names)[1::4], sorted(names)[3::4]
        for split, (validation, novel) in _BENCHMARK_SPLITS.items():
            if self.split == split or (self.split == "auto" and set(f"{validation} {novel}".split()) < set(names)):
                return validation.split(), novel.split()
        count = max(len(names) // 10, min(5, len(names) // 5), 2)
        shuffled = np.random.default_rng(0).permutation(names).tolist()
        validation_names = shuffled[count : 2 * count] if len(names) >= 10 else []
        novel_names = shuffled[:count] if len(names) >= 5 else []
        return sorted(validation_names), sorted(novel_names)
