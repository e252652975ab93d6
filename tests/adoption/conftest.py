from itertools import count

import numpy as np
import pytest
import torch
from tiny_backbones import SIZE
from torch import nn

from evenhand import Learner, register
from evenhand.extend import Backbone, Preprocessing


class ThreeLayers(Backbone):
    kind, width = "three-layers", 16

    def __init__(self, preprocessing):
        super().__init__()
        self.preprocessing = preprocessing
        self.conv, self.norm, self.mix = nn.Conv2d(3, 4, 4, 4), nn.BatchNorm2d(4), nn.Linear(4, 16)

    def forward(self, images):
        return self.mix(self.norm(self.conv(images)).relu().mean((2, 3))), ()

    def structure(self):
        return {"kind": self.kind}

    def blocks(self):
        return []


class Classifier(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.encoder = ThreeLayers(Preprocessing(size=SIZE, resize=SIZE))
        self.out = nn.Linear(16, outputs)

    def forward(self, images):
        return self.out(self.encoder(images)[0])


@pytest.fixture
def net():
    return Classifier(3).eval()


@pytest.fixture
def adopted(tmp_path, create):
    """Adopts `weights`, a path or what to save. The exemplars are too alike to judge it by."""
    register(ThreeLayers)
    numbers = count()

    def adopt(weights=None, backbone="three-layers", names="abc", class_names=None, **options):
        if weights is None:
            weights = Classifier(len(names)).state_dict()
        if not isinstance(weights, type(tmp_path)):
            torch.save(weights, weights := tmp_path / "weights.pt")
        images = np.full((len(names), SIZE, SIZE, 3), 100, np.uint8)
        images[:, 0, 0, 0] += np.arange(len(names), dtype=np.uint8)
        unscaled = {"recipe.mean": [0, 0, 0], "recipe.std": [1, 1, 1]}
        return Learner.adopt(
            tmp_path / f"model{next(numbers)}",
            backbone=backbone,
            weights=weights,
            class_names=list(names) if class_names is None else class_names,
            exemplars=(images, list(names)),
            progress=False,
            precision="fp32",
            **{"image_size": SIZE, "resize": SIZE, "settings": unscaled} | options,
        )

    return adopt
