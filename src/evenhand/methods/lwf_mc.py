from collections.abc import Iterator

from pydantic import PositiveFloat

from evenhand.core import Method, Stage, Task, Train
from evenhand.nets.backbone import Style
from evenhand.parts.edits import Grow
from evenhand.parts.losses import sigmoid_loss
from evenhand.parts.memoryless import PlaceLoneClass


class LwFMC(Method):
    """One sigmoid per class, with the teacher's as the old classes' targets, and no memory.

    Rebuffi, Kolesnikov, Sperl and Lampert, CVPR 2017. At a learning rate of 0.1, the default
    `weight` takes the paper's steps: a rate of 2 on the mean over 100 classes.
    """

    name = "lwf-mc"
    style = Style(signed=True)

    weight: PositiveFloat = 0.2

    def plan(self, task: Task) -> Iterator[Stage]:
        yield Grow()
        loss = sigmoid_loss(task, self.weight)
        yield PlaceLoneClass() if task.lone else Train(loss, task.schedule)
