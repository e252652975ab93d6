import pytest

from evenhand.bench.case import Case
from evenhand.bench.operations import operations
from evenhand.bench.preset import Preset
from evenhand.strategy import Spec


def cost(preset, overrides=None, per_class=500):
    case = Case.create(Preset.load(preset), "", Spec.parse("neca"), overrides or {})
    return operations(case, per_class)


def test_the_fast_preset_takes_under_a_tenth_of_the_papers_operations():
    images = 250 * (3 * 5000 + 9 * 4 * 7000)  # passes: three for a gradient, one for the teacher
    paper = images * 2 * 68.9e6  # ResNet-32's multiply-adds
    assert cost("neca-cifar100-10") == pytest.approx(paper, rel=0.01)
    assert cost("cifar100-fast") < paper / 10


def test_a_frozen_transformer_sees_each_image_once_and_its_attention_counts():
    tiny = {"recipe.backbone": "timm:vit_tiny_patch16_224.augreg_in21k", "recipe.image_size": 32}
    tokens, width, depth = 5, 192, 12
    block = tokens * 12 * width**2 + 2 * tokens**2 * width
    image = 2 * (4 * 16 * 16 * 3 * width + depth * block)
    assert cost("cifar100-pretrained", tiny, per_class=7) == 700 * image
