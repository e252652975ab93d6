from collections.abc import Iterator

from evenhand.core import Method, Stage, Task, Train
from evenhand.parts.edits import Grow
from evenhand.parts.losses import CrossEntropy
from evenhand.parts.memory import Remember


class Joint(Method):
    """Keep every image and train on them all: the upper bound.

    Each task goes on from the previous weights, under the first task's schedule.
    """

    name = "joint"
    keeps_exemplars = True

    def plan(self, task: Task) -> Iterator[Stage]:
        yield Grow()
        yield Train(CrossEntropy(), task.recipe.schedule(first_task=True))
        yield Remember("random", quota=None)
