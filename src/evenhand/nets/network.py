"""A backbone, joined to the modules that turn its features into predictions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from evenhand.config import Preprocessing
from evenhand.errors import SettingsError
from evenhand.functional.augmentation import centre
from evenhand.nets.backbone import Backbone
from evenhand.nets.backbones import rebuild_backbone
from evenhand.nets.heads import Head
from evenhand.nets.kinds import MODULES
from evenhand.nets.per_class import ClassMap, Correction, PerClassModule, ReadoutModule

_Module = TypeVar("_Module", bound=PerClassModule)


@dataclass(frozen=True)
class Outputs:
    """What a network makes of a batch, before any correction.

    Attributes:
        logits: N×classes.
        features: N×width.
        maps: Each stage's N×C×h×w map. There are none if the features were computed beforehand.
        cosines: A cosine head's logits before its scale.

    Examples:
        >>> Outputs(logits=torch.zeros(4, 3), features=torch.zeros(4, 8)).maps
        ()
    """

    logits: Tensor
    features: Tensor
    maps: tuple[Tensor, ...] = ()
    cosines: Tensor | None = None


class Network(nn.Module):
    """A backbone and a head, with whatever read-outs, corrections and other heads are attached.

    Prediction takes the softmax of one read-out's scores, after every correction. The head is the
    read-out "cnn".

    Examples:
        >>> from evenhand.extend import LinearHead, Style, create_backbone
        >>> network = Network(create_backbone("resnet14", Style()), LinearHead(64))
        >>> network.grow(3)
        >>> network.scores(torch.ones(5, 64), "cnn").shape
        torch.Size([5, 3])
    """

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone, head: Head, classes: int = 0) -> None:
        super().__init__()
        self.backbone, self.head, self.n_classes = backbone, head, classes
        for name in ("mean", "std"):
            values = torch.tensor(getattr(self.preprocessing, name))
            self.register_buffer(name, 255 * values, persistent=False)

    @property
    def preprocessing(self) -> Preprocessing:
        return self.backbone.preprocessing

    @property
    def readouts(self) -> tuple[str, ...]:
        """The names of the ways in which it can predict."""
        return ("cnn", *self.attached(ReadoutModule))  # type: ignore[type-abstract]

    def attach(self, module: _Module) -> _Module:
        """Make `module` a child under the name of its kind, in place of any earlier one."""
        if hasattr(Network, module.kind) or module.kind in (*vars(self), *self._buffers):
            raise SettingsError(f"A network has a {module.kind!r} already. Choose another `kind`.")
        setattr(self, module.kind, module.to(self.mean.device))
        return module

    def attached(self, kind: type[_Module]) -> dict[str, _Module]:
        """The children that are instances of `kind`, by name."""
        return {name: child for name, child in self.named_children() if isinstance(child, kind)}

    def get(self, kind: type[_Module]) -> _Module | None:
        """The attached module of that kind, if there is one."""
        return self.attached(kind).get(kind.kind)

    def remove(self, kind: type[PerClassModule]) -> None:
        """Drop every child that is an instance of `kind`."""
        for name in self.attached(kind):
            delattr(self, name)

    def normalise(self, pixels: Tensor) -> Tensor:
        """From the centre of uint8 N×H×W×3 to the backbone's input, which is channels-last."""
        pixels = centre(pixels, self.preprocessing.size)
        return ((pixels.float() - self.mean) / self.std).permute(0, 3, 1, 2)

    def forward(self, images: Tensor) -> Outputs:
        return self.classify(*self.backbone(images))

    def classify(self, features: Tensor, maps: tuple[Tensor, ...] = ()) -> Outputs:
        """Run the head, in fp32 whatever the backbone's precision."""
        features = features.float()
        with torch.autocast(features.device.type, enabled=False):
            logits, cosines = self.head.logits_and_cosines(features)
        return Outputs(logits, features, maps, cosines)

    def scores(self, features: Tensor, readout: str) -> Tensor:
        """What prediction takes the softmax of."""
        scores = self.get_submodule("head" if readout == "cnn" else readout)(features)
        return self.corrected(scores, features, readout)

    def corrected(self, scores: Tensor, features: Tensor, readout: str) -> Tensor:
        """A read-out's `scores` of `features`, after every correction."""
        corrections = self.attached(Correction).values()  # type: ignore[type-abstract]
        for correction in sorted(corrections, key=lambda each: each.order):
            scores = correction.correct(scores, features=features, readout=readout, head=self.head)
        return scores

    def grow(self, count: int) -> None:
        """Add `count` classes. A second head is left to the edit that attached it."""
        self.n_classes += count
        for name, module in self.attached(PerClassModule).items():
            if isinstance(module, Correction) and not module.lasts:
                delattr(self, name)
            elif module is self.head or not isinstance(module, Head):
                module.grow(count)

    def regroup(self, classes: ClassMap) -> None:
        """Remove and merge classes, in every module."""
        self.n_classes = len(classes.sum(torch.zeros(self.n_classes)))
        for module in self.attached(PerClassModule).values():
            module.regroup(classes)

    def structure(self) -> dict[str, Any]:
        """JSON from which `rebuild` makes this network."""
        modules = {name: describe(each) for name, each in self.attached(PerClassModule).items()}
        return {
            "backbone": self.backbone.structure(),
            "head": modules.pop("head"),
            "modules": modules,
            "classes": self.n_classes,
        }

    @classmethod
    def rebuild(cls, structure: Mapping[str, Any], preprocessing: Preprocessing) -> "Network":
        """The network that `structure` described, ready for its saved weights."""
        return cls.around(rebuild_backbone(structure["backbone"], preprocessing), structure)

    @classmethod
    def around(cls, backbone: Backbone, structure: Mapping[str, Any]) -> "Network":
        """The same, over a backbone that is already built."""
        head = rebuild_module(structure["head"], backbone.width)
        network = cls(backbone, head, structure["classes"])
        for name, each in structure["modules"].items():
            setattr(network, name, rebuild_module(each, backbone.width))
        return network


def describe(module: PerClassModule) -> dict[str, Any]:
    return {"kind": module.kind, **module.structure()}


def rebuild_module(structure: Mapping[str, Any], width: int) -> Any:
    arguments = dict(structure)
    return MODULES[arguments.pop("kind")].rebuild(width, arguments)
