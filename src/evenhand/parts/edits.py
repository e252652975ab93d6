"""Changes to the networks that need no gradient."""

from copy import deepcopy
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from evenhand.core import MODEL, TEACHER, Edit, EditContext


@dataclass(frozen=True)
class Grow(Edit):
    """Give each new class a random row. What was fitted to the last task is dropped.

    Examples:
        >>> from evenhand.extend import CrossEntropy, Schedule, Train
        >>> plan = [Grow(), Train(CrossEntropy(), Schedule())]
    """

    def __call__(self, context: EditContext) -> None:
        context.state.model.grow(context.task.n_new)


@dataclass(frozen=True)
class AlignWeights(Edit):
    """Scale the rows of the task's classes to the mean length of the others. Biases stay.

    Examples:
        >>> from evenhand.extend import CrossEntropy, Schedule, Train
        >>> plan = [Grow(), Train(CrossEntropy(), Schedule()), AlignWeights()]
    """

    def __call__(self, context: EditContext) -> None:
        head = context.state.model.head
        lengths = head.row_norms()
        fresh = torch.tensor(context.task.fresh, device=lengths.device)
        if not fresh.all():
            head.scale_rows(torch.where(fresh, lengths[~fresh].mean() / lengths[fresh].mean(), 1))


@dataclass(frozen=True)
class Snapshot(Edit):
    """Make the network `name` a copy of `of`.

    Examples:
        >>> teach_from_here_on = Snapshot()
        >>> go_back = Snapshot(MODEL, of=TEACHER)
    """

    name: str = TEACHER
    of: str = MODEL

    def __call__(self, context: EditContext) -> None:
        context.state.networks[self.name] = deepcopy(context.state.networks[self.of])


def mean_direction(features: Tensor) -> Tensor:
    return F.normalize(F.normalize(features).mean(dim=0), dim=0)
