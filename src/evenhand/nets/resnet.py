"""The ResNets of two-convolution blocks, from He et al., "Deep Residual Learning", CVPR 2016."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from evenhand.config import Preprocessing
from evenhand.nets.backbone import Backbone, Style


class ConvNorm(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)
        nn.init.kaiming_normal_(self.conv.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, maps: Tensor) -> Tensor:
        return self.norm(self.conv(maps))


def fold_norms(backbone: Backbone) -> None:
    """Fold each batch norm into the convolution before it."""
    for unit in list(backbone.modules()):
        if isinstance(unit, ConvNorm) and isinstance(unit.norm, nn.BatchNorm2d):
            unit.conv = fuse_conv_bn_eval(unit.conv.eval(), unit.norm.eval())
            unit.norm = nn.Identity()


class PadShortcut(nn.Module):
    """Keep every second row and column, and append channels of zeros."""

    def __init__(self, extra: int) -> None:
        super().__init__()
        self.extra = extra

    def forward(self, maps: Tensor) -> Tensor:
        # Slicing with the channels last keeps the gradient channels-last too. A gradient in the
        # other layout makes the elementwise steps before it many times slower on a CPU.
        return F.pad(maps.permute(0, 2, 3, 1)[:, ::2, ::2], (0, self.extra)).permute(0, 3, 1, 2)


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, style: Style, signed: bool) -> None:
        super().__init__()
        self.signed = signed
        self.first = ConvNorm(inputs, outputs, stride=1 if inputs == outputs else 2)
        self.second = ConvNorm(outputs, outputs)
        self.shortcut: nn.Module
        if inputs == outputs:
            self.shortcut = nn.Identity()
        elif style.shortcut == "pad":
            self.shortcut = PadShortcut(outputs - inputs)
        else:
            self.shortcut = ConvNorm(inputs, outputs, kernel=1, stride=2)

    def forward(self, maps: Tensor) -> Tensor:
        total = self.second(self.first(maps).relu_()).add_(self.shortcut(maps))
        return total if self.signed else total.relu_()


class ResNet(Backbone):
    """A stem, then one stage of `depth` blocks for each of `widths`.

    The stem is a 3×3 convolution or, with `pooled`, ImageNet's: 7×7 at stride 2 and a max-pool.
    """

    kind = "resnet"

    def __init__(
        self,
        depth: int,
        widths: Sequence[int],
        style: Style,
        preprocessing: Preprocessing,
        pooled: bool = False,
    ) -> None:
        super().__init__()
        self.depth, self.widths, self.style = depth, tuple(widths), style
        self.width, self.preprocessing = widths[-1], preprocessing
        self.pooled = pooled
        self.stem = ConvNorm(3, widths[0], kernel=7, stride=2) if pooled else ConvNorm(3, widths[0])
        self.stages = nn.ModuleList()
        inputs = widths[0]
        for width in widths:
            stage = nn.Sequential()
            for position in range(depth):
                last = width == widths[-1] and position == depth - 1
                stage.append(Block(inputs, width, style, signed=last and style.signed))
                inputs = width
            self.stages.append(stage)

    def forward(self, images: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        stem = self.stem(images).relu_()
        maps = [F.max_pool2d(stem, 3, stride=2, padding=1) if self.pooled else stem]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        # Unlike `mean`, pooling hands back a channels-last gradient.
        features = F.avg_pool2d(maps[-1], maps[-1].shape[2:]).flatten(1)
        return features, tuple(maps[1:])

    def structure(self) -> dict[str, Any]:
        shape = {"depth": self.depth, "widths": self.widths, "pooled": self.pooled}
        return {"kind": self.kind, **shape, **asdict(self.style)}

    @classmethod
    def rebuild(cls, structure: Mapping[str, Any], preprocessing: Preprocessing) -> Backbone:
        depth, widths = structure["depth"], structure["widths"]
        style = Style(structure["shortcut"], structure["signed"])
        sized = 0 < depth <= 200 and 0 < len(widths) <= 8 and all(0 < w <= 4096 for w in widths)
        if not sized or style.shortcut not in ("pad", "project"):
            raise ValueError("its structure is not one that this release knows")
        return cls(depth, widths, style, preprocessing, structure["pooled"])

    def blocks(self) -> list[list[nn.Module]]:
        return [[block] for block in self.modules() if isinstance(block, Block)]

    def fold(self) -> None:
        fold_norms(self)
