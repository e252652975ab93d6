from argparse import Namespace

import pytest
import torch
import torchvision
from tiny_backbones import SIZE, TIMM, TRANSFORMERS, save_timm, save_transformers
from torch import nn

from evenhand.errors import SettingsError
from evenhand.nets._classifier import load_classifier
from evenhand.nets.backbone import Style
from evenhand.nets.backbones import create_backbone

IMAGES = torch.randn(2, 3, SIZE, SIZE, generator=torch.Generator().manual_seed(0))
CLASSIFIERS = [name for name in TRANSFORMERS if not name.startswith("dinov3")]


def logits(backbone, file, image_size=None):
    adopted, weight, bias = load_classifier(str(backbone), file, image_size)
    return adopted(IMAGES)[0] @ weight.T + bias


def saved(content, folder, name="weights.pt"):
    torch.save(content, folder / name)
    return folder / name


@pytest.mark.parametrize("model_type", CLASSIFIERS)
def test_a_transformers_classifier_keeps_its_logits(model_type, tmp_path):
    model = save_transformers(tmp_path, model_type, n_classes=3)
    published = (tmp_path / "model.safetensors").rename(tmp_path / "mine.safetensors")
    for file in (published, saved(model.state_dict(), tmp_path)):
        torch.testing.assert_close(logits(tmp_path, file), model(IMAGES).logits)


@pytest.mark.parametrize("architecture", TIMM)
def test_a_timm_classifier_keeps_its_logits(architecture, tmp_path):
    model = save_timm(tmp_path, architecture)
    torch.testing.assert_close(logits(tmp_path, tmp_path / "model.safetensors"), model(IMAGES))


def test_a_torchvision_resnet_keeps_its_logits(tmp_path):
    model = torchvision.models.resnet18()
    model.fc = nn.Sequential(nn.Dropout(), nn.Linear(512, 3))
    file = saved(model.state_dict(), tmp_path)
    torch.testing.assert_close(logits("timm:resnet18", file, SIZE), model.eval()(IMAGES))


@pytest.mark.parametrize("shortcut", ["pad", "project"])
def test_a_built_in_resnet_keeps_its_logits_with_no_bias(shortcut, tmp_path):
    backbone, head = create_backbone("resnet14", Style(shortcut)).eval(), nn.Linear(64, 3, False)
    file = saved(backbone.state_dict() | head.state_dict(prefix="fc."), tmp_path)
    torch.testing.assert_close(logits("resnet14", file), head(backbone(IMAGES)[0]))


@pytest.mark.parametrize(
    ("nest", "prefix"),
    [("state_dict", "model."), ("model", "module."), ("model_state_dict", "module._orig_mod.")],
)
def test_a_training_scripts_wrapping_is_removed(nest, prefix, tmp_path):
    model = save_timm(tmp_path)
    content = {nest: model.state_dict(prefix=prefix), "epoch": 3, "args": Namespace(lr=0.1)}
    file = saved(content, tmp_path, "last.ckpt")
    torch.testing.assert_close(logits(tmp_path, file), model(IMAGES))


def test_half_precision_weights_become_fp32(tmp_path):
    model = save_timm(tmp_path).half()
    file = saved(model.state_dict(), tmp_path)
    torch.testing.assert_close(logits(tmp_path, file), model.float()(IMAGES))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"bn1.weight": None}, r"Missing: bn1\.weight\."),
        ({"bn1.weight": torch.ones(2)}, r"bn1\.weight is \[2\], not \[64\]"),
        ({"extra.weight": torch.ones(2, 3)}, r"Unexpected: extra\.weight\."),
        ({"fc.weight": None, "fc.bias": None}, "no last linear layer that reads 16 features"),
        ({"fc.bias": torch.full([3], torch.nan)}, r"Not finite: fc\.bias"),
    ],
)
def test_a_mismatch_is_named(changes, cause, tmp_path):
    weights = save_timm(tmp_path).state_dict() | changes
    with pytest.raises(SettingsError, match=cause):
        logits(tmp_path, saved(weights, tmp_path))


def test_a_transformers_mismatch_is_named(tmp_path):
    save_transformers(tmp_path, "vit")
    other = save_transformers(tmp_path / "other", "vit", n_classes=3, num_hidden_layers=3)
    with pytest.raises(SettingsError, match=r"Unexpected: \S*layers?\.2\."):
        logits(tmp_path, saved(other.state_dict(), tmp_path))


def test_weights_for_another_image_size_are_not_resized(tmp_path):
    save_timm(tmp_path, "vit_tiny_patch16_224")
    with pytest.raises(SettingsError, match=r"pos_embed.*--image-size"):
        logits(tmp_path, tmp_path / "model.safetensors", 64)


@pytest.mark.parametrize("content", [nn.Linear(2, 2), [1, 2], {"epoch": 3}])
def test_anything_but_a_state_dict_is_refused_with_the_fix(content, tmp_path):
    with pytest.raises(SettingsError, match=r"torch\.save\(model\.state_dict\(\)"):
        logits("resnet14", saved(content, tmp_path))


@pytest.mark.parametrize("name", ["absent.pt", "empty.pt", "empty.safetensors"])
def test_a_missing_or_empty_file_is_named(name, tmp_path):
    if name.startswith("empty"):
        (tmp_path / name).touch()
    with pytest.raises(SettingsError, match=name):
        logits("resnet14", tmp_path / name)
