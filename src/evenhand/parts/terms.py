"""Losses beside the classification loss. They see the raw logits."""

from dataclasses import dataclass

import torch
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
class TaskDistillation(Term):
    boundaries: tuple[int, ...]
    temperature: float

    needs_teacher = True

    def __call__(self, batch: Batch) -> Tensor:
        return functional.task_distillation(
            batch.student.logits, batch.teacher.logits, self.boundaries, self.temperature
        )


@dataclass(frozen=True)
class FeatureDistance(Term):
    """‖F − F′‖, one norm over the whole batch's features (PASS)."""

    needs_teacher = True

    def __call__(self, batch: Batch) -> Tensor:
        return torch.linalg.vector_norm(batch.student.features - batch.teacher.features)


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


@dataclass(frozen=True)
class Decorrelation(Term):
    def __call__(self, batch: Batch) -> Tensor:
        return functional.class_decorrelation(batch.student.features, batch.labels)


@dataclass(frozen=True)
class GradientNoise(Term):
    """Zero in value, with noise of deviation `scale`/(1 + epoch)^0.55 as its gradient (EEIL).

    The source adds it to the batch's summed gradient, so here it is divided by the batch's size.
    """

    scale: float

    def __call__(self, batch: Batch) -> Tensor:
        weights = [weight for weight in batch.network.parameters() if weight.requires_grad]
        noise = torch.stack([((w - w.detach()) * torch.randn_like(w)).sum() for w in weights])
        return noise.sum() * self.scale / (1 + batch.epoch) ** 0.55 / len(batch.labels)
