import pytest
import torch
from small import task

from evenhand.extend import Train
from evenhand.methods import METHODS


def stages(method, facts, **settings):
    return [stage for stage in METHODS[method](**settings).plan(facts) if isinstance(stage, Train)]


@pytest.mark.parametrize(("unfreeze", "upright"), [("all", 1 / 4), (0, 1)])
def test_balanced_prototypes_weigh_an_old_class_like_a_new_one(unfreeze, upright):
    facts = task((0,) * 6 + (50, 50), boundaries=(6,), unfreeze=unfreeze)
    (main,) = stages("pass", facts, prototypes="balanced")
    assert main.terms[0].weight / 6 == upright / 2


@pytest.mark.parametrize(("epochs", "steps"), [(15, 100), (1600, 200)])
def test_podnets_fine_tune_takes_at_least_its_steps(epochs, steps):
    facts = task((0, 0, 50, 50), (10, 10, 0, 0), (2,), epochs=epochs)
    _, balance = stages("podnet", facts, balance_steps=100)
    order = balance.sampler(torch.ones(40, dtype=torch.bool), balance.schedule)
    assert len(order) * balance.schedule.epochs == steps
