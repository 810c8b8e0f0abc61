"""The condition of Conditional Self-Supervised Learning for Few-Shot Classification (An et al., IJCAI 2021)."""

from dataclasses import replace

import keras
import pydantic

from tfssl.errors import UserError
from tfssl.objectives import losses
from tfssl.objectives.base import BuildContext, Logs, Objective, RawBatch, Step, Views
from tfssl.objectives.requirements import Requirements
from tfssl.settings import Settings


@keras.saving.register_keras_serializable("tfssl")
class Condition(Objective):
    """Maximises the cosine between an image's features and those of the model's one frozen teacher.

    Args:
        weight: The factor on the loss. With 0, the model needs no teacher.
    """

    class Options(Settings):
        """The keyword arguments of `Condition`."""

        weight: pydantic.NonNegativeFloat = 1

    options: Options
    needs_unlabeled = True

    def get_requirements(self) -> Requirements:
        return replace(super().get_requirements(), needs_labels=False)

    def attach(self, parts: BuildContext) -> None:
        teacher_shapes = [teacher.output_shape for teacher in parts.teachers]
        if self.options.weight and teacher_shapes != [parts.backbone.output_shape]:
            raise UserError(
                f"Condition needs one teacher with the backbone's output shape {parts.backbone.output_shape}, but "
                f"`teachers` have the shapes {teacher_shapes}. Pass such a teacher, or set its weight to 0."
            )

    def make_views(self, views: Views, draw: RawBatch) -> None:
        if self.options.weight:
            views["plain"] = {"inputs": draw.augment(draw.unlabeled, "plain")}

    def score(self, step: Step) -> Logs:
        if not self.options.weight:
            return {}
        teacher_features = step.compute_teacher_features(step.views["plain"]["inputs"])
        loss = losses.negative_cosine_similarity(step.outputs["plain"].features, teacher_features)
        return {"loss/condition": self.options.weight * loss}
