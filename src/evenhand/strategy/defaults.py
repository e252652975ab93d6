"""What a model gets where nothing is said. docs/results.md shows how these were chosen."""

from evenhand.config import Recipe
from evenhand.nets.backbones import is_pretrained

SPEC = "neca"
BACKBONE = "hf:facebook/dinov2-small"


def recipe_for(backbone: str) -> Recipe:
    if not is_pretrained(backbone):
        return Recipe(backbone=backbone, hold_back=5)
    return Recipe(
        backbone=backbone,
        hold_back=5,
        unfreeze=0,
        feature_norm=16.0,
        backbone_lr_scale=0.01,
        min_steps=200,
    )
