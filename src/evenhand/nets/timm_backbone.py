"""timm's networks as backbones."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import timm
from timm.models import group_parameters
from torch import Tensor, nn

from evenhand.config import Preprocessing
from evenhand.errors import SettingsError, unknown
from evenhand.nets.pretrained import N_STAGES, Pretrained, blank, evenly_spaced
from evenhand.nets.pretrained_files import PretrainedFiles, misfits

# Arguments that would make timm read a file, go online, or build something else than a network.
FORBIDDEN = re.compile(r"pretrained|checkpoint|cache|cfg|features_only|device|dtype|model_name")

# A parameter of a block such as `blocks.11`, `s4.b1` or `Mixed_7c`, but not of a final `bn2`.
NUMBERED = re.compile(r"[._]\d|\d\.\w+\.")
USUAL_GROUPS = {"stem": r"stem|patch_embed|pos_embed|cls_token", "blocks": r"\w+\.(\d+)"}


class TimmBackbone(Pretrained):
    """One of timm's registered architectures, built with `arguments` and no classifier."""

    kind = "timm"

    def __init__(
        self, architecture: str, arguments: Mapping[str, Any], preprocessing: Preprocessing
    ) -> None:
        _check_architecture(architecture)
        for key, value in arguments.items():
            if FORBIDDEN.search(key) or not _is_plain(value):
                raise ValueError(f"the argument {key} = {value!r} is not allowed")
        with blank():
            net = timm.create_model(architecture, num_classes=0, **arguments)
        super().__init__(net, _stages(net), preprocessing)
        self.architecture, self.arguments = architecture, dict(arguments)
        self.leading_tokens = getattr(net, "num_prefix_tokens", 0)
        self.channels_last = getattr(net, "output_fmt", None) == "NHWC"
        self.measure()

    def features(self, images: Tensor) -> Tensor:
        return self.net.forward_head(self.net.forward_features(images), pre_logits=True).flatten(1)

    def structure(self) -> dict[str, Any]:
        own = {"architecture": self.architecture, "arguments": {**self.arguments}}
        return super().structure() | own

    def blocks(self) -> list[list[nn.Module]]:
        # timm groups parameters by depth: the stem, each block, then what follows the last.
        matcher = getattr(self.net, "group_matcher", lambda coarse: USUAL_GROUPS)
        groups = group_parameters(self.net, matcher(coarse=False))
        blocks: list[list[nn.Module]] = []
        for depth in sorted(groups)[1:]:
            owners = list(_owners(self.net, set(groups[depth])))
            if owners and any(NUMBERED.search(name) for name in groups[depth]):
                blocks.append(owners)
            elif blocks:
                blocks[-1] += owners
        return blocks

    def adapt(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        if not weights or not misfits(self.net.state_dict(), weights):  # For none, timm downloads.
            return dict(weights)
        # timm's own loader renames old keys and resizes position embeddings. It is strict only
        # when the network has the checkpoint's classifier too.
        heads = self.net.pretrained_cfg.get("classifier") or "head"
        head = weights.get(f"{heads if isinstance(heads, str) else heads[0]}.weight", ())
        source = {"state_dict": dict(weights), "num_classes": len(head), "label_offset": 0}
        try:
            with blank():
                net = timm.create_model(
                    self.architecture, True, pretrained_cfg_overlay=source, **self.arguments
                )
        except (AssertionError, KeyError, RuntimeError):
            return dict(weights)
        return net.state_dict()


def from_registry(name: str, image_size: int | None) -> tuple[TimmBackbone, PretrainedFiles | None]:
    """The blank backbone for ARCHITECTURE or ARCHITECTURE.TAG, and its weights if it has any."""
    name, _, revision = name.partition("@")
    architecture = name.partition(".")[0]
    _check_architecture(architecture)
    tagged = timm.list_pretrained(f"{architecture}.*")
    if name != architecture and name not in tagged:
        raise SettingsError(unknown("timm model", name, tagged or [architecture]))
    card = timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    config = {"architecture": architecture, "pretrained_cfg": card.to_dict()}
    weights = PretrainedFiles(card.hf_hub_id, revision or None) if card.hf_hub_id else None
    return from_config(config, image_size), weights


def from_config(config: Mapping[str, Any], image_size: int | None) -> TimmBackbone:
    """The blank backbone that a config.json in timm's layout describes."""
    architecture = config["architecture"]
    _check_architecture(architecture)
    usual = (timm.get_pretrained_cfg(architecture) or timm.models.PretrainedCfg()).to_dict()
    card = usual | config.get("pretrained_cfg", config)
    arguments = dict(config.get("model_args") or {})
    arguments.pop("num_classes", None)
    size = arguments.get("img_size") or card["input_size"][1:]
    size = size if isinstance(size, int) else min(size)
    preprocessing = Preprocessing(
        size=size,
        resize=int(size / card["crop_pct"]),
        squash=card["crop_mode"] == "squash",
        interpolation=card["interpolation"],
        mean=card["mean"],
        std=card["std"],
    ).at(image_size or size)
    if usual["fixed_input_size"] or card["fixed_input_size"] or "img_size" in arguments:
        arguments["img_size"] = [preprocessing.size] * 2
    return TimmBackbone(architecture, arguments, preprocessing)


def _check_architecture(name: str) -> None:
    # Only a bare word: timm would take "hf-hub:..." and "local-dir:..." as places to load from.
    if not (re.fullmatch(r"\w+", name) and timm.is_model(name)):
        raise SettingsError(unknown("timm model", name, timm.list_models()))


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if isinstance(value, str):
        return re.fullmatch(r"\w*", value) is not None
    return value is None or isinstance(value, int | float)


def _stages(net: Any) -> list[nn.Module]:
    levels = getattr(net, "feature_info", [])
    modules = [net.get_submodule(level["module"]) for level in levels]
    if len({level["reduction"] for level in levels}) == 1:
        return evenly_spaced(modules)
    return modules[-N_STAGES:]


def _owners(module: nn.Module, parameters: set[str], prefix: str = "") -> Iterator[nn.Module]:
    """The outermost modules that hold some of the named parameters and no others."""
    for name, child in module.named_children():
        held = {key for key, _ in child.named_parameters(prefix + name)}
        if held and held <= parameters:
            yield child
        elif held & parameters:
            yield from _owners(child, parameters, f"{prefix}{name}.")
