"""Classification losses."""

from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from evenhand import functional
from evenhand.core import Batch, Loss, Task


@dataclass(frozen=True)
class CrossEntropy(Loss):
    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        return F.cross_entropy(logits, batch.labels)


@dataclass(frozen=True)
class NewClassCrossEntropy(Loss):
    """Cross-entropy among the new classes alone, so the old logits are not pushed down."""

    adjustable = False

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        return F.cross_entropy(logits[:, batch.n_old :], batch.labels - batch.n_old)


def loss_without_memory(task: Task) -> Loss:
    """Among the new classes, unless that would teach nothing or leave out some of the labels."""
    if task.first or task.revisits or task.n_new == 1:
        return CrossEntropy()
    return NewClassCrossEntropy()


@dataclass(frozen=True)
class NCA(Loss):
    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        return functional.nca_loss(logits, batch.labels)


@dataclass(frozen=True)
class Sigmoids(Loss):
    """One sigmoid per class, with one-hot targets."""

    adjustable = False

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        return functional.sigmoid_distillation(logits, batch.labels)


@dataclass(frozen=True)
class DistilledSigmoids(Loss):
    """One sigmoid per class, with the teacher's as the targets of the old classes."""

    adjustable = False
    needs_teacher = True

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        return functional.sigmoid_distillation(logits, batch.labels, batch.teacher.logits)
