"""Changes to the networks that need no gradient."""

from copy import deepcopy
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from evenhand import functional
from evenhand.core import MODEL, TEACHER, Edit, Workbench
from evenhand.nets.heads import CosineHead, LinearHead


@dataclass(frozen=True)
class Grow(Edit):
    """Give each new class a random row. What was fitted to the last task is dropped."""

    def __call__(self, bench: Workbench) -> None:
        bench.state.model.offset.zero_()
        bench.state.model.balance = None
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
    """Scale the rows of the task's classes to the mean length of the others. Biases stay."""

    def __call__(self, bench: Workbench) -> None:
        head = bench.state.model.head
        assert isinstance(head, LinearHead)
        lengths = head.weight.norm(dim=1)
        fresh = torch.tensor(bench.task.fresh, device=lengths.device)
        if not fresh.all():
            head.weight[fresh] *= lengths[~fresh].mean() / lengths[fresh].mean()


@dataclass(frozen=True)
class RedrawHead(Edit):
    """Start a linear head again, from random rows."""

    def __call__(self, bench: Workbench) -> None:
        network = bench.state.model
        assert isinstance(network.head, LinearHead)
        network.head = LinearHead(network.backbone.width, feature_norm=network.head.feature_norm)
        network.head.grow(len(network.offset))


@dataclass(frozen=True)
class Snapshot(Edit):
    """Make the network `name` a copy of `of`."""

    name: str = TEACHER
    of: str = MODEL

    def __call__(self, bench: Workbench) -> None:
        bench.state.networks[self.name] = deepcopy(bench.state.networks[self.of])


@dataclass(frozen=True)
class SetTemperature(Edit):
    """Take probabilities from z/τ. The order of the classes is unchanged."""

    temperature: float

    def __call__(self, bench: Workbench) -> None:
        bench.state.model.temperature.fill_(self.temperature)


@dataclass(frozen=True)
class DivideByPrior(Edit):
    """Predict from z − log p (NeCa, Eq. 4). The next task's teacher still gives z."""

    def __call__(self, bench: Workbench) -> None:
        bench.state.model.offset.copy_(-functional.log_prior(torch.tensor(bench.task.counts)))


def mean_direction(features: Tensor) -> Tensor:
    return F.normalize(F.normalize(features).mean(dim=0), dim=0)
