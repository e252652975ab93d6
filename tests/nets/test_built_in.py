import json

import pytest
import torch

from evenhand.extend import Style, create_backbone, rebuild_backbone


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


def test_whitening_stays_what_saved_models_were_trained_with():
    patch = (2.0 ** torch.arange(3)).view(3, 1, 1) * torch.tensor([[1.0, 2.0], [4.0, 8.0]])
    patterns = torch.tensor([15.0, -5.0, -9.0, 3.0])  # the sum, across, down and diagonal
    wanted = torch.cat([colour * patterns for colour in (1 + 2 + 4, 1 - 4, 1 - 4 + 4)])
    assert (
        (create_backbone("wide-half", Style()).stem.filters * patch)
        .sum(dim=(1, 2, 3))
        .equal(wanted)
    )


@pytest.mark.parametrize("size", [8, 9, 28, 33])
def test_the_wide_network_takes_any_size_and_is_rebuilt_from_its_structure(size):
    made = create_backbone("wide-half", Style(signed=True), size)
    images = torch.randn(4, 3, size, size)
    made(images)
    again = rebuild_backbone(json.loads(json.dumps(made.structure())), made.preprocessing)
    again.load_state_dict(made.state_dict())
    features = made.eval()(images)[0]
    assert features.shape == (4, 128)
    assert again.eval()(images)[0].equal(features)


@pytest.mark.parametrize("name", ["resnet14", "wide-half"])
def test_folding_changes_no_feature(name):
    backbone, images = create_backbone(name, Style("project")), torch.randn(4, 3, 8, 8)
    backbone(images)
    before = backbone.eval()(images)[0]
    backbone.fold()
    assert not list(backbone.stages.buffers())
    torch.testing.assert_close(backbone(images)[0], before)


def test_only_the_last_of_a_stack_learns():
    part = create_backbone("resnet14", Style())
    structure = {"kind": "stacked", "parts": [part.structure()] * 2}
    stack = rebuild_backbone(structure, part.preprocessing).train().requires_grad_(True)
    assert [part.stem.conv.weight.requires_grad for part in stack.parts] == [False, True]
    stack(torch.randn(4, 3, 8, 8))[0].sum().backward()
    assert [part.stem.norm.num_batches_tracked.item() for part in stack.parts] == [0, 1]
    assert [part.stem.conv.weight.grad is not None for part in stack.parts] == [False, True]
