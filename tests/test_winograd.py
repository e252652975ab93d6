"""scripts/winograd against PyTorch's own layers in fp64."""

import platform
import runpy
import shutil
from copy import deepcopy
from pathlib import Path

import pytest
import torch
from torch import nn

from evenhand.extend import Style, create_backbone

SCRIPT = Path(__file__).parents[1] / "scripts" / "winograd"
forward = runpy.run_path(str(SCRIPT / "resnet.py"))["forward"]

pytestmark = pytest.mark.skipif(
    platform.system() != "Linux" or not shutil.which("g++"), reason="it needs Linux and g++"
)


def network(style, shift=12.0):
    """Rounding can put a value on the other side of a ReLU's kink, which moves the gradients far
    more than rounding does. A shift of 12 keeps each channel clear of it, on or off.
    """
    torch.manual_seed(0)
    backbone = create_backbone("resnet14", style).to(memory_format=torch.channels_last)
    for norm in backbone.modules():
        if isinstance(norm, nn.BatchNorm2d):
            nn.init.uniform_(norm.weight, 0.5, 1.5)
            norm.bias.data = torch.where(torch.arange(len(norm.bias)) % 4 > 0, shift, -shift)
    return backbone


def error(found, exact):
    return ((found - exact).norm() / exact.norm()).item()


@pytest.fixture(params=[1, 2])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("style", "count", "shift", "tolerance"),
    [(Style(), 8, 12.0, 1e-3), (Style(signed=True), 24, 12.0, 1e-3), (Style(), 8, 0.2, 3e-2)],
)
def test_a_training_pass_is_that_of_pytorch(style, count, shift, tolerance, threads):
    ours, images = network(style, shift), torch.randn(count, 3, 32, 32)
    exact = deepcopy(ours).double()
    (features, maps), (true_features, true_maps) = forward(ours, images), exact(images.double())
    assert "Training" in maps[0].grad_fn.next_functions[0][0].name()
    pairs = list(zip((features, *maps), (true_features, *true_maps), strict=True))
    weights = [torch.randn(found.shape) for found, _ in pairs]
    for outputs in zip(*pairs, strict=True):
        sum((each * weight).sum() for each, weight in zip(outputs, weights, strict=True)).backward()
    pairs += zip(ours.buffers(), exact.buffers(), strict=True)
    assert max(error(found.double(), true.double()) for found, true in pairs) < 1e-4
    for (name, found), true in zip(ours.named_parameters(), exact.parameters(), strict=True):
        assert error(found.grad, true.grad) < tolerance, name


def test_a_loss_may_read_only_the_first_stage():
    ours, images = network(Style()), torch.randn(8, 3, 32, 32)
    exact, weights = deepcopy(ours).double(), torch.randn(8, 16, 32, 32)
    (forward(ours, images)[1][0] * weights).sum().backward()
    (exact(images.double())[1][0] * weights).sum().backward()
    assert error(ours.stem.conv.weight.grad, exact.stem.conv.weight.grad) < 1e-3


@torch.no_grad()
def test_a_folded_teacher_gives_the_same_features(threads):
    torch.manual_seed(0)
    teacher, images = create_backbone("resnet32", Style()), torch.randn(16, 3, 32, 32)
    teacher(images + 1)  # so that the norms have statistics to fold
    exact = deepcopy(teacher.eval()).double()(images.double())[0]
    teacher.fold()
    features = forward(teacher, images)[0]
    assert not features.equal(teacher(images)[0])
    assert error(features, exact) < 1e-5


@pytest.mark.parametrize(
    ("style", "shape", "training"),
    [
        (Style(), (5, 3, 32, 32), True),
        (Style(), (8, 3, 28, 28), True),
        (Style(), (8, 3, 32, 32), False),
        (Style(shortcut="project"), (8, 3, 32, 32), True),
    ],
)
def test_what_the_kernels_do_not_cover_is_left_to_pytorch(style, shape, training):
    backbone, images = network(style).train(training), torch.randn(shape)
    assert forward(backbone, images)[0].equal(backbone(images)[0])
