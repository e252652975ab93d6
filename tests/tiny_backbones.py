"""Tiny networks with random weights, saved into folders as their libraries save them."""

import json

import torch
from safetensors.torch import save_file

SIZE = 32

_TRANSFORMER = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": SIZE,
    "patch_size": 8,
}
_STAGED = {"hidden_sizes": [8, 16], "depths": [1, 2], "embedding_size": 8}
_SWIN = {
    "embed_dim": 8,
    "depths": [1, 2],
    "num_heads": [1, 2],
    "window_size": 2,
    "image_size": SIZE,
}
_TEXT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}

# By model type.
TRANSFORMERS = {
    "beit": _TRANSFORMER | {"use_relative_position_bias": True},
    "bit": _STAGED | {"hidden_sizes": [32, 64], "num_groups": 2},
    "clip": {"vision_config": _TRANSFORMER, "text_config": _TEXT},
    "convnext": _STAGED | {"num_stages": 2},
    "convnextv2": _STAGED | {"num_stages": 2},
    "data2vec-vision": _TRANSFORMER,
    "deit": _TRANSFORMER | {"architectures": ["DeiTForImageClassification"]},
    "dinov2": _TRANSFORMER,
    "dinov2_with_registers": _TRANSFORMER,
    "dinov3_convnext": _STAGED,
    "dinov3_vit": _TRANSFORMER | {"num_register_tokens": 4},
    "efficientnet": {"width_coefficient": 0.05, "depth_coefficient": 0.1, "hidden_dim": 64},
    "ijepa": _TRANSFORMER,
    "mobilenet_v1": {"depth_multiplier": 0.05},
    "mobilenet_v2": {"depth_multiplier": 0.05, "finegrained_output": False},
    "regnet": _STAGED | {"groups_width": 4},
    "resnet": _STAGED,
    "siglip": {"vision_config": _TRANSFORMER, "text_config": _TEXT},
    "swin": _SWIN,
    "swinv2": _SWIN | {"pretrained_window_sizes": [0, 0]},
    "vit": _TRANSFORMER,
    "vit_msn": _TRANSFORMER,
}

# By architecture.
TIMM = {
    "resnet10t": {"channels": [8, 8, 16, 16]},
    "convnext_atto": {"dims": [8, 8, 16, 16], "depths": [1, 1, 1, 2]},
    "vit_tiny_patch16_224": {
        "img_size": SIZE,
        "patch_size": 8,
        "embed_dim": 16,
        "depth": 2,
        "num_heads": 2,
    },
    "swin_tiny_patch4_window7_224": {
        "img_size": SIZE,
        "embed_dim": 8,
        "depths": [1, 2],
        "num_heads": [1, 2],
        "window_size": 2,
    },
}


def save_transformers(folder, model_type="dinov2", n_classes=0, **config):
    """Save a model for 32 px images into `folder` and return it; with `n_classes`, a classifier."""
    import transformers

    config = transformers.AutoConfig.for_model(
        model_type, num_labels=n_classes or 2, **TRANSFORMERS[model_type] | config
    )
    auto = transformers.AutoModelForImageClassification if n_classes else transformers.AutoModel
    model = _seeded(lambda: auto.from_config(config))
    model.save_pretrained(folder)
    processor = {
        "image_processor_type": "BitImageProcessor",
        "size": {"shortest_edge": 36},
        "do_center_crop": True,
        "crop_size": {"height": SIZE, "width": SIZE},
        "resample": 3,
        "image_mean": [0.5, 0.4, 0.3],
        "image_std": [0.2, 0.25, 0.3],
    }
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return model


def save_timm(folder, architecture="resnet10t", n_classes=3):
    """Save a classifier for 32 px images into `folder`, in timm's hub layout, and return it."""
    import timm

    arguments = TIMM[architecture]
    model = _seeded(lambda: timm.create_model(architecture, num_classes=n_classes, **arguments))
    card = {
        "input_size": [3, SIZE, SIZE],
        "crop_pct": 0.875,
        "interpolation": "bilinear",
        "mean": [0.5, 0.4, 0.3],
        "std": [0.2, 0.25, 0.3],
    }
    config = {
        "architecture": architecture,
        "num_classes": n_classes,
        "model_args": arguments,
        "pretrained_cfg": card,
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), folder / "model.safetensors")
    return model


def _seeded(build):
    """Disturb every parameter, since those that start at zero would hide whole branches."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = build()
        for parameter in model.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
    return model.eval()
