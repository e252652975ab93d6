from collections.abc import Iterator

from pydantic import NonNegativeFloat, PositiveFloat

from evenhand.core import Replay, Stage, Task, Train
from evenhand.parts.edits import Grow, Snapshot
from evenhand.parts.losses import CrossEntropy
from evenhand.parts.memory import Remember
from evenhand.parts.sampling import Memory
from evenhand.parts.terms import GradientNoise, TaskDistillation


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
