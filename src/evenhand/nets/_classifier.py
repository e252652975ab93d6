"""A classifier that was trained elsewhere, split into a backbone and a linear layer."""

import pickle
import re
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from evenhand.errors import SettingsError
from evenhand.nets._pretrained_files import cause, listed, misfits
from evenhand.nets.backbone import Backbone, Style
from evenhand.nets.backbones import (
    _is_published,
    blank_backbone,
    create_backbone,
    opening,
)
from evenhand.nets.pretrained import quietly

NESTS = ("state_dict", "model_state_dict", "model")
WRAPPERS = re.compile(r"^((module|model|_orig_mod|backbone|timm_model)\.)+")


def load_classifier(
    backbone: str, weights: Path, image_size: int | None = None
) -> tuple[Backbone, Tensor, Tensor]:
    """The backbone with the user's `weights`, and the last layer's weight, C×width, and bias.

    `backbone(images)[0] @ weight.T + bias` are the logits of the user's classifier. Only config
    files are taken from where `backbone` points.
    """
    pretrained = _is_published(backbone)
    given = _read_weights(weights)
    adopted: Backbone
    net: nn.Module
    if pretrained:
        with opening(backbone):
            adopted, _ = blank_backbone(backbone, image_size, as_classifier=True)
            net, given = adopted.net, adopted.rename(given)
    else:
        projects = any(".shortcut." in key for key in given)
        style = Style(shortcut="project" if projects else "pad")
        net = adopted = create_backbone(backbone, style, image_size)

    own = net.state_dict()
    buffers = dict(net.named_buffers())  # older releases saved some that are now computed
    rest = {key: value for key, value in given.items() if key not in own and key not in buffers}
    head = _take_head(rest, adopted.width)
    problems = [misfits(own, given), listed("Unexpected", list(rest))]
    if head is None:
        problems.append(f"There is no last linear layer that reads {adopted.width} features.")
    if head is None or any(problems):
        raise SettingsError(
            f"{weights} is not a {backbone} classifier. {' '.join(filter(None, problems))} "
            "Give the --backbone and --image-size that it was trained with. For torchvision's "
            "ResNets, write timm:resnet18.tv_in1k, timm:resnet50.tv_in1k and so on."
        )
    net.load_state_dict({key: given.get(key, own[key]) for key in own})
    return adopted.eval(), *head


def _take_head(tensors: dict[str, Tensor], width: int) -> tuple[Tensor, Tensor] | None:
    """Remove the linear layer, or 1×1 convolution, that reads `width` features."""
    for key, weight in tensors.items():
        if key.endswith("weight") and weight.shape[1:] in ((width,), (width, 1, 1)):
            bias_key = key.removesuffix("weight") + "bias"
            bias = tensors.get(bias_key, torch.zeros(len(weight)))
            if bias.shape == (len(weight),):
                del tensors[key]
                tensors.pop(bias_key, None)
                return weight.flatten(1).float().clone(), bias.float().clone()
    return None


def _read_weights(file: Path) -> dict[str, Tensor]:
    """The state dict in a file, out of whatever a training script wrapped around it."""
    content = _read(file)
    while isinstance(content, Mapping) and (nests := [key for key in NESTS if key in content]):
        content = content[nests[0]]
    items = content.items() if isinstance(content, Mapping) else ()
    tensors = {
        WRAPPERS.sub("", str(key)).replace("._orig_mod.", "."): value.detach()
        for key, value in items
        if isinstance(value, Tensor)
    }
    if not tensors:
        raise SettingsError(
            f"{file} holds no state dict, at the top or under {', '.join(NESTS)}. "
            "Save one with torch.save(model.state_dict(), FILE)."
        )
    if broken := [key for key, tensor in tensors.items() if not tensor.isfinite().all()]:
        raise SettingsError(
            f"{file} is from a run that diverged. {listed('Not finite', broken)} "
            "Give an earlier checkpoint."
        )
    return tensors


def _read(file: Path) -> Any:
    if not file.is_file():
        raise SettingsError(f"{file} is not a file. Give the file that holds the state dict.")
    try:
        if file.suffix.lower() == ".safetensors":
            return load_file(file)
        # Training scripts, timm's among them, keep their command line beside the weights.
        with quietly(), torch.serialization.safe_globals([Namespace]):
            return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:
        if isinstance(error, pickle.UnpicklingError) or "TorchScript" in str(error):
            reason = "it holds more than tensors, such as a whole pickled model, which can run code"
        else:
            reason = cause(error)
        raise SettingsError(
            f"{file} cannot be read as weights: {reason}. "
            "Save them alone, with torch.save(model.state_dict(), FILE)."
        ) from error
