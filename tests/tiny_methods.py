"""What methods need beside the small recipe, in tests that take many of them."""

from torch import nn

from evenhand import register
from evenhand.extend import Backbone
from evenhand.strategy import Strategy
from evenhand.testing import RECIPE, backbone_for

SMALLER = {"ranpac": {"method.expansion": 256}, "slca": {"method.samples": 32}}


class OneConvolution(Backbone):
    """A method's time in a test goes by the layer."""

    kind, width = "one-convolution", 16

    def __init__(self, preprocessing):
        super().__init__()
        self.preprocessing = preprocessing
        self.block = nn.Sequential(nn.Conv2d(3, 16, 4, stride=4), nn.BatchNorm2d(16))

    def forward(self, images):
        stage = self.block(images)
        return stage.mean(dim=(2, 3)), (stage,)

    def structure(self):
        return {"kind": self.kind}

    def blocks(self):
        return [[self.block]]


def tiny():
    """The setting for that backbone. The test needs the fixture `own_registry`."""
    return {"recipe.backbone": register(OneConvolution).kind}


def settings_for(spec, tmp_path):
    if spec == "l2p":
        return backbone_for(Strategy.create({"spec": spec, **RECIPE}), tmp_path / "vit")
    return SMALLER.get(spec, {})
