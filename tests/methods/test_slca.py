from math import exp, log

import pytest
import torch
from pytest import approx
from small import CPU, Features, batch, examples, run_task, task

from evenhand import Learner
from evenhand.engine.step import Step
from evenhand.extend import (
    MODEL,
    CrossEntropy,
    LinearHead,
    Network,
    Preprocessing,
    Schedule,
    State,
    Train,
)
from evenhand.nets.vit import ViT
from evenhand.strategy import Strategy


def test_alignment_takes_the_cross_entropy_of_normalised_logits():
    strategy = Strategy.create({"spec": "slca", "method.temperature": 0.5})
    align = strategy.plan(task((0, 9), boundaries=(1,)))[-1]
    # Both rows become (0.6, 0.8)/0.5.
    loss = align.objective(batch([[3, 4], [30, 40]], [0, 0])).item()
    assert (loss, align.schedule.unfreeze) == (approx(log(1 + exp(0.4))), 0)


def test_alignment_tells_apart_classes_that_never_met_in_a_task():
    # The second task repeats the first one's contrast, more strongly.
    centres = torch.tensor([[1.0, 1, 2], [-1, 1, 2], [4, 0.5, 2], [-4, 0.5, 2]])

    def accuracy(spec):
        recipe = {"recipe.unfreeze": 0, "recipe.epochs": 1, "recipe.min_steps": 30}
        strategy = Strategy.create({"spec": spec, **recipe})
        state = State({MODEL: Network(Features(3), strategy.method.head(3, strategy.recipe))})
        for labels in ([0, 1] * 10, [2, 3] * 10):
            run_task(strategy, state, examples(centres[labels] + 0.05 * torch.randn(20, 3), labels))
        return (state.model.head(centres).argmax(dim=1) == torch.arange(4)).float().mean()

    assert accuracy("finetune") < accuracy("slca") == 1


def test_each_earlier_block_learns_slower_and_the_stem_slowest():
    backbone = ViT(Preprocessing(size=8, resize=8), patch=4, depth=2, heads=1, width=4)
    network = Network(backbone, LinearHead(4, 2), 2)
    stage = Train(CrossEntropy(), Schedule(backbone_lr_scale=0.1, layer_decay=0.5))
    step = Step(stage, State({MODEL: network}), torch.ones(2), 0, CPU)
    step.schedule(lr=2.0, epoch=0)
    rates = {
        w: group["lr"].item() for group in step.optimiser.param_groups for w in group["params"]
    }
    first, last = (layer.merge for layer in backbone.layers)
    parts = (network.head, backbone.norm, last, first, backbone.embed)
    assert [rates[part.weight] for part in parts] == approx([2, 0.2, 0.2, 0.1, 0.05])


@pytest.mark.parametrize(
    ("given", "unfreeze", "layer_decay"),
    [({}, "all", 0.7), ({"unfreeze": 2}, 2, 0.7), ({"backbone": "resnet14"}, "all", 1)],
)
def test_its_own_recipe_is_for_a_pretrained_backbone_and_gives_way_to_settings(
    tmp_path, given, unfreeze, layer_decay
):
    model = Learner.create(tmp_path, method="slca", settings={"recipe": given})
    recipe = model.info().settings["recipe"]
    assert (recipe["unfreeze"], recipe["layer_decay"]) == (unfreeze, layer_decay)
