from math import log

import torch
from pytest import approx
from small import Features, batch, examples, run_task, task

from evenhand.extend import MODEL, LinearHead, Network, State, Train
from evenhand.strategy import Strategy

NAN = torch.nan
SECOND = task((0, 0, 50), (5, 5, 0), (2,), batch_size=4)


def main_stage(facts, **method):
    settings = {f"method.{key}": value for key, value in method.items()}
    plan = Strategy.create({"spec": "derpp", **settings}).plan(facts)
    return next(stage for stage in plan if isinstance(stage, Train))


def test_the_loss_is_that_of_algorithm_2():
    # A new image with p = 1/2, and exemplars with 1/3 and 1/4. The older has one stored logit.
    logits = [[0, 0, log(2)], [1, 1, 1], [0, 0, log(2)]]
    stored = torch.tensor([[NAN, NAN], [3, NAN], [1, -2]])
    given = batch(logits, [2, 0, 1], n_old=2, columns={"logits": stored})
    wanted = log(2) + 0.5 * (log(3) + log(4)) / 2 + 0.2 * (4 + 1 + 4) / 3
    assert main_stage(SECOND, alpha=0.2, beta=0.5).objective(given).item() == approx(wanted)


def test_each_batch_has_as_many_exemplars_as_new_images():
    stage, fresh = main_stage(SECOND), torch.arange(60) < 50
    assert fresh[stage.sampler(fresh, stage.schedule)].tolist() == [[True] * 4 + [False] * 4] * 13


def test_an_exemplar_keeps_the_logits_of_the_task_that_chose_it():
    recipe = {"recipe.epochs": 1, "recipe.min_steps": 5, "recipe.memory_per_class": 2}
    strategy = Strategy.create({"spec": "derpp", **recipe})
    state, then = State({MODEL: Network(Features(4), LinearHead(4))}), []
    for labels in ([0, 1], [2], [3]):
        run_task(strategy, state, examples(torch.randn(3 * len(labels), 4), 3 * labels))
        then.append(state.model.head(state.memory.features).detach())
    wanted = torch.full((8, 3), NAN)
    wanted[:4, :2], wanted[4:6] = then[0], then[1][4:]
    torch.testing.assert_close(state.memory.column("logits"), wanted, equal_nan=True)


def test_a_task_of_every_known_class_has_no_separate_replay():
    strategy = Strategy.create({"spec": "derpp", "recipe.epochs": 1, "recipe.min_steps": 30})
    state = State({MODEL: Network(Features(2), LinearHead(2, feature_norm=16))})
    for _ in range(2):
        run_task(strategy, state, examples(torch.eye(2).repeat(3, 1), [0, 1] * 3))
    assert state.model.head(torch.eye(2)).argmax(dim=1).tolist() == [0, 1]
