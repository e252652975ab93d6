"""PASS's parts. Each class is four: the head scores it upright, and the auxiliary head turned."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from evenhand.core import Batch, Edit, Loss, Term, Views, Workbench
from evenhand.core.feeding import Shown
from evenhand.nets.network import Network


@dataclass(frozen=True)
class Rotations(Views):
    """The batch upright, and then after each of three quarter turns."""

    copies = 4

    def change(self, given: Shown, augment: Callable[[Tensor], Tensor]) -> Shown:
        pixels = augment(given.inputs)
        return Shown(torch.cat([pixels.rot90(k, (1, 2)) for k in range(4)]), given.labels.repeat(4))


@dataclass(frozen=True)
class RotationCrossEntropy(Loss):
    """CE(z/τ, 4y + k), for a batch of `turns` equal blocks, the k-th turned k times."""

    temperature: float
    turns: int = 4

    softmax = "none"  # it is over turns too

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        turn = torch.arange(len(logits), device=logits.device) // (len(logits) // self.turns)
        joint = _with_turns(logits, batch.student.features, batch.network)
        return F.cross_entropy(joint / self.temperature, 4 * batch.labels + turn)


@dataclass(frozen=True)
class PrototypeReplay(Term):
    """CE(z/τ, 4c) on `count` features μ_c + r·ε, of old classes c drawn at random."""

    count: int
    temperature: float

    def __call__(self, batch: Batch) -> Tensor:
        labels = torch.randint(batch.n_old, (self.count,), device=batch.labels.device)
        centres = batch.extras["prototypes"][labels].float()
        features = centres + batch.extras["radius"] * torch.randn_like(centres)
        joint = _with_turns(batch.network.head(features), features, batch.network)
        return F.cross_entropy(joint / self.temperature, 4 * labels)


@dataclass(frozen=True)
class MeasureRadius(Edit):
    """Keep "radius": r² is the variance of a feature within a class, averaged over both."""

    def __call__(self, bench: Workbench) -> None:
        groups = [group for _, group in bench.data.by_class() if len(group) > 1]
        variances = [bench.features(group).var(dim=0).mean().cpu() for group in groups]
        bench.state.extras["radius"] = torch.stack(variances or [torch.zeros(())]).mean().sqrt()


def _with_turns(upright: Tensor, features: Tensor, network: Network) -> Tensor:
    assert network.auxiliary is not None
    turned = network.auxiliary(features).unflatten(1, (-1, 3))
    return torch.cat([upright[:, :, None], turned], dim=2).flatten(1)
