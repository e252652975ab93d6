from math import log

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from evenhand import functional


def test_calibrated_cross_entropy_by_hand():
    # e^z = (2, 1) and p = (1/4, 3/4). With μ = 2 the odds are 2/16 to 9/16.
    logits, targets = torch.tensor([[log(2), 0.0]]), torch.tensor([0])
    assert functional.calibrated_cross_entropy(logits, targets, [1, 3]) == approx(log(5 / 2))
    assert functional.calibrated_cross_entropy(logits, targets, [1, 3], 2) == approx(log(11 / 2))


@given(st.integers(1, 500), st.floats(0, 2))
def test_equal_classes_leave_plain_cross_entropy(count, mu):
    logits, targets = torch.randn(4, 3), torch.tensor([0, 1, 2, 0])
    found = functional.calibrated_cross_entropy(logits, targets, [count] * 3, mu)
    torch.testing.assert_close(found, F.cross_entropy(logits, targets))


def test_a_class_without_examples_drops_out():
    logits = torch.tensor([[9.0, 0.0, 0.0]], requires_grad=True)
    loss = functional.calibrated_cross_entropy(logits, torch.tensor([1]), [0, 5, 5])
    loss.backward()
    assert loss.item() == approx(log(2))
    assert logits.grad.tolist() == [approx([0, -0.5, 0.5])]


def test_counts_must_match_the_logits():
    with pytest.raises(ValueError, match="3 logits but 2 counts"):
        functional.calibrated_cross_entropy(torch.zeros(1, 3), torch.tensor([0]), [1, 1])


def test_margins_of_the_papers_protocol_are_log_100():
    margins = functional.additive_margins([10] * 50 + [500] * 5, n_old=50)
    assert margins.tolist() == approx([log(100)] * 50 + [0] * 5)


def test_a_scarcer_old_class_gets_a_wider_margin():
    margins = functional.additive_margins([5, 15, 100], n_old=2, lam=0.1)
    assert margins.tolist() == approx([log(30 / 5), log(30 / 15), 0])


def test_scales_by_hand():
    scales = functional.multiplicative_scales([4, 25, 50, 150], n_old=2, exponent=0.5)
    assert scales.tolist() == approx([0.2, 0.5, 1, 1])
