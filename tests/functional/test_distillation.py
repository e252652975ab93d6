from math import log, sqrt

import torch
from pytest import approx

from evenhand import functional


def odds(*values):
    return torch.tensor([values], dtype=torch.float32).log()


def test_distillation_softens_both_sides_and_has_no_factor():
    # At τ = 2 ours are (¼, ¾) and the teacher's (⅔, ⅓). The third class is new.
    found = functional.distillation(odds(1, 9, 1000), odds(4, 1), temperature=2)
    assert found == approx(-2 / 3 * log(1 / 4) - 1 / 3 * log(3 / 4))


def test_no_gradient_reaches_the_teacher():
    assert not functional.distillation(odds(1, 2), odds(2, 1).requires_grad_()).requires_grad


def test_each_task_has_its_own_softmax():
    found = functional.task_distillation(odds(1, 3, 5, 5, 9), odds(1, 1, 7, 1), (2, 2, 4), 1)
    assert found == approx(-(log(1 / 4) + log(3 / 4)) / 2 + log(2))


def test_balanced_distillation_reweights_the_teacher():
    # At τ = 2 the teacher's (⅔, ⅓) under the weights (1, 4) become (⅓, ⅔).
    found = functional.balanced_distillation(odds(1, 9), odds(4, 1), torch.tensor([1.0, 4.0]), 2)
    assert found == approx(-1 / 3 * log(1 / 4) - 2 / 3 * log(3 / 4))


def test_feature_distillation_is_one_minus_the_cosine():
    ours, theirs = torch.tensor([[3.0, 4.0], [0.0, 2.0]]), torch.tensor([[1.0, 0.0], [0.0, 5.0]])
    assert functional.feature_distillation(ours, theirs) == approx(0.2)


def test_pooled_distillation_by_hand():
    # The squares sum to (1, 0 | 1, 0) and to (0, 4 | 4, 0): unit vectors 1 apart.
    ours, theirs = torch.tensor([[1.0, 0], [0, 0]]), torch.tensor([[0, 2.0], [0, 0]])
    opposite = torch.tensor([[0, 0], [0, 3.0]])
    maps = [each[None, None] for each in (ours, theirs, opposite)]
    found = functional.pooled_distillation([maps[0], maps[0]], maps[1:])
    assert found == approx((1 + sqrt(2)) / 2)


def test_equal_maps_have_a_gradient_of_zero():
    maps = torch.rand(2, 3, 4, 4, requires_grad=True)
    functional.pooled_distillation([maps], [maps]).backward()
    assert not maps.grad.any()
