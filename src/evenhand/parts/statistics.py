"""Heads fitted from running sums of features, with no image kept."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from evenhand.core import Edit, Workbench
from evenhand.functional import ridge_weights
from evenhand.nets.heads import CosineHead, ExpandedHead, LinearHead
from evenhand.nets.network import COSINE_SCALE

ROWS_AT_ONCE = 1024  # bounds the expanded features in memory


@dataclass(frozen=True)
class UpdatePrototypes(Edit):
    """Keep each class's mean feature as "prototypes", and its number of images as "counts"."""

    def __call__(self, bench: Workbench) -> None:
        before, counts = _count(bench)
        features = bench.features(bench.data).cpu().double()
        means = _carried(bench, "prototypes", features.shape[1])
        sums = (means * before[:, None]).index_add(0, bench.data.labels, features)
        bench.state.extras["prototypes"] = sums / counts[:, None]


@dataclass(frozen=True)
class PredictByPrototypes(Edit):
    """Make the prototypes a cosine head's rows."""

    def __call__(self, bench: Workbench) -> None:
        head = bench.state.model.head
        assert isinstance(head, CosineHead)
        old, new = bench.state.extras["prototypes"][:, None].split([len(head.old), len(head.new)])
        head.old.copy_(old)
        head.new.copy_(new)
        head.scale.fill_(COSINE_SCALE)


@dataclass(frozen=True)
class ExpandFeatures(Edit):
    """Replace the head by one over `width` random features, of a standard normal projection."""

    width: int

    def __call__(self, bench: Workbench) -> None:
        network = bench.state.model
        network.head = ExpandedHead(network.backbone.width, self.width, len(network.offset))
        network.head.projection.normal_()


@dataclass(frozen=True)
class FitRidge(Edit):
    """Add the task to "gram" and "cross", in double precision, and solve for the head.

    With `balanced` an image weighs one over its class's size so far, and otherwise one.
    """

    lam: float | None
    balanced: bool

    def __call__(self, bench: Workbench) -> None:
        head, extras = bench.state.model.head, bench.state.extras
        assert isinstance(head, LinearHead)
        _, counts = _count(bench)
        width, labels = head.weight.shape[1], bench.data.labels
        weights = 1 / counts[labels] if self.balanced else torch.ones_like(counts[labels])
        gram = extras.get("gram", torch.zeros(width, width, dtype=torch.float64))
        cross, features = _carried(bench, "cross", width), bench.features(bench.data)
        for rows in torch.arange(len(labels)).split(ROWS_AT_ONCE):
            inputs = head.inputs(features[rows]).cpu().double()
            gram.addmm_(inputs.T, weights[rows, None] * inputs)
            cross.index_add_(0, labels[rows], weights[rows, None] * inputs)
        extras |= {"gram": gram, "cross": cross, "energy": weights.sum() + extras.get("energy", 0)}
        solved = ridge_weights(gram, cross.T, int(counts.sum()), float(extras["energy"]), self.lam)
        head.weight.copy_(solved.T)
        head.bias.zero_()


def _count(bench: Workbench) -> tuple[Tensor, Tensor]:
    """Add the task to "counts". Returns each class's images before it, and with it."""
    before = _carried(bench, "counts", 1)
    bench.state.extras["counts"] = before + torch.tensor(bench.task.images)[:, None]
    return before[:, 0], bench.state.extras["counts"][:, 0]


def _carried(bench: Workbench, name: str, width: int) -> Tensor:
    """The table `name`, with a row of zeros for each new class."""
    table = bench.state.extras.get(name, torch.zeros(0, width, dtype=torch.float64))
    return F.pad(table, (0, 0, 0, bench.task.n_classes - len(table)))
