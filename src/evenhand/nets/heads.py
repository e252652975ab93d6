"""Heads map features to one logit per class, and grow as classes arrive."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Head(nn.Module, ABC):
    kind: ClassVar[str]

    @abstractmethod
    def forward(self, features: Tensor) -> Tensor: ...

    @abstractmethod
    def grow(self, count: int) -> None:
        """Add `count` classes, and leave the logits of the others as they are."""

    @abstractmethod
    def structure(self) -> dict[str, Any]:
        """The arguments, after the width, that make a head of this shape."""


class LinearHead(Head):
    """z = Wf + b. With `feature_norm`, f is first scaled to that length."""

    kind = "linear"

    def __init__(self, width: int, classes: int = 0, feature_norm: float | None = None) -> None:
        super().__init__()
        self.feature_norm = feature_norm
        self.weight = nn.Parameter(torch.zeros(classes, width))
        self.bias = nn.Parameter(torch.zeros(classes))

    def forward(self, features: Tensor) -> Tensor:
        return F.linear(self.inputs(features), self.weight, self.bias)

    def inputs(self, features: Tensor) -> Tensor:
        """What the weights multiply."""
        return features if self.feature_norm is None else F.normalize(features) * self.feature_norm

    def grow(self, count: int) -> None:
        width = self.weight.shape[1]
        rows = _uniform((count, width), (3 / width) ** 0.5).to(self.weight)
        self.weight = nn.Parameter(torch.cat([self.weight, rows]))
        self.bias = nn.Parameter(F.pad(self.bias, (0, count)))

    def structure(self) -> dict[str, Any]:
        return {"classes": len(self.weight), "feature_norm": self.feature_norm}


class CorrectedHead(LinearHead):
    """u = α·z + β, with a pair (α, β) for each task (BiC). Only the latest is a parameter."""

    kind = "corrected"

    settled: Tensor  # the α and β of each class, from earlier tasks
    latest: Tensor  # 1 for each class that `pair` corrects

    def __init__(self, width: int, classes: int = 0, feature_norm: float | None = None) -> None:
        super().__init__(width, classes, feature_norm)
        self.pair = nn.Parameter(torch.tensor([1.0, 0.0]))
        self.register_buffer("settled", torch.zeros(classes, 2))
        self.register_buffer("latest", torch.zeros(classes))

    def forward(self, features: Tensor) -> Tensor:
        alpha, beta = self.pairs().unbind(dim=1)
        return alpha * super().forward(features) + beta

    def pairs(self) -> Tensor:
        corrected = self.pair[0] * self.settled + F.pad(self.pair[1:], (1, 0))
        return self.settled.lerp(corrected, self.latest[:, None])

    def grow(self, count: int) -> None:
        super().grow(count)
        identity = self.pair.new_tensor([1.0, 0.0])
        self.settled = torch.cat([self.pairs().detach(), identity.expand(count, 2)])
        self.pair, self.latest = nn.Parameter(identity), self.latest.new_zeros(len(self.settled))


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


class CosineHead(Head):
    """z = σ·cos(f, w), with one learned σ (UCIR).

    With several proxies per class, their cosines are averaged under their own softmax (PODNet).
    The latest task's rows are a parameter apart, so that the old ones can be frozen.
    """

    kind = "cosine"

    def __init__(
        self, width: int, proxies: int = 1, old: int = 0, new: int = 0, scale: float = 1.0
    ) -> None:
        super().__init__()
        self.old = nn.Parameter(torch.zeros(old, proxies, width))
        self.new = nn.Parameter(torch.zeros(new, proxies, width))
        self.scale = nn.Parameter(torch.tensor(scale))

    def forward(self, features: Tensor) -> Tensor:
        return self.scale * self.cosines(features)

    def cosines(self, features: Tensor) -> Tensor:
        proxies = F.normalize(torch.cat([self.old, self.new]), dim=2)
        cosines = F.linear(F.normalize(features), proxies.flatten(0, 1))
        cosines = cosines.unflatten(1, proxies.shape[:2])
        return (cosines.softmax(dim=2) * cosines).sum(dim=2)

    def grow(self, count: int) -> None:
        _, proxies, width = self.new.shape
        self.old = nn.Parameter(torch.cat([self.old, self.new]))
        self.new = nn.Parameter(_uniform((count, proxies, width), width**-0.5).to(self.old))

    def structure(self) -> dict[str, Any]:
        return {"proxies": self.new.shape[1], "old": len(self.old), "new": len(self.new)}


def _uniform(shape: tuple[int, ...], bound: float) -> Tensor:
    return torch.empty(shape).uniform_(-bound, bound)


HEADS: dict[str, type[Head]] = {
    head.kind: head for head in (LinearHead, CorrectedHead, ExpandedHead, CosineHead)
}
