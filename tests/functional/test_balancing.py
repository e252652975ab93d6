from math import log

import torch
from pytest import approx

from evenhand.functional import fit_balance

LAST_TWO, WIDE = torch.tensor([[0.0], [0.0], [1.0], [1.0]]), torch.tensor([1e3])


def test_blind_scores_lose_their_head_start_however_uneven_the_classes():
    scores = torch.tensor([0.0, log(9)]).expand(5, 2)
    scale, offsets = fit_balance(scores, torch.tensor([0, 0, 0, 0, 1]), LAST_TWO[1:3], WIDE)
    assert scale.item() == approx(1, abs=1e-3)  # nothing to tell, so its prior decides
    assert offsets.tolist() == approx([0, -log(9)], abs=1e-2)


def test_a_known_temperature_and_offset_are_recovered():
    true = 2 * torch.randn(20_000, 4)
    targets = true.softmax(dim=1).multinomial(1)[:, 0]
    scale, offsets = fit_balance(2 * (true + 3 * LAST_TWO.T), targets, LAST_TWO, WIDE)
    assert scale.item() == approx(0.5, abs=0.02)
    assert offsets.tolist() == approx([0, 0, -3, -3], abs=0.15)


def test_a_group_with_no_examples_is_not_pushed_away():
    _, offsets = fit_balance(torch.randn(8, 4), torch.arange(8) % 2, LAST_TWO, WIDE)
    assert offsets.tolist() == [0, 0, 0, 0]


def test_examples_that_are_all_right_change_little():
    scale, offsets = fit_balance(9 * torch.eye(4), torch.arange(4), LAST_TWO, torch.tensor([5.0]))
    assert 1 < scale < 1.05
    assert offsets.abs().max() < 1e-3
