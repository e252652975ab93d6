"""What a model gets where nothing is said. docs/results.md shows how these were chosen."""

from torch import nn

from evenhand.config import Recipe
from evenhand.nets.backbones import is_pretrained

SPEC = "neca"
BACKBONE = "hf:facebook/dinov2-small"


def recipe_for(backbone: str, keeps_exemplars: bool, optimiser: object = None) -> Recipe:
    if not is_pretrained(backbone):
        recipe = Recipe(backbone=backbone, hold_back=5)
        return recipe.but(lr=0.01, weight_decay=0.1) if optimiser == "muon" else recipe
    recipe = Recipe(
        backbone=backbone,
        hold_back=5,
        memory_per_class=40,
        unfreeze=0,
        feature_norm=16.0,
        min_steps=200,
        # Adam's steps do not shrink with NeCa's 1 − λ, so one new class among many is learned.
        optimiser="adamw",
        lr=0.01,
        backbone_lr_scale=None,
        # Without exemplars, nothing would hold the old classes' rows up against the decay.
        weight_decay=2.0 if keeps_exemplars else 0.0,
    )
    if optimiser in ("sgd", "adam"):  # these add the decay to the gradient, and need far less
        return recipe.but(lr=0.1 if optimiser == "sgd" else 0.003, weight_decay=5e-4)
    return recipe


def backbone_lr_scale(backbone: nn.Module) -> float:
    """Under batch norm a network barely moves at the small rate that a transformer needs."""
    return 0.1 if any(isinstance(part, nn.BatchNorm2d) for part in backbone.modules()) else 0.005
