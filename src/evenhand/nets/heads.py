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
        if self.feature_norm is not None:
            features = F.normalize(features) * self.feature_norm
        return F.linear(features, self.weight, self.bias)

    def grow(self, count: int) -> None:
        width = self.weight.shape[1]
        rows = _uniform((count, width), (3 / width) ** 0.5).to(self.weight)
        self.weight = nn.Parameter(torch.cat([self.weight, rows]))
        self.bias = nn.Parameter(F.pad(self.bias, (0, count)))

    def structure(self) -> dict[str, Any]:
        return {"classes": len(self.weight), "feature_norm": self.feature_norm}


class CosineHead(Head):
    """z = σ·cos(f, w), with one learned σ (UCIR).

    With several proxies per class, their cosines are averaged under their own softmax (PODNet).
    The latest task's rows are a parameter apart, so that the old ones can be frozen.
    """

    kind = "cosine"

    def __init__(self, width: int, proxies: int = 1, old: int = 0, new: int = 0) -> None:
        super().__init__()
        self.old = nn.Parameter(torch.zeros(old, proxies, width))
        self.new = nn.Parameter(torch.zeros(new, proxies, width))
        self.scale = nn.Parameter(torch.ones(()))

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


HEADS: dict[str, type[Head]] = {head.kind: head for head in (LinearHead, CosineHead)}
