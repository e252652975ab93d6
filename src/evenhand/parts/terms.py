"""Losses beside the classification loss. They see the raw logits."""

from dataclasses import dataclass

from torch import Tensor

from evenhand import functional
from evenhand.core import Batch, Term


@dataclass(frozen=True)
class Distillation(Term):
    temperature: float

    needs_teacher = True

    def __call__(self, batch: Batch) -> Tensor:
        return functional.distillation(batch.student.logits, batch.teacher.logits, self.temperature)


@dataclass(frozen=True)
class FeatureDistillation(Term):
    needs_teacher = True

    def __call__(self, batch: Batch) -> Tensor:
        return functional.feature_distillation(batch.student.features, batch.teacher.features)


@dataclass(frozen=True)
class PooledDistillation(Term):
    needs_teacher = True

    def __call__(self, batch: Batch) -> Tensor:
        if not batch.student.maps:  # the backbone is frozen, so its maps are the teacher's
            return batch.student.logits.new_zeros(())
        return functional.pooled_distillation(batch.student.maps, batch.teacher.maps)


@dataclass(frozen=True)
class MarginRanking(Term):
    margin: float
    negatives: int

    def __call__(self, batch: Batch) -> Tensor:
        assert batch.student.cosines is not None, "the margin needs a cosine head"
        return functional.margin_ranking(
            batch.student.cosines, batch.labels, batch.n_old, self.margin, self.negatives
        )
