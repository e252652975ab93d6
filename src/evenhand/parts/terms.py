"""Losses beside the classification loss. They see the raw logits."""

from dataclasses import dataclass

from torch import Tensor

from evenhand import functional
from evenhand.core import Batch, Term


@dataclass(frozen=True)
class Distillation(Term):
    """Hold the softmax over the old classes to the teacher's, at `temperature`.

    Examples:
        >>> from evenhand.extend import CrossEntropy, Schedule, Train
        >>> stage = Train(CrossEntropy(), Schedule(), (Distillation(2.0, weight=0.5),))
    """

    temperature: float

    needs_teacher = True

    def __call__(self, batch: Batch) -> Tensor:
        return functional.distillation(batch.student.logits, batch.teacher.logits, self.temperature)


@dataclass(frozen=True)
class TaskDistillation(Term):
    boundaries: tuple[int, ...]
    temperature: float

    needs_teacher = True

    def __call__(self, batch: Batch) -> Tensor:
        return functional.task_distillation(
            batch.student.logits, batch.teacher.logits, self.boundaries, self.temperature
        )


@dataclass(frozen=True)
class FeatureDistillation(Term):
    """Hold the direction of the features to the teacher's.

    Examples:
        >>> from evenhand.extend import CrossEntropy, Schedule, Train
        >>> stage = Train(CrossEntropy(), Schedule(), (FeatureDistillation(weight=5.0),))
    """

    needs_teacher = True

    def __call__(self, batch: Batch) -> Tensor:
        return functional.feature_distillation(batch.student.features, batch.teacher.features)
