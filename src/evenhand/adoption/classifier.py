"""A classifier that was trained elsewhere, split into a backbone and a linear layer."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from evenhand.adoption.state_dicts import SAVE_ALONE, read_state_dicts
from evenhand.errors import SettingsError, unknown, warn
from evenhand.nets.backbone import Backbone, Style
from evenhand.nets.backbones import blank_backbone, create_backbone, is_published, opening
from evenhand.nets.pretrained_files import listed, misfits

Tensors = Mapping[str, Tensor]

# Where a checkpoint holds several networks that fit, these are the usual places of the main one.
NESTS = ("state_dict", "model_state_dict", "model")
WRAPPERS = re.compile(r"^((module|model|_orig_mod|backbone|timm_model)\.)+")
AVERAGED = re.compile(r"(?i)(?<![a-z])(ema|swa|averaged?|avg)(?![a-z])")
# Tensors that serve training alone, so that no prediction depends on them.
FOR_TRAINING = re.compile(
    r"(?i)(?<![a-z])(loss(es|fn)?|criteri(on|a)|metrics|metric(?=\.)|acc|accuracy|aux(logits)?|"
    r"(class|pos)_weights?|teacher|ema|swa|n_averaged|num_updates|initted|step|epoch)(?![a-z])"
)


@dataclass(frozen=True)
class Reading:
    """One way to find the classifier in a checkpoint: under a `prefix`, in the state dict `nest`.

    `scope` is the prefix that the backbone shares with the head. `spare` are the other tensors
    there, which are left out.
    """

    nest: str
    prefix: str
    scope: str
    backbone: Tensors
    head: tuple[Tensor, Tensor] | None
    problems: str
    matched: int
    spare: tuple[str, ...]

    @property
    def place(self) -> str:
        return f"{self.nest}.{self.scope}".strip(".") or "top"

    def precedence(self) -> tuple[bool, ...]:
        """The raw weights in a usual place come first, and averaged ones last."""
        unusual = self.nest not in ("", *NESTS), bool(WRAPPERS.sub("", self.scope))
        return bool(AVERAGED.search(self.place)), "teacher" in self.place, *unusual

    def tensors(self) -> list[Tensor]:
        return [*self.backbone.values(), *(self.head or ())]


def load_classifier(
    backbone: str, weights: Path, image_size: int | None, n_classes: int
) -> tuple[Backbone, Tensor, Tensor]:
    """The backbone with the user's `weights`, and the last layer's weight, C×width, and bias.

    `backbone(images)[0] @ weight.T + bias` are the logits of the user's classifier. Only config
    files are taken from where `backbone` points. `n_classes` tells several heads apart, and a path
    like FILE#ema several classifiers.
    """
    pretrained = is_published(backbone)
    weights, place = _split_place(weights)
    nests = read_state_dicts(weights)
    adopted: Backbone
    net: nn.Module
    if pretrained:
        with opening(backbone):
            adopted, _ = blank_backbone(backbone, image_size, as_classifier=True)
            net = adopted.net
            readings = list(_readings(nests, net, adopted.width, adopted.rename))
    else:
        projects = any(".shortcut." in key for nest in nests.values() for key in nest)
        style = Style(shortcut="project" if projects else "pad")
        net = adopted = create_backbone(backbone, style, image_size)
        readings = list(_readings(nests, net, adopted.width, dict))

    readings.sort(key=Reading.precedence)
    if not (fitting := [reading for reading in readings if not reading.problems]):
        nearest = max(readings, key=lambda reading: reading.matched)
        raise SettingsError(
            f"{weights} is not a {backbone} classifier. {nearest.problems} "
            "Give the --backbone and --image-size that it was trained with. For torchvision's "
            "ResNets, write timm:resnet18.tv_in1k, timm:resnet50.tv_in1k and so on. The head must "
            f"be one linear layer. {SAVE_ALONE}"
        )
    fitting = [each for each in fitting if each.head and len(each.head[0]) == n_classes] or fitting
    places = list(dict.fromkeys(each.place for each in fitting))
    if place and place not in places:
        raise SettingsError(f"{weights}: {unknown('key', place, places)}")
    chosen = _choose(weights, nests, [each for each in fitting if place in ("", each.place)])
    _warn_of_leftovers(weights, nests[chosen.nest], chosen, fitting)
    assert chosen.head is not None
    net.load_state_dict({**net.state_dict(), **chosen.backbone})
    return adopted.eval(), *chosen.head


def _split_place(weights: Path) -> tuple[Path, str]:
    name, marked, place = weights.name.rpartition("#")
    return (weights.parent / name, place) if marked and not weights.exists() else (weights, "")


def _readings(
    nests: Mapping[str, Tensors], net: nn.Module, width: int, rename: Callable[[Tensors], Tensors]
) -> Iterator[Reading]:
    """One for each prefix with enough tensors under it, or else for the largest state dict."""
    own = net.state_dict()
    buffers = dict(net.named_buffers())  # older releases saved some that are now computed
    places = [(nest, prefix) for nest in nests for prefix in _prefixes(nests[nest], len(own) / 2)]
    largest = max(nests, key=lambda nest: len(nests[nest]))
    for nest, prefix in places or [(largest, _prefixes(nests[largest], len(nests[largest]))[-1])]:
        given = rename(_named_like(own, _under(prefix, nests[nest])))
        backbone = {key: given[key] for key in own if key in given}
        extra = {k: v for k, v in given.items() if k not in own and k not in buffers}
        found = list(_heads(nests[nest], prefix, extra, width))
        # A wrapper's own head comes before one that the backbone has kept.
        for scope, head, rest, passed in [each for each in found if each[1]][::-1] or found[-1:]:
            head = head or _separate_head(nests.values(), width)
            others = [key for key in rest if not FOR_TRAINING.search(key)]
            spare = (*passed, *(key for key in others if _is_no_layer(key, rest[key], own, width)))
            unexpected = [key for key in others if key not in spare]
            problems = [misfits(own, given), listed("Unexpected", unexpected)]
            if head is None:
                problems.append(f"There is no last linear layer that reads {width} features.")
            said, matched = " ".join(filter(None, problems)), len(backbone) + (head is not None)
            yield Reading(nest, prefix, scope, backbone, head, said, matched, spare)


def _heads(
    tensors: Tensors, scope: str, rest: dict[str, Tensor], width: int
) -> Iterator[tuple[str, tuple[Tensor, Tensor] | None, Tensors, list[str]]]:
    """From the backbone outwards: a scope, any head that it adds, the rest, and the inner heads."""
    passed: list[str] = []
    while True:
        before = list(rest)
        yield scope, _take_head(rest, width), dict(rest), passed
        if not scope:
            return
        passed = passed + [scope + key for key in before if key not in rest]
        inner, scope = scope, re.sub(r"[^.]*\.$", "", scope)
        rest |= _under(scope, {k: v for k, v in tensors.items() if not k.startswith(inner)})


def _is_no_layer(key: str, tensor: Tensor, own: Tensors, width: int) -> bool:
    """A number, or a vector outside the backbone that cannot be a norm of its features."""
    within = key.partition(".")[0] in {name.partition(".")[0] for name in own}
    vector = tensor.squeeze().ndim == 1 and tensor.numel() != width
    return tensor.numel() == 1 or (vector and not within)


def _prefixes(tensors: Tensors, at_least: float) -> list[str]:
    """The shortest first, each with its final dot."""
    ends = ((key, dot.end()) for key in tensors for dot in re.finditer(r"^|\.", key))
    counts = Counter(key[:end] for key, end in ends)
    return sorted((prefix for prefix in counts if counts[prefix] >= at_least), key=len)


def _under(prefix: str, tensors: Tensors) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)}


def _named_like(own: Tensors, tensors: Tensors) -> Tensors:
    """Undo `nn.Sequential(*model.children())`, which numbers a network's layers."""
    numbers = {key.partition(".")[0] for key in tensors}
    names = list(dict.fromkeys(key.partition(".")[0] for key in own))
    if not all(map(str.isdecimal, numbers)) or any(map(str.isdecimal, names)):
        return tensors
    name_of = dict(zip(sorted(numbers, key=int), names, strict=False))
    parts = ((key.partition("."), tensor) for key, tensor in tensors.items())
    return {name_of.get(first, first) + dot + rest: tensor for (first, dot, rest), tensor in parts}


def _take_head(tensors: dict[str, Tensor], width: int) -> tuple[Tensor, Tensor] | None:
    """Remove the linear layer, or 1×1 convolution, that reads `width` features."""
    for key, weight in tensors.items():
        fits = key.endswith("weight") and weight.shape[1:] in ((width,), (width, 1, 1))
        if fits and not FOR_TRAINING.search(key):
            bias_key = key.removesuffix("weight") + "bias"
            bias = tensors.get(bias_key, torch.zeros(len(weight)))
            if bias.shape == (len(weight),):
                del tensors[key]
                tensors.pop(bias_key, None)
                return weight.flatten(1).float().clone(), bias.float().clone()
    return None


def _separate_head(nests: Iterable[Tensors], width: int) -> tuple[Tensor, Tensor] | None:
    """The one state dict that is a linear layer and nothing else."""
    heads = [head for rest in map(dict, nests) if (head := _take_head(rest, width)) and not rest]
    return heads[0] if len(heads) == 1 else None


def _choose(file: Path, nests: Mapping[str, Tensors], fitting: list[Reading]) -> Reading:
    finite = [each for each in fitting if all(t.isfinite().all() for t in each.tensors())]
    if not finite:
        broken = [key for key, t in nests[fitting[0].nest].items() if not t.isfinite().all()]
        raise SettingsError(
            f"{file} is from a run that diverged. {listed('Not finite', broken)} "
            "Give an earlier checkpoint."
        )
    chosen = finite[0]
    if others := [each.place for each in finite[1:] if not _same(each, chosen)]:
        warn(
            f"{file} holds several classifiers. The weights under {chosen.place} are taken, and "
            f"not those under {' or '.join(dict.fromkeys(others))}. To choose, give a path like "
            f"{file}#{others[0]}."
        )
    return chosen


def _same(one: Reading, other: Reading) -> bool:
    pairs = zip(one.tensors(), other.tensors(), strict=False)
    return all(torch.equal(a, b.to(a.dtype)) for a, b in pairs)


def _warn_of_leftovers(file: Path, nest: Tensors, chosen: Reading, fitting: list[Reading]) -> None:
    scopes = tuple(each.scope for each in fitting if each.nest == chosen.nest)
    outside = [key for key in nest if not (key.startswith(scopes) or FOR_TRAINING.search(key))]
    if left := [*chosen.spare, *outside]:
        warn(
            f"{file} has tensors beside the classifier. {listed('Left out', left)} If its "
            "predictions depended on them, the adopted model's will differ."
        )
