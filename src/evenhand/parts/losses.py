"""Classification losses."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from evenhand import functional
from evenhand.core import Batch, Loss, Task


@dataclass(frozen=True)
class CrossEntropy(Loss):
    """The usual loss, of the logits divided by `temperature`.

    Examples:
        >>> CrossEntropy(weight=0.5)
        CrossEntropy(weight=0.5, temperature=1.0)
    """

    temperature: float = 1.0

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        return F.cross_entropy(logits / self.temperature, batch.labels)


@dataclass(frozen=True)
class NewClassCrossEntropy(Loss):
    """Cross-entropy among the new classes alone, so the old logits are not pushed down."""

    softmax = "groups"

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        return F.cross_entropy(logits[:, batch.n_old :], batch.labels - batch.n_old)


@dataclass(frozen=True)
class Sigmoids(Loss):
    """One sigmoid per class, with one-hot targets."""

    softmax = "none"

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        return functional.sigmoid_distillation(logits, batch.labels)


@dataclass(frozen=True)
class DistilledSigmoids(Loss):
    """One sigmoid per class, with the teacher's as the targets of the old classes.

    With `labelled`, an image of an old class has its label as the target instead.
    """

    labelled: bool = False

    softmax = "none"
    needs_teacher = True

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        taught, labels = batch.teacher.logits, batch.labels[:, None]
        if self.labelled:
            own = torch.arange(batch.n_old, device=labels.device) == labels
            taught = taught.where(labels >= batch.n_old, torch.where(own, torch.inf, -torch.inf))
        return functional.sigmoid_distillation(logits, batch.labels, taught)


def sigmoid_loss(task: Task, weight: float) -> Loss:
    return (
        Sigmoids(weight=weight) if task.first else DistilledSigmoids(task.revisits, weight=weight)
    )
