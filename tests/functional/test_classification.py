from math import log

import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from evenhand import functional


def odds(*rows):
    return torch.tensor(rows, dtype=torch.float32).log()


def test_margin_ranking_counts_old_examples_against_the_hardest_new_classes():
    cosines = torch.tensor([[0.6, 0.0, 0.5, 0.2], [0.0, 0.9, 0.9, 0.9]])
    # Only the first is old: (0.5 − 0.6 + 0.5) and (0.5 − 0.6 + 0.2).
    assert functional.margin_ranking(cosines, torch.tensor([0, 1]), n_old=1) == approx(0.25)
    assert functional.margin_ranking(cosines, torch.tensor([2, 1]), n_old=1) == 0


def test_nca_is_cross_entropy_only_when_right():
    assert functional.nca_loss(odds([4, 1]), torch.tensor([0])) == approx(log(5 / 4))
    # u = (log ¼, 0), so the loss is log 4 + log(1 + 1).
    assert functional.nca_loss(odds([1, 4]), torch.tensor([0])) == approx(log(8))


def test_sigmoids_take_the_teachers_for_old_classes():
    # Ours are ¾ and ⅘. The targets are the teacher's ½, and the label's 1.
    found = functional.sigmoid_distillation(odds([3, 4]), torch.tensor([1]), odds([1]))
    assert found == approx(-(log(3 / 4) + log(1 / 4)) / 2 - log(4 / 5))


def test_separated_softmax_keeps_each_example_in_its_group():
    logits = odds([1, 3, 50, 50], [50, 50, 1, 4])
    found = functional.separated_softmax(logits, torch.tensor([0, 3]), n_old=2)
    assert found == approx((log(4) + log(5 / 4)) / 2)


def test_joint_prediction_is_half_ours_and_half_the_neighbours():
    neighbours = odds([1, 1], [9, 1])[None].requires_grad_()
    joint = functional.joint_prediction(odds([1, 3]), neighbours)
    assert joint.exp().tolist() == [approx([(0.25 + 0.7) / 2, (0.75 + 0.3) / 2])]
    assert not joint.requires_grad


def test_decorrelation_by_hand():
    # Two examples standardise to ±1/√2, so ZᵀZ is −1 off its diagonal. The lone class is left out.
    features = torch.tensor([[1.0, 0.0], [0.0, 1.0], [3.0, 4.0]])
    assert functional.class_decorrelation(features, torch.tensor([0, 0, 1])) == approx(0.5)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=12))
def test_decorrelation_equals_a_loop_over_classes(labels):
    features, labels = torch.randn(len(labels), 5, dtype=torch.float64), torch.tensor(labels)
    total, count = 0.0, 0
    for rows in (F.normalize(features[labels == label]) for label in labels.unique()):
        if len(rows) > 1:
            z = (rows - rows.mean(0)) / (rows.var(0) + 1e-8).sqrt()
            total += (z.T @ z)[~torch.eye(5, dtype=torch.bool)].square().mean().item()
            count += len(rows)
    assert functional.class_decorrelation(features, labels).item() == approx(total / max(count, 1))
