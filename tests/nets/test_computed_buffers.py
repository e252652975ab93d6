"""A library's releases differ in which computed buffers they save. Here each kind is acted out."""

import pytest
import torch
from tiny_backbones import SIZE, TIMM, save_timm, save_transformers
from torch import nn

from evenhand.extend import Style, create_backbone, rebuild_backbone

IMAGES = torch.randn(2, 3, SIZE, SIZE, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module", params=["swin", "swinv2", "swin_tiny_patch4_window7_224"])
def backbone(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("backbone")
    (save_timm if request.param in TIMM else save_transformers)(folder, request.param)
    return create_backbone(str(folder), Style())


def reopened(backbone, weights):
    twin = rebuild_backbone(backbone.structure(), backbone.preprocessing)
    nn.ModuleDict({"inner": twin}).load_state_dict({f"inner.{k}": v for k, v in weights.items()})
    return twin


def test_saved_buffers_are_passed_over_wherever_they_were_kept(backbone):
    buffers = dict(backbone.named_buffers())
    assert any(key.endswith("relative_position_index") for key in buffers)
    moved = {"net.gone.position_ids": torch.arange(4)}
    twin = reopened(backbone, backbone.state_dict() | buffers | moved)
    assert twin(IMAGES)[0].equal(backbone(IMAGES)[0])


def test_a_release_that_would_save_them_neither_saves_indices_nor_needs_any(backbone, monkeypatch):
    register = nn.Module.register_buffer

    def always_persistent(self, name, tensor, persistent=True):
        register(self, name, tensor, persistent or not hasattr(self, name))

    monkeypatch.setattr(nn.Module, "register_buffer", always_persistent)
    twin = reopened(backbone, backbone.state_dict())
    assert twin(IMAGES)[0].equal(backbone(IMAGES)[0])
    assert all(tensor.is_floating_point() for tensor in twin.state_dict().values())


def test_learned_tensors_are_still_required_and_strangers_refused(tmp_path):
    save_timm(tmp_path)
    backbone = create_backbone(str(tmp_path), Style())
    weights = backbone.state_dict()
    with pytest.raises(RuntimeError, match=r"Unexpected.*extra\.weight"):
        reopened(backbone, weights | {"net.extra.weight": torch.ones(1)})
    del weights["net.bn1.running_mean"]
    with pytest.raises(RuntimeError, match=r"Missing.*running_mean"):
        reopened(backbone, weights)
