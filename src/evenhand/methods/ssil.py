from collections.abc import Iterator
from dataclasses import dataclass

import torch
from pydantic import PositiveFloat
from torch import Tensor

from evenhand import functional
from evenhand.config import Schedule
from evenhand.core import Batch, Loss, Replay, Sampler, Stage, Task, Train
from evenhand.core.feeding import shuffled, steps_for
from evenhand.core.method import Selection
from evenhand.parts.adjustments import AddLogPrior
from evenhand.parts.edits import Grow
from evenhand.parts.losses import CrossEntropy
from evenhand.parts.memory import Remember
from evenhand.parts.terms import TaskDistillation


class SSIL(Replay):
    """Separate softmaxes for old and new classes, and distillation task by task.

    Ahn, Kwak, Lim, Bang, Kim and Moon, ICCV 2021. A batch gains `replay` times as many exemplars.
    """

    name = "ssil"

    selection: Selection = "random"
    temperature: PositiveFloat = 2.0
    replay: PositiveFloat = 0.25

    def plan(self, task: Task) -> Iterator[Stage]:
        terms = (TaskDistillation(task.boundaries, self.temperature, weight=self.temperature**2),)
        yield Grow()
        if task.first:
            yield Train(CrossEntropy(), task.schedule)
        elif task.revisits or min(task.n_old, task.n_new) == 1:
            # A softmax over one class teaches nothing, and a returning class is in neither group.
            yield Train(CrossEntropy(), task.schedule, terms, adjustments=(AddLogPrior(1.0),))
        else:
            yield Train(
                SeparatedSoftmax(), task.schedule, terms, sampler=SeparateReplay(self.replay)
            )
        yield Remember(self.selection, task.quota)


@dataclass(frozen=True)
class SeparatedSoftmax(Loss):
    softmax = "groups"

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        return functional.separated_softmax(logits, batch.labels, batch.n_old)


@dataclass(frozen=True)
class SeparateReplay(Sampler):
    """An epoch is one pass over the new images, and each batch gains `ratio` as many exemplars."""

    ratio: float

    def __call__(self, fresh: Tensor, schedule: Schedule) -> Tensor:
        new, old = fresh.nonzero()[:, 0], (~fresh).nonzero()[:, 0]
        size = min(schedule.batch_size, len(new))
        steps, replayed = steps_for(len(new), size, schedule), max(1, round(self.ratio * size))
        return torch.cat([shuffled(new, steps, size), shuffled(old, steps, replayed)], dim=1)
