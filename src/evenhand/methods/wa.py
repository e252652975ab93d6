from collections.abc import Iterator

from pydantic import NonNegativeFloat, PositiveFloat

from evenhand.core import Replay, Stage, Task, Train
from evenhand.parts.edits import AlignWeights, Grow
from evenhand.parts.losses import CrossEntropy
from evenhand.parts.memory import Remember
from evenhand.parts.terms import Distillation


class WA(Replay):
    """Weight aligning: replay and distil, then scale the new rows to the old rows' length.

    Zhao, Xiao, Gan, Zhang and Xia, CVPR 2020. The loss is (1 − λ)·CE + λ·KD with λ = C_o/C,
    or CE + `distillation`·KD if that is given.
    """

    name = "wa"

    temperature: PositiveFloat = 2.0
    distillation: NonNegativeFloat | None = None

    def plan(self, task: Task) -> Iterator[Stage]:
        yield Grow()
        if task.first:
            yield Train(CrossEntropy(), task.schedule)
        else:
            lam = task.old_share
            ce, kd = (1 - lam, lam) if self.distillation is None else (1.0, self.distillation)
            terms = (Distillation(self.temperature, weight=kd),)
            yield Train(CrossEntropy(weight=ce), task.schedule, terms)
            yield AlignWeights()
        yield Remember(self.selection, task.quota)
