"""Backbones by name, and back from a saved structure."""

from collections.abc import Mapping
from typing import Any

from evenhand.config import Preprocessing
from evenhand.errors import SettingsError, unknown
from evenhand.nets.backbone import Backbone, Style
from evenhand.nets.resnet import ResNet

# Name: (blocks in each stage, summary).
BUILT_IN = {
    "resnet14": (2, "ResNet-32 with two blocks a stage, from scratch at 32 px; suits a CPU"),
    "resnet32": (5, "The papers' CIFAR network, from scratch at 32 px"),
}


def summaries() -> dict[str, str]:
    return {name: summary for name, (_, summary) in BUILT_IN.items()}


def is_pretrained(name: str) -> bool:
    """Whether `name` comes with weights. Refuses an unknown name, and downloads nothing."""
    if name not in BUILT_IN:
        raise SettingsError(unknown("backbone", name, BUILT_IN))
    return False


def create_backbone(name: str, style: Style, image_size: int | None = None) -> Backbone:
    """The backbone that a new model starts from, at `image_size` or else at its own."""
    is_pretrained(name)
    size = image_size or 32
    return ResNet(BUILT_IN[name][0], (16, 32, 64), style, Preprocessing(size=size, resize=size))


def rebuild_backbone(structure: Mapping[str, Any], preprocessing: Preprocessing) -> Backbone:
    """The architecture that `Backbone.structure` described, ready for its saved weights."""
    style = Style(structure["shortcut"], structure["signed"])
    return ResNet(structure["depth"], structure["widths"], style, preprocessing)
