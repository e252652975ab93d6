from collections.abc import Iterator

from evenhand.core import Method, Stage, Task, Train
from evenhand.parts.edits import Grow
from evenhand.parts.losses import loss_without_memory


class Finetune(Method):
    """Train on the new classes alone: the lower bound."""

    name = "finetune"

    def plan(self, task: Task) -> Iterator[Stage]:
        yield Grow()
        yield Train(loss_without_memory(task), task.schedule)
