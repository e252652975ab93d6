"""Several backbones side by side, as DER and FOSTER grow them."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, Self

import torch
from torch import Tensor, nn

from evenhand.config import Preprocessing
from evenhand.nets.backbone import Backbone
from evenhand.nets.backbones import rebuild_backbone


class Stacked(Backbone):
    """The features of all `parts`, joined. Only the last part ever trains."""

    kind = "stacked"

    def __init__(self, parts: Sequence[Backbone]) -> None:
        super().__init__()
        self.parts = nn.ModuleList(parts)
        *self.earlier, last = parts
        self.width, self.preprocessing = sum(part.width for part in parts), last.preprocessing

    @classmethod
    def after(cls, backbone: Backbone) -> Self:
        """`backbone`, and a copy of its last part."""
        parts = [*backbone.earlier, backbone.last] if isinstance(backbone, Stacked) else [backbone]
        return cls([*parts, deepcopy(parts[-1])])

    @property
    def last(self) -> Backbone:
        return self.parts[-1]  # type: ignore[return-value]

    def forward(self, images: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        with torch.no_grad():
            earlier = [part(images)[0] for part in self.earlier]
        features, maps = self.last(images)
        return torch.cat([*earlier, features], dim=1), maps

    def train(self, mode: bool = True) -> Self:
        """Without a gradient, batch norm would still follow the new data."""
        super().train(mode)
        for part in self.earlier:
            part.eval()
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        super().requires_grad_(False)
        self.last.requires_grad_(requires_grad)
        return self

    def structure(self) -> dict[str, Any]:
        return {"kind": self.kind, "parts": [p.structure() for p in (*self.earlier, self.last)]}

    @classmethod
    def rebuild(cls, structure: Mapping[str, Any], preprocessing: Preprocessing) -> Backbone:
        return cls([rebuild_backbone(part, preprocessing) for part in structure["parts"]])

    def blocks(self) -> Sequence[Sequence[nn.Module]]:
        return self.last.blocks()

    def fold(self) -> None:
        for part in (*self.earlier, self.last):
            part.fold()
