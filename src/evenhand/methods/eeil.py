from collections.abc import Iterator
from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from evenhand.core import Batch, Replay, Stage, Task, Term, Train
from evenhand.parts.edits import Grow, Snapshot
from evenhand.parts.losses import CrossEntropy
from evenhand.parts.memory import Remember
from evenhand.parts.sampling import Memory
from evenhand.parts.terms import TaskDistillation


class EEIL(Replay):
    """Replay with distillation task by task, then a fine-tune on a balanced set.

    Castro, Marín-Jiménez, Guil, Schmid and Alahari, ECCV 2018. The fine-tune's length and learning
    rate are shares of the main stage's: 30 epochs to 40, 0.01 to 0.1. The paper's `noise` is 0.3.
    """

    name = "eeil"

    temperature: PositiveFloat = 2.0
    noise: NonNegativeFloat = 0.0
    balance_length: PositiveFloat = 0.75
    balance_lr: PositiveFloat = 0.1

    def plan(self, task: Task) -> Iterator[Stage]:
        yield Grow()
        if task.first:
            yield Train(CrossEntropy(), task.schedule)
        else:
            noise = (GradientNoise(self.noise),) if self.noise else ()
            old_tasks = TaskDistillation(task.boundaries, self.temperature)
            yield Train(CrossEntropy(), task.schedule, (old_tasks, *noise))
            yield Remember(self.selection, quota=max(task.exemplars))
            yield Snapshot()
            all_tasks = TaskDistillation((*task.boundaries, task.n_classes), self.temperature)
            short = task.schedule.shortened(self.balance_length, self.balance_lr)
            yield Train(CrossEntropy(), short, (all_tasks, *noise), pool=Memory(), role="balance")
        yield Remember(self.selection, task.quota)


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
