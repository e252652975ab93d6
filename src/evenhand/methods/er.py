from collections.abc import Iterator

from evenhand.core import Replay, Stage, Task, Train
from evenhand.parts.edits import Grow
from evenhand.parts.losses import CrossEntropy
from evenhand.parts.memory import Remember


class ER(Replay):
    """Experience replay: train on the new images and the exemplars, shuffled together."""

    name = "er"

    def plan(self, task: Task) -> Iterator[Stage]:
        yield Grow()
        yield Train(CrossEntropy(), task.schedule)
        yield Remember(self.selection, task.quota)
