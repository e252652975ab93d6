from collections.abc import Iterator

from pydantic import PositiveFloat

from evenhand.core import Replay, Stage, Task, Train
from evenhand.core.method import Selection
from evenhand.parts.adjustments import AddLogPrior
from evenhand.parts.edits import Grow
from evenhand.parts.losses import CrossEntropy, SeparatedSoftmax
from evenhand.parts.memory import Remember
from evenhand.parts.sampling import SeparateReplay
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
