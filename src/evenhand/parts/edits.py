"""Changes to the head that need no gradient."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from evenhand import functional
from evenhand.core import Edit, Workbench
from evenhand.nets.heads import CosineHead, LinearHead


@dataclass(frozen=True)
class Grow(Edit):
    """Give each new class a random row."""

    def __call__(self, bench: Workbench) -> None:
        bench.state.model.grow(bench.task.n_new)


@dataclass(frozen=True)
class Imprint(Edit):
    """Point each new row along its class's mean feature, at the mean length of the old rows."""

    def __call__(self, bench: Workbench) -> None:
        head, n_old = bench.state.model.head, bench.task.n_old
        assert isinstance(head, CosineHead)
        length = head.old.norm(dim=2).mean()
        for label, examples in bench.data[bench.data.labels >= n_old].by_class():
            head.new[label - n_old] = length * mean_direction(bench.features(examples))


@dataclass(frozen=True)
class AlignWeights(Edit):
    """Scale the new rows to the mean length of the old ones. Biases stay as they are."""

    def __call__(self, bench: Workbench) -> None:
        head = bench.state.model.head
        assert isinstance(head, LinearHead)
        old, new = head.weight.split([bench.task.n_old, bench.task.n_new])
        new *= old.norm(dim=1).mean() / new.norm(dim=1).mean()


@dataclass(frozen=True)
class DivideByPrior(Edit):
    """Predict from z − log p (NeCa, Eq. 4). The next task's teacher still gives z."""

    def __call__(self, bench: Workbench) -> None:
        bench.state.model.offset.copy_(-functional.log_prior(torch.tensor(bench.task.counts)))


def mean_direction(features: Tensor) -> Tensor:
    return F.normalize(F.normalize(features).mean(dim=0), dim=0)
