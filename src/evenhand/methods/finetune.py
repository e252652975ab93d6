from collections.abc import Iterator

from evenhand.core import Method, Stage, Task
from evenhand.parts.edits import Grow
from evenhand.parts.memoryless import without_memory


class Finetune(Method):
    """Train on the new classes alone: the lower bound."""

    name = "finetune"

    def plan(self, task: Task) -> Iterator[Stage]:
        yield Grow()
        yield without_memory(task)
