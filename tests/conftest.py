import gc
import os

import pytest
import torch
from hypothesis import settings

from evenhand.strategy.registry import METHODS, PLUGINS

# Tests run side by side, and their tensors are too small to gain from threads.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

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
    for registry in (METHODS, PLUGINS):
        monkeypatch.setattr(registry, "loaded", dict(registry.own))
