import pytest
import torch

from evenhand.nets.backbone import Style
from evenhand.nets.backbones import create_backbone
from evenhand.nets.stacked import Stacked


@pytest.mark.parametrize(
    ("name", "style", "size", "parameters"),
    [
        ("resnet32", Style(), 32, 463_504),
        ("resnet32", Style("project"), 32, 466_256),
        ("resnet18", Style(), 32, 11_168_832),
        ("resnet18", Style(), 224, 11_176_512),
    ],
)
def test_resnets_have_the_published_sizes(name, style, size, parameters):
    assert sum(p.numel() for p in create_backbone(name, style, size).parameters()) == parameters


def test_vit_m_is_the_papers():
    shape = {"kind": "vit", "patch": 2, "depth": 6, "heads": 8, "width": 512}
    assert create_backbone("vit-m", Style()).structure() == shape


def test_only_signed_features_can_be_negative():
    images = torch.randn(4, 3, 8, 8)
    assert create_backbone("resnet14", Style())(images)[0].min() >= 0
    assert create_backbone("resnet14", Style(signed=True))(images)[0].min() < 0


def test_folding_changes_no_feature():
    backbone, images = create_backbone("resnet14", Style("project")), torch.randn(4, 3, 8, 8)
    backbone(images)
    before = backbone.eval()(images)[0]
    backbone.fold()
    assert not list(backbone.buffers())
    torch.testing.assert_close(backbone(images)[0], before)


def test_only_the_last_of_a_stack_learns():
    stack = Stacked.after(create_backbone("resnet14", Style())).train().requires_grad_(True)
    assert [part.stem.conv.weight.requires_grad for part in stack.parts] == [False, True]
    stack(torch.randn(4, 3, 8, 8))[0].sum().backward()
    assert [part.stem.norm.num_batches_tracked.item() for part in stack.parts] == [0, 1]
    assert [part.stem.conv.weight.grad is not None for part in stack.parts] == [False, True]
