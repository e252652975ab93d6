import gc
import os
import re
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from small import Pixels

from evenhand import Learner, register
from evenhand.extend import Preprocessing
from evenhand.nets import backbones
from evenhand.nets.kinds import BACKBONES, MODULES
from evenhand.nets.resnet import ResNet
from evenhand.strategy.registry import METHODS, PLUGINS

# Tests run side by side, and their tensors are too small to gain from threads.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

# A backbone's graph takes seconds to make, so all workers and runs share them.
os.environ["EVENHAND_CACHE"] = str(Path(__file__).parents[1] / ".pytest_cache" / "evenhand")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Waiting for the drive is slow, and no test cuts the power. Commands that run as
# processes of their own still wait.
os.fsync = lambda _: None

# Each full collection walks all that torch, timm and transformers have imported.
gc.set_threshold(50_000)

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def own_registry(monkeypatch):
    """Forget whatever the test registers."""
    for registry in (METHODS, PLUGINS, MODULES, BACKBONES):
        monkeypatch.setattr(registry, "loaded", dict(registry.own))


@pytest.fixture
def create(tmp_path, own_registry):
    """Makes models over a frozen backbone that costs nothing."""
    register(Pixels)

    def made(name="m", **options):
        return Learner.create(
            tmp_path / name, backbone="pixels", image_size=8, progress=False, **options
        )

    return made


@pytest.fixture
def install(tmp_path, monkeypatch, own_registry):
    """Lay out a package of one module as pip does. `entry_points` is from its pyproject.toml."""
    names = []

    def lay_out(name, code, entry_points):
        names.append(name)
        (info := tmp_path / "site" / f"{name}-1.dist-info").mkdir(parents=True)
        (info.parent / f"{name}.py").write_text(code, encoding="utf-8")
        (info / "METADATA").write_text(f"Name: {name.replace('_', '-')}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(
            re.sub(r'project\.entry-points\.|"', "", entry_points)
        )
        monkeypatch.syspath_prepend(info.parent)
        return info.parent

    yield lay_out
    for name in names:
        sys.modules.pop(name, None)


@pytest.fixture(scope="module")
def shallow():
    """Make `resnet14` a third as deep, for tests of every method. Their time goes by the layer."""

    def build(name, style, size):
        if name != "resnet14":
            return built_in(name, style, size)
        return ResNet(1, (8, 16), style, Preprocessing(size=size, resize=size))

    built_in = backbones._built_in
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backbones, "_built_in", build)
        yield
