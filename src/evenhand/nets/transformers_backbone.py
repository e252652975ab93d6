"""transformers' vision models as backbones."""

import inspect
import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import redirect_stderr
from dataclasses import dataclass
from typing import Any, Literal, get_args

import torch
import transformers
from torch import Tensor, nn

from evenhand.config import Preprocessing
from evenhand.errors import SettingsError
from evenhand.nets.image_processors import read_preprocessing
from evenhand.nets.pretrained import N_STAGES, Pretrained, blank, evenly_spaced
from evenhand.nets.pretrained_files import PretrainedFiles

# The model's pooler, its class token, the mean of its patch tokens, or the last two joined.
Readout = Literal["pooler", "class", "patches", "class+patches"]


@dataclass(frozen=True)
class Family:
    model: str  # a class in transformers
    class_tokens: int = 0
    readout: Readout = "pooler"
    classifier_readout: Readout | None = None  # where ...ForImageClassification differs


# By `model_type`. Nothing else is ever built, whatever a config.json or a structure asks for.
FAMILIES = {
    "beit": Family("BeitModel", 1),
    "bit": Family("BitModel"),
    "clip_vision_model": Family("CLIPVisionModel", 1, "pooler", "patches"),
    "convnext": Family("ConvNextModel"),
    "convnextv2": Family("ConvNextV2Model"),
    "data2vec-vision": Family("Data2VecVisionModel", 1),
    "deit": Family("DeiTModel", 2, "class"),
    "dinov2": Family("Dinov2Model", 1, "class", "class+patches"),
    "dinov2_with_registers": Family("Dinov2WithRegistersModel", 1, "class", "class+patches"),
    "dinov3_convnext": Family("DINOv3ConvNextModel"),
    "dinov3_vit": Family("DINOv3ViTModel", 1, "class"),
    "efficientnet": Family("EfficientNetModel"),
    "ijepa": Family("IJepaModel", 0, "patches"),
    "mobilenet_v1": Family("MobileNetV1Model"),
    "mobilenet_v2": Family("MobileNetV2Model"),
    "regnet": Family("RegNetModel"),
    "resnet": Family("ResNetModel"),
    "siglip_vision_model": Family("SiglipVisionModel", 0, "pooler", "patches"),
    "swin": Family("SwinModel"),
    "swinv2": Family("Swinv2Model"),
    "vit": Family("ViTModel", 1, "class"),
    "vit_msn": Family("ViTMSNModel", 1, "class"),
}
VISION_TOWERS = {"clip": "clip_vision_model", "siglip": "siglip_vision_model"}

# Their attention adds a learned bias, and the fused kernel then fails to export to ONNX.
UNFUSED = ("beit", "data2vec-vision", "swin")

# `encoder.layer.3` and `encoder.stages.1.layers.0`, but not Swin's stage `encoder.layers.1`.
BLOCK = re.compile(r"(.*\.)?(layers?|blocks)\.\d+")


class TransformersBackbone(Pretrained):
    """A model of one of the `FAMILIES`, read out as `readout` says.

    transformers renames parameters between releases, but keeps reading published checkpoints. So
    `state_dict` uses the published names, which may differ from those of `named_parameters`.
    """

    kind = "transformers"

    def __init__(
        self,
        model_type: str,
        config: Mapping[str, Any],
        readout: Readout,
        preprocessing: Preprocessing,
    ) -> None:
        if model_type not in FAMILIES or readout not in get_args(Readout):
            raise ValueError(f"there is no model type {model_type!r} with the readout {readout!r}")
        family = FAMILIES[model_type]
        model = getattr(transformers, family.model)
        config = _architecture(model.config_class, config)
        options = _accepted(model.__init__, add_pooling_layer=readout == "pooler")
        attention = "eager" if model_type in UNFUSED else None
        with blank():
            net = model(model.config_class(**config, attn_implementation=attention), **options)
        unused = _drop_unused(net, readout)
        super().__init__(net, _stages(net), preprocessing)
        self.model_type, self.config, self.options = model_type, config, options
        self.readout, self.unused = readout, unused
        self.leading_tokens = family.class_tokens + config.get("num_register_tokens", 0)
        resized = preprocessing.size != config.get("image_size")
        self.call_options = _accepted(_embeddings(net).forward, interpolate_pos_encoding=resized)
        self.published = _published_names(net)
        self.register_state_dict_post_hook(_publish)
        self.register_load_state_dict_pre_hook(_unpublish)
        self.measure()

    def features(self, images: Tensor) -> Tensor:
        output = self.net(images, **self.call_options)
        if self.readout == "pooler":
            return output.pooler_output.flatten(1)
        tokens = output.last_hidden_state
        if self.readout == "class":
            return tokens[:, 0]
        patches = tokens[:, self.leading_tokens :].mean(1)
        return patches if self.readout == "patches" else torch.cat([tokens[:, 0], patches], 1)

    def structure(self) -> dict[str, Any]:
        own = {"model_type": self.model_type, "config": {**self.config}, "readout": self.readout}
        return super().structure() | own

    def blocks(self) -> list[list[nn.Module]]:
        blocks: list[list[nn.Module]] = []
        for name, module in _parts(self.net):
            if BLOCK.fullmatch(name):
                blocks.append([module])
            elif blocks:
                blocks[-1].append(module)
        return blocks

    def suited_to(self, weights: Mapping[str, Tensor]) -> Pretrained:
        """These two are saved without a pooler by default, or when pretrained on masked images."""
        pooled = self.model_type in ("beit", "data2vec-vision") and self.readout == "pooler"
        if pooled and self.net.pooler.state_dict() and not any("pooler." in key for key in weights):
            return type(self)(self.model_type, self.config, "patches", self.preprocessing)
        return self

    def rename(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        model = type(self.net)
        with blank(), redirect_stderr(io.StringIO()):  # it draws a progress bar
            net, report = model.from_pretrained(
                None,
                config=model.config_class(**self.config),
                state_dict=dict(weights),
                dtype=torch.float32,
                use_kernels=False,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
                **self.options,
            )
        # Undo what it made up for missing and misshapen tensors, so that they are noticed.
        left_out = self.unused | set(report["missing_keys"])
        loaded = net.state_dict() | {
            key: torch.empty(shape) for key, shape, _ in report["mismatched_keys"]
        }
        extra = {key: weights.get(key, torch.empty(0)) for key in sorted(report["unexpected_keys"])}
        return {key: tensor for key, tensor in loaded.items() if key not in left_out} | extra


def from_checkpoint(
    checkpoint: PretrainedFiles, image_size: int | None, as_classifier: bool
) -> TransformersBackbone:
    """The blank backbone that a checkpoint's config files describe."""
    config = checkpoint.config()
    model_type = config.get("model_type", "unknown")
    if model_type in VISION_TOWERS:
        model_type, config = VISION_TOWERS[model_type], config["vision_config"]
    if model_type not in FAMILIES:
        raise SettingsError(
            f"{checkpoint.location} is a model of type {model_type!r}, which is not one of the "
            f"image encoders that Evenhand reads: {', '.join(FAMILIES)}. Choose one of those, "
            "or timm:NAME."
        )
    family = FAMILIES[model_type]
    readout = (as_classifier and family.classifier_readout) or family.readout
    preprocessing = read_preprocessing(checkpoint, config.get("image_size", 224))
    return TransformersBackbone(
        model_type, config, readout, preprocessing.at(image_size or preprocessing.size)
    )


def _architecture(config_class: Any, config: Mapping[str, Any]) -> dict[str, Any]:
    """Every setting of the architecture, and none that names paths, labels, code or kernels."""
    general = transformers.PreTrainedConfig().to_dict()
    ignored = {*general, "out_features", "out_indices", "stage_names"}
    own = [key for key in config_class().to_dict() if key not in ignored and key[0] != "_"]
    resolved = config_class(**{key: config[key] for key in own if key in config}).to_dict()
    return json.loads(json.dumps({key: resolved[key] for key in own}))


def _accepted(function: Any, **options: Any) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    return {name: value for name, value in options.items() if name in parameters}


def _embeddings(net: nn.Module) -> Any:
    return next((m for name, m in net.named_modules() if name.endswith("embeddings")), net)


def _drop_unused(net: Any, readout: Readout) -> set[str]:
    """Remove the parameters that would never get a gradient, and return their names."""
    before = set(net.state_dict())
    if hasattr(_embeddings(net), "mask_token"):
        _embeddings(net).mask_token = None
    if readout == "patches":
        tower = getattr(net, "vision_model", net)
        if hasattr(tower, "head"):  # SigLIP's pooler
            tower.head = nn.Identity()
        elif hasattr(tower, "post_layernorm"):  # CLIP's
            tower.post_layernorm = nn.Identity()
    return before - set(net.state_dict())


def _parts(module: nn.Module, prefix: str = "") -> Iterator[tuple[str, nn.Module]]:
    """The blocks, and the other modules with parameters around them, from input to output."""
    for name, child in module.named_children():
        path = prefix + name
        is_block = BLOCK.fullmatch(path) and not hasattr(child, "blocks")
        if not is_block and any(BLOCK.fullmatch(n) for n, _ in child.named_modules(prefix=path)):
            yield from _parts(child, f"{path}.")
        elif list(child.parameters()):
            yield path, child


def _stages(net: nn.Module) -> list[nn.Module]:
    blocks = {name: module for name, module in _parts(net) if BLOCK.fullmatch(name)}
    last_of_stage = {name.rpartition(".")[0]: module for name, module in blocks.items()}
    if len(last_of_stage) == 1:
        return evenly_spaced(list(blocks.values()))
    return list(last_of_stage.values())[-N_STAGES:]


def _published_names(net: nn.Module) -> dict[str, str]:
    """For each tensor, the name that save_pretrained gives it, unless it joins it to another."""
    own = net.state_dict()
    try:  # It is private, but nothing public gives the names without writing a file.
        from transformers.core_model_loading import revert_weight_conversion
    except ImportError:
        return {key: key for key in own}
    names = {id(tensor): name for name, tensor in revert_weight_conversion(net, own).items()}
    return {key: names.get(id(own[key]), key).removeprefix("vision_model.") for key in own}


def _publish(backbone: Any, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    _rename(state, f"{prefix}net.", backbone.published)


def _unpublish(backbone: Any, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    prefix += "net."
    _rename(state, prefix, {new: old for old, new in backbone.published.items()})
    if any(prefix + name not in state for name, _ in backbone.net.named_parameters()):
        # They were saved under other names, which transformers' own loader may know.
        saved = {k.removeprefix(prefix): state.pop(k) for k in list(state) if k.startswith(prefix)}
        state.update({prefix + key: tensor for key, tensor in backbone.rename(saved).items()})


def _rename(state: dict[str, Tensor], prefix: str, names: Mapping[str, str]) -> None:
    found = {old: new for old, new in names.items() if prefix + old in state}
    state.update({prefix + new: state.pop(prefix + old) for old, new in found.items()})
