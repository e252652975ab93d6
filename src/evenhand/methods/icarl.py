from collections.abc import Iterator
from typing import Literal

from pydantic import PositiveFloat

from evenhand.core import Replay, Stage, Task, Train
from evenhand.nets.network import Readout
from evenhand.parts.edits import Grow
from evenhand.parts.losses import CrossEntropy, DistilledSigmoids, Sigmoids
from evenhand.parts.memory import Remember
from evenhand.parts.terms import Distillation


class ICaRL(Replay):
    """Replay and distillation, predicting by the nearest mean of herded exemplars.

    Rebuffi, Kolesnikov, Sperl and Lampert, CVPR 2017. The paper's sigmoid loss is averaged over
    classes too, and so wants a learning rate near 2.
    """

    name = "icarl"

    readout: Readout = "nme"
    loss: Literal["softmax", "sigmoid"] = "softmax"
    temperature: PositiveFloat = 2.0

    def plan(self, task: Task) -> Iterator[Stage]:
        yield Grow()
        if self.loss == "sigmoid":
            yield Train(Sigmoids() if task.first else DistilledSigmoids(), task.schedule)
        else:
            terms = () if task.first else (Distillation(self.temperature),)
            yield Train(CrossEntropy(), task.schedule, terms)
        yield Remember(self.selection, task.quota)
