from collections.abc import Iterator

from pydantic import NonNegativeFloat, PositiveFloat

from evenhand.core import Method, Stage, Task
from evenhand.parts.edits import Grow
from evenhand.parts.memoryless import without_memory
from evenhand.parts.terms import Distillation


class LwF(Method):
    """Learning without forgetting: distil the old logits on the new images, with no memory.

    Li and Hoiem, ECCV 2016.
    """

    name = "lwf"

    lam: NonNegativeFloat = 3.0
    temperature: PositiveFloat = 2.0

    def plan(self, task: Task) -> Iterator[Stage]:
        terms = () if task.first else (Distillation(self.temperature, weight=self.lam),)
        yield Grow()
        yield without_memory(task, terms)
