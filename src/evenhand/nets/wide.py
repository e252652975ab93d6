"""A shallow, wide network that learns small images in few epochs.

The ideas are from Jordan, "94% on CIFAR-10 in 3.29 Seconds on a Single GPU", 2024.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from evenhand.config import Preprocessing
from evenhand.nets.backbone import Backbone
from evenhand.nets.resnet import ConvNorm, fold_norms


class Whitening(nn.Module):
    """Each 2×2 patch as 12 channels of unit variance.

    In photos, Haar's patterns in opponent colours are nearly uncorrelated, so nothing is fitted.
    """

    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        haar = torch.tensor([[1.0, 1.0], [1.0, -1.0]])
        colours = torch.tensor([[1.0, 1.0, 1.0], [1.0, 0.0, -1.0], [1.0, -2.0, 1.0]])
        filters = torch.kron(colours, torch.kron(haar, haar))
        self.register_buffer("filters", filters.view(12, 3, 2, 2), persistent=False)
        self.norm = nn.BatchNorm2d(12, eps=0.01, affine=False)  # faint channels are mostly noise

    def forward(self, images: Tensor) -> Tensor:
        return self.norm(F.conv2d(images, self.filters, stride=2))


class Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int, signed: bool) -> None:
        super().__init__()
        self.signed = signed
        self.first, self.second = ConvNorm(inputs, outputs), ConvNorm(outputs, outputs)

    def forward(self, maps: Tensor) -> Tensor:
        maps = F.gelu(self.first(maps))
        more = self.second(maps)
        return maps + (more if self.signed else F.gelu(more))


class WideNet(Backbone):
    """Whitening, then two convolutions for each of `widths`, with max-pooling in between."""

    kind = "wide"

    def __init__(self, widths: Sequence[int], signed: bool, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.widths, self.signed = tuple(widths), signed
        self.width, self.preprocessing = widths[-1], preprocessing
        self.stem = Whitening()
        self.stages = nn.ModuleList(
            Stage(inputs, outputs, signed and outputs == self.width)
            for inputs, outputs in zip((12, *widths), widths, strict=False)
        )

    def forward(self, images: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        first, *later = self.stages
        maps = [first(self.stem(images))]
        for stage in later:
            maps.append(stage(F.max_pool2d(maps[-1], 2)))
        return F.avg_pool2d(maps[-1], maps[-1].shape[2:]).flatten(1), tuple(maps)

    def structure(self) -> dict[str, Any]:
        return {"kind": self.kind, "widths": self.widths, "signed": self.signed}

    @classmethod
    def rebuild(cls, structure: Mapping[str, Any], preprocessing: Preprocessing) -> Backbone:
        if len(widths := structure["widths"]) != 3 or not all(0 < w <= 4096 for w in widths):
            raise ValueError("its structure is not one that this release knows")
        return super().rebuild(structure, preprocessing)

    def blocks(self) -> list[list[nn.Module]]:
        return [[stage] for stage in self.stages]

    def fold(self) -> None:
        fold_norms(self)
