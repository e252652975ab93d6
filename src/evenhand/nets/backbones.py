"""Backbones by name, and back from a saved structure.

timm and transformers take seconds to import, so each is imported only for a backbone of its own.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from evenhand.config import Preprocessing
from evenhand.errors import EvenhandError, ModelError, SettingsError, unknown
from evenhand.nets.backbone import Backbone, Style
from evenhand.nets.kinds import BACKBONES
from evenhand.nets.pretrained import Pretrained, quietly
from evenhand.nets.pretrained_files import PretrainedFiles, cause
from evenhand.nets.resnet import ResNet
from evenhand.nets.vit import ViT
from evenhand.nets.wide import WideNet

BUILT_IN = {
    "resnet14": "ResNet-32 with two blocks a stage, from scratch at 32 px; suits a CPU",
    "resnet32": "The papers' CIFAR network, from scratch at 32 px",
    "resnet18": "The papers' ImageNet network, from scratch at 224 px; a 3×3 stem up to 64 px",
    "wide": "Six wide convolutions after whitening, from scratch at 32 px; learns in few epochs",
    "wide-half": "The same at half the width, and a quarter of the cost",
    "vit-m": "NeCa's vision transformer of six blocks, from scratch at 32 px",
}
PRETRAINED = {
    "hf:facebook/dinov2-small": "DINOv2 ViT-S/14, pretrained, at 224 px; the default for learn",
    "timm:resnet18.a1_in1k": "ResNet-18, pretrained on ImageNet, at 224 px; faster, less accurate",
    "hf:OWNER/NAME": "An image encoder from the Hugging Face Hub; add @REVISION to pin one",
    "timm:NAME": "Any pretrained model of timm's",
    "FOLDER": "A model saved by transformers' save_pretrained or timm's save_for_hf",
}
_WORD = re.compile(r"[\w.-]+")
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_REVISION = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)


def summaries() -> dict[str, str]:
    theirs = (name for name in BACKBONES if name not in BACKBONES.own)
    return BUILT_IN | PRETRAINED | {name: f"From {BACKBONES.package(name)}" for name in theirs}


def is_published(name: str) -> bool:
    """Whether it is timm's or transformers'. Refuses an unknown name, and downloads nothing."""
    if name in BUILT_IN or _registered(name):
        return False
    _locate(name)
    return True


def is_pretrained(name: str) -> bool:
    """Whether `name` comes with weights."""
    return kind.pretrained if (kind := _registered(name)) else is_published(name)


def create_backbone(name: str, style: Style, image_size: int | None = None) -> Backbone:
    """The backbone that a new model starts from, at `image_size` or else at its own.

    Examples:
        >>> create_backbone("resnet14", Style()).width
        64
    """
    if kind := _registered(name):
        return kind.create(style, image_size)
    if name in BUILT_IN:
        return _built_in(name, style, image_size or (224 if name == "resnet18" else 32))
    with opening(name):
        backbone, checkpoint = blank_backbone(name, image_size)
        if checkpoint is None:
            raise SettingsError(
                f"{name} has no pretrained weights on the Hugging Face Hub. "
                "Choose a name from timm.list_pretrained()."
            )
        weights = checkpoint.weights()
        backbone = backbone.suited_to(weights)
        backbone.fill(weights, name)
        backbone.origin = checkpoint.origin
    return backbone


def patch_size(backbone: Backbone) -> int:
    """The side of the patches that it cuts a picture into, or 1. It drops the pixels left over."""
    first = next((each for each in backbone.modules() if isinstance(each, nn.Conv2d)), None)
    return first.stride[0] if first is not None and first.stride == first.kernel_size else 1


def rebuild_backbone(structure: Mapping[str, Any], preprocessing: Preprocessing) -> Backbone:
    """The architecture that `Backbone.structure` described, ready for its saved weights.

    Examples:
        >>> backbone = create_backbone("resnet14", Style())
        >>> rebuild_backbone(backbone.structure(), backbone.preprocessing).width
        64
    """
    try:
        with quietly():
            if structure.get("kind") not in BACKBONES:
                raise ValueError("its structure is not one that this release knows")
            return BACKBONES[structure["kind"]].rebuild(structure, preprocessing)
    except Exception as error:
        raise ModelError(
            f"The saved backbone cannot be rebuilt: {cause(error)}. Restore the model from a copy, "
            "or upgrade evenhand, timm and transformers if newer ones saved it."
        ) from error


def blank_backbone(
    name: str, image_size: int | None, as_classifier: bool = False
) -> tuple[Pretrained, PretrainedFiles | None]:
    """A pretrained backbone before it has weights, and where its own are.

    With `as_classifier`, features are those that the library's classifier for this model reads.
    """
    checkpoint = _locate(name)
    if checkpoint is None:
        from evenhand.nets.timm_backbone import from_registry

        return from_registry(name.removeprefix("timm:"), image_size)
    if "architecture" in (config := checkpoint.config()):
        from evenhand.nets.timm_backbone import from_config

        return from_config(config, image_size), checkpoint
    from evenhand.nets.transformers_backbone import from_checkpoint

    return from_checkpoint(checkpoint, image_size, as_classifier), checkpoint


@contextmanager
def opening(name: str) -> Iterator[None]:
    """Hush the libraries. They raise every kind of error on bad files, so turn those into one."""
    try:
        with quietly():
            yield
    except EvenhandError:
        raise
    except Exception as error:
        raise SettingsError(
            f"The backbone {name} cannot be opened: {cause(error)}. Check that its files are "
            "whole and that it can take this image size, or choose another."
        ) from error


def _built_in(name: str, style: Style, size: int) -> Backbone:
    whole = Preprocessing(size=size, resize=size)
    if name == "vit-m":
        return ViT(whole, patch=max(2, size // 16), depth=6, heads=8, width=512)
    if name in ("wide", "wide-half"):
        return WideNet((64, 128, 256) if name == "wide" else (32, 64, 128), style.signed, whole)
    if name == "resnet18":
        large = size > 64
        view = Preprocessing(size=224, resize=256, interpolation="bilinear").at(size)
        style = replace(style, shortcut="project")
        return ResNet(2, (64, 128, 256, 512), style, view if large else whole, pooled=large)
    return ResNet({"resnet14": 2, "resnet32": 5}[name], (16, 32, 64), style, whole)


def _locate(name: str) -> PretrainedFiles | None:
    """Where a pretrained backbone's config is. None stands for timm's own registry."""
    scheme, colon, rest = name.partition(":")
    if colon and scheme in ("hf", "timm"):
        model, pinned, revision = rest.partition("@")
        if pinned and not _REVISION.fullmatch(revision):
            raise SettingsError(f"Bad backbone {name!r}. After @ comes a branch, tag or commit.")
        if _REPOSITORY.fullmatch(model):
            return PretrainedFiles(model, revision or None)
        if scheme == "timm" and _WORD.fullmatch(model):
            return None
        example = next(known for known in PRETRAINED if known.startswith(scheme))
        raise SettingsError(f"Bad backbone {name!r}. Write it like {example}.")
    # Unlike Path's, these two do not raise on an unknown ~user or an overlong name.
    if os.path.isdir(folder := os.path.expanduser(name)):  # noqa: PTH111, PTH112
        return PretrainedFiles(Path(folder))
    if _REPOSITORY.fullmatch(name.partition("@")[0]):
        raise SettingsError(
            f"There is no backbone folder {name}. For the Hugging Face model, write hf:{name}."
        )
    if "/" in name or os.sep in name:
        raise SettingsError(
            f"There is no backbone folder {name}. Give the folder that holds its config.json."
        )
    timm = f" For a timm model, or a torchvision ResNet, write timm:{name}."
    raise SettingsError(unknown("backbone", name, summaries()) + timm * bool(_WORD.fullmatch(name)))


def _registered(name: str) -> type[Backbone] | None:
    """Another package's backbone of that name. A folder of the same name comes first."""
    theirs = name not in BUILT_IN and name not in BACKBONES.own and not os.path.isdir(name)  # noqa: PTH112
    return BACKBONES[name] if theirs and name in BACKBONES else None
