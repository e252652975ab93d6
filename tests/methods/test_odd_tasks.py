"""Tasks as they really come, over the features of a frozen backbone."""

import pytest
import torch
from small import Features, examples, run_task
from tiny_methods import SMALLER

from evenhand.extend import MODEL, Network, State
from evenhand.methods import METHODS
from evenhand.strategy import Strategy

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")

WIDTH = 64
CENTRES = 0.5 + torch.randn(30, WIDTH, generator=torch.Generator().manual_seed(1))
ODD = [
    dict.fromkeys(range(25), 40),
    {25: 40},  # one class
    {26: 4, 27: 400},  # a handful, beside a hundred times as many
    {28: 10},  # ten images against a thousand exemplars
    {0: 30, 29: 30},  # more of a known class
]
FORGETFUL = {"finetune", "lwf", "lwf-mc", "pass"}  # they train with no image of the old classes
ON_FEATURES = [name for name in METHODS if name != "l2p"]  # prompts need pixels
OWN = {
    "ranpac": {"method.bottleneck": 0},
    "der": {"method.balance_steps": 40},
    "pass": {"method.lr": 0.005},
}


def draw(counts):
    labels = torch.tensor([label for label, count in counts.items() for _ in range(count)])
    return examples(CENTRES[labels] + 0.7 * torch.randn(len(labels), WIDTH), labels)


def frozen(spec, **recipe):
    given = {f"recipe.{key}": value for key, value in recipe.items()} | SMALLER.get(spec, {})
    given |= OWN.get(spec, {})
    strategy = Strategy.create(shared=[{"spec": spec, "recipe.unfreeze": 0, **given}])
    head = strategy.method.head(WIDTH, strategy.recipe)
    return strategy, State({MODEL: Network(Features(WIDTH), head)})


@pytest.mark.slow
@pytest.mark.parametrize("spec", [*ON_FEATURES, "er+ito", "er+mfc", "er+dde", "er+balance"])
def test_every_class_is_learned(spec):
    strategy, state = frozen(spec, epochs=1, min_steps=40, lr=0.04)
    for counts in ODD:
        run_task(strategy, state, draw(counts))
        test = draw(dict.fromkeys(range(len(state.classes)), 20))
        right = (
            state.model.scores(test.features, strategy.method.predicts_by).argmax(1) == test.labels
        )
        by_class = right.view(-1, 20).float().mean(dim=1)
        assert by_class[list(counts)].mean() > 0.5, counts
        assert by_class.mean() > (0.5 if spec in FORGETFUL else 0.9), counts
