from collections.abc import Iterator
from typing import Literal

from pydantic import PositiveFloat

from evenhand.core import Replay, Stage, Task, Train
from evenhand.core.method import Readout
from evenhand.parts.edits import Grow
from evenhand.parts.losses import CrossEntropy, sigmoid_loss
from evenhand.parts.memory import Remember
from evenhand.parts.terms import Distillation


class ICaRL(Replay):
    """Replay and distillation, predicting by the nearest mean of herded exemplars.

    Rebuffi, Kolesnikov, Sperl and Lampert, CVPR 2017. `loss="sigmoid"` is the paper's own loss, as
    in lwf-mc; the default is the one that most later papers compare with.
    """

    name = "icarl"

    readout: Readout = "nme"
    loss: Literal["softmax", "sigmoid"] = "softmax"
    sigmoid_weight: PositiveFloat = 0.2
    temperature: PositiveFloat = 2.0

    def plan(self, task: Task) -> Iterator[Stage]:
        yield Grow()
        if self.loss == "sigmoid":
            yield Train(sigmoid_loss(task, self.sigmoid_weight), task.schedule)
        else:
            terms = () if task.first else (Distillation(self.temperature),)
            yield Train(CrossEntropy(), task.schedule, terms)
        yield Remember(self.selection, task.quota)
