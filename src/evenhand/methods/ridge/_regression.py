"""A head solved from running sums of features, with no image kept."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from evenhand.core import Edit, EditContext
from evenhand.functional import ridge_weights
from evenhand.nets._per_class import PerClassModule
from evenhand.nets.heads import LinearHead

ROWS_AT_ONCE = 1024  # bounds the expanded features in memory


class ExpandedHead(LinearHead):
    """A linear head over max(0, Pᵀf), for a fixed random P of `expansion` columns (RanPAC)."""

    kind = "expanded"

    projection: Tensor

    def __init__(self, width: int, expansion: int, classes: int = 0) -> None:
        super().__init__(expansion, classes)
        self.register_buffer("projection", torch.zeros(width, expansion))

    def inputs(self, features: Tensor) -> Tensor:
        return (features @ self.projection).relu()

    def structure(self) -> dict[str, Any]:
        return {"classes": len(self.weight), "expansion": self.projection.shape[1]}


@dataclass(frozen=True)
class ExpandFeatures(Edit):
    """Replace the head by one over `width` random features, of a standard normal projection."""

    width: int

    def __call__(self, context: EditContext) -> None:
        network = context.state.model
        network.head = ExpandedHead(network.backbone.width, self.width, network.n_classes)
        network.head.projection.normal_()


class RidgeSums(PerClassModule):
    """G = Σ w·h·hᵀ, each class's Σ w·h and number of images, and Σ w, in double precision."""

    kind = "ridge_sums"
    summed = ("cross", "counts")

    gram: Tensor
    cross: Tensor
    counts: Tensor
    energy: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        shapes = {"gram": (width, width), "cross": (0, width), "counts": (0, 1), "energy": ()}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))


@dataclass(frozen=True)
class FitRidge(Edit):
    """Add the task to the running sums, and solve for the head.

    With `balanced` an image weighs one over its class's size so far, and otherwise one.
    """

    lam: float | None
    balanced: bool

    def __call__(self, context: EditContext) -> None:
        head, labels = context.state.model.head, context.data.labels
        features = context.features(context.data)
        sums = context.statistic(RidgeSums, width=head.inputs(features[:1]).shape[1])
        sums.counts += torch.tensor(context.task.images)[:, None]
        weights = 1 / sums.counts[labels] if self.balanced else torch.ones(len(labels), 1)
        for rows in torch.arange(len(labels)).split(ROWS_AT_ONCE):
            inputs = head.inputs(features[rows]).cpu().double()
            sums.gram.addmm_(inputs.T, weights[rows] * inputs)
            sums.cross.index_add_(0, labels[rows], weights[rows] * inputs)
        sums.energy += weights.sum()
        count, energy = int(sums.counts.sum()), float(sums.energy)
        solved = ridge_weights(sums.gram, sums.cross.T, count, energy, self.lam)
        head.set_rows(torch.arange(len(sums.cross)), solved.T)
