"""Checks that a list of objectives can train one model."""

from collections.abc import Sequence

from tfssl.errors import UserError
from tfssl.objectives.base import Objective


def validate_objectives(objectives: Sequence[Objective], class_names: Sequence[str], accepts_texts: bool) -> None:
    """Checks each objective's requirements against the model and the other objectives.

    Args:
        objectives: The objectives of the model.
        class_names: The classes of the model.
        accepts_texts: Whether the backbone takes texts instead of images.

    Raises:
        UserError: If an objective is listed twice, or one of its requirements is not met.
    """
    for index, objective in enumerate(objectives):
        name = type(objective).__name__
        requirements = objective.get_requirements()
        if requirements.needs_pixels and accepts_texts:
            raise UserError(f"{name} works on images, and this model takes texts. Use UDA, FixMatch or FreeMatch.")
        _validate_combination(objective, [*objectives[:index], *objectives[index + 1 :]])
        if requirements.trains_class_head and len(class_names) < 2:
            remedy = "" if accepts_texts else ", or pretrain on unlabelled images with `method=rotnet`"
            raise UserError(
                f"{name} needs labels of two classes or more, but `class_names` is {list(class_names)}. "
                f"Use one directory for each class or a `label` column{remedy}."
            )


def _validate_combination(objective: Objective, other_objectives: Sequence[Objective]) -> None:
    name = type(objective).__name__
    requirements = objective.get_requirements()
    for other in other_objectives:
        if type(other).__name__ == name:
            raise UserError(f"{name} is in `objectives` twice. List it once.")
        if isinstance(other, requirements.excludes):
            raise UserError(f"{name} and {type(other).__name__} cannot train together. Remove one from `objectives`.")
    required = requirements.required_objective
    if required and not any(isinstance(other, required) for other in other_objectives):
        raise UserError(f"{name} uses the view of {required.__name__}. Add {required.__name__} to `objectives`.")
