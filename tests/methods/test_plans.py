from math import sqrt

import pytest
from pytest import approx
from small import task

from evenhand.extend import AddLogPrior, CrossEntropy, Distillation, Train
from evenhand.plugins.fc import SubtractMargins
from evenhand.plugins.wc import WorstCaseGradient
from evenhand.strategy import Strategy

FIRST = task((500,) * 4)
THIRD = task((0,) * 6 + (500,) * 2, (10,) * 6 + (0,) * 2, (4, 6), weight_decay=6e-4, epochs=160)


def stages(spec, facts=THIRD, **method):
    settings = {f"method.{key}": value for key, value in method.items()}
    plan = Strategy.create({"spec": spec, "recipe.backbone": "resnet14", **settings}).plan(facts)
    return [stage for stage in plan if isinstance(stage, Train)]


def test_neca_is_its_algorithm_1():
    (main,) = stages("neca", mu=1.5)
    assert (main.loss, main.adjustments) == (CrossEntropy(weight=0.25), (AddLogPrior(1.5),))
    assert main.terms == (Distillation(4.0, weight=0.75),)
    assert stages("neca", FIRST)[0].adjustments == ()


@pytest.mark.parametrize(("decay", "gamma"), [("reciprocal", 2), ("linear", 3), ("constant", 6)])
def test_necas_weight_decay(decay, gamma):
    assert stages("neca", decay=decay, horizon=4)[0].schedule.weight_decay == approx(gamma * 1e-4)


def test_distillation_weights_grow_with_the_old_classes():
    assert stages("ucir")[0].terms[0].weight == approx(5 * sqrt(6 / 2))
    assert [term.weight for term in stages("podnet")[0].terms] == [5 * 2, 2]
    assert [stages(spec)[0].terms[0].weight for spec in ("wa", "bic", "ssil")] == [0.75, 0.75, 4]


def test_ito_changes_the_main_stage_and_nothing_else():
    (main, balance), (plain, plain_balance) = stages("podnet+ito"), stages("podnet")
    assert main == plain.but(adjustments=(SubtractMargins(0.2),), gradient=WorstCaseGradient(0.05))
    assert balance == plain_balance
    assert (balance.schedule.epochs, balance.schedule.lr) == (20, approx(0.005))


def test_the_first_task_gets_the_weight_half_only():
    (main,) = stages("ucir+ito", FIRST)
    assert (main.adjustments, main.gradient) == ((), WorstCaseGradient(0.05))


def test_cwd_acts_on_the_first_task_only():
    assert stages("ucir+cwd") == stages("ucir")
    assert [term.weight for term in stages("ucir+cwd", FIRST)[0].terms] == [0.5]


def test_eeil_distils_the_new_task_too_when_it_balances():
    assert [stage.terms[0].boundaries for stage in stages("eeil")] == [(4, 6), (4, 6, 8)]


def test_foster_compresses_without_weight_decay():
    _, compress = stages("foster")
    assert (compress.teacher, compress.schedule.weight_decay) == ("boosted", 0)
