"""A backbone, a head, and the read-outs that turn their outputs into predictions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from evenhand.config import Preprocessing
from evenhand.functional.augmentation import centre
from evenhand.nets.backbone import Backbone
from evenhand.nets.backbones import rebuild_backbone
from evenhand.nets.balance import Balance
from evenhand.nets.drift import Drift
from evenhand.nets.heads import HEADS, CosineHead, Head, LinearHead

Readout = Literal["cnn", "nme"]

# Spreads cosines into usable probabilities. It never changes their order.
COSINE_SCALE = 16.0


@dataclass(frozen=True)
class Outputs:
    logits: Tensor
    features: Tensor
    maps: tuple[Tensor, ...] = ()  # none when the features were computed beforehand
    cosines: Tensor | None = None  # a cosine head's logits before its scale


class Network(nn.Module):
    """A backbone and a head, with what only prediction or only training uses.

    Prediction takes the softmax of (z − `drift`) / `temperature` + `offset`, or else of the cosines
    to `means`, after any `balance`. `auxiliary` is a second head, for losses that ask for one.
    """

    auxiliary: LinearHead | None
    drift: Drift | None
    balance: Balance | None
    temperature: Tensor
    offset: Tensor
    means: Tensor
    shift: Tensor
    spread: Tensor

    def __init__(self, backbone: Backbone, head: Head, classes: int = 0, means: int = 0) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head
        self.auxiliary = self.drift = self.balance = None
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("offset", torch.zeros(classes))
        self.register_buffer("means", torch.zeros(means, backbone.width))
        for name, values in ("shift", self.preprocessing.mean), ("spread", self.preprocessing.std):
            self.register_buffer(name, 255 * torch.tensor(values), persistent=False)

    @property
    def preprocessing(self) -> Preprocessing:
        return self.backbone.preprocessing

    @property
    def readouts(self) -> tuple[Readout, ...]:
        return ("cnn", "nme") if len(self.means) else ("cnn",)

    def normalise(self, pixels: Tensor) -> Tensor:
        """From the centre of uint8 N×H×W×3 to the backbone's input, which is channels-last."""
        pixels = centre(pixels, self.preprocessing.size)
        return ((pixels.float() - self.shift) / self.spread).permute(0, 3, 1, 2)

    def forward(self, images: Tensor) -> Outputs:
        return self.classify(*self.backbone(images))

    def classify(self, features: Tensor, maps: tuple[Tensor, ...] = ()) -> Outputs:
        """Run the head, in fp32 whatever the backbone's precision."""
        features = features.float()
        with torch.autocast(features.device.type, enabled=False):
            if isinstance(self.head, CosineHead):
                cosines = self.head.cosines(features)
                return Outputs(self.head.scale * cosines, features, maps, cosines)
            return Outputs(self.head(features), features, maps)

    def scores(self, features: Tensor, readout: Readout) -> Tensor:
        """What prediction takes the softmax of."""
        scores = self._unbalanced(features, readout)
        return scores if self.balance is None else self.balance(scores, readout)

    def _unbalanced(self, features: Tensor, readout: Readout) -> Tensor:
        if readout == "nme":
            return COSINE_SCALE * F.linear(F.normalize(features), self.means)
        logits = self.head(features)
        if self.drift is not None:
            logits = logits - self.drift(features, self.head)
        return logits / self.temperature + self.offset

    def grow(self, count: int) -> None:
        self.head.grow(count)
        self.offset = F.pad(self.offset, (0, count))

    def structure(self) -> dict[str, Any]:
        auxiliary = self.auxiliary and {
            "width": self.auxiliary.weight.shape[1],
            **self.auxiliary.structure(),
        }
        return {
            "backbone": self.backbone.structure(),
            "head": {"kind": self.head.kind, **self.head.structure()},
            "auxiliary": auxiliary,
            "drift": self.drift is not None,
            **({"balance": True} if self.balance else {}),
            "classes": len(self.offset),
            "means": len(self.means),
        }

    @classmethod
    def rebuild(cls, structure: Mapping[str, Any], preprocessing: Preprocessing) -> "Network":
        """The network that `structure` described, ready for its saved weights."""
        backbone = rebuild_backbone(structure["backbone"], preprocessing)
        arguments = dict(structure["head"])
        head = HEADS[arguments.pop("kind")](backbone.width, **arguments)
        network = cls(backbone, head, structure["classes"], structure["means"])
        network.auxiliary = structure["auxiliary"] and LinearHead(**structure["auxiliary"])
        network.drift = Drift(backbone.width) if structure["drift"] else None
        network.balance = Balance(structure["classes"]) if structure.get("balance") else None
        return network
