import pytest
import torch
import torch.nn.functional as F
from small import Features, examples, learner, run_task, state_of
from tiny_methods import tiny
from torch.testing import assert_close

from evenhand.extend import MODEL, LinearHead, Network, State
from evenhand.methods.fecam.mahalanobis import SCALE, MahalanobisHead
from evenhand.strategy import Strategy
from evenhand.testing import swatches


def taught(tasks, **method):
    strategy = Strategy.create({"spec": "fecam", **{f"method.{k}": v for k, v in method.items()}})
    width = tasks[0].features.shape[1]
    state = State({MODEL: Network(Features(width), LinearHead(width))})
    for data in tasks:
        run_task(strategy, state, data)
    return state.model.head


def test_a_distance_worked_by_hand():
    # Σ = [[2, 2], [2, 2]], shrunk to [[4, 2], [2, 4]], so R⁻¹ = [[4, −2], [−2, 4]]/3.
    (head := MahalanobisHead(2, gamma=1)).grow(2)
    head.update(torch.tensor([[1.0, 1], [-1, -1], [0, 1]]), torch.tensor([0, 0, 1]), rank=2)
    distances = head.logits(torch.tensor([[1.0, 1], [1, -1]])) / -SCALE
    assert_close(distances, torch.tensor([[4 / 3, 1], [4, 5]]))  # one image gives R = I


@pytest.mark.parametrize(("gamma", "power"), [(1, 1), (0.1, 0.5)])
def test_it_agrees_with_a_full_matrix_for_each_class(gamma, power):
    features, labels, asked = torch.rand(36, 20), torch.arange(36) // 12, torch.rand(4, 20)
    data = examples(features, labels)
    found = taught([data[:18], data[18:]], gamma=gamma, power=power)(asked) / -SCALE
    for label in range(3):
        units = F.normalize(features[labels == label] ** power).double()
        shrunk = units.T.cov() + gamma * units.var(dim=0).mean() * torch.eye(20)
        correlation = shrunk / shrunk.diag().outer(shrunk.diag()).sqrt()
        apart = F.normalize(asked**power) - units.mean(dim=0)
        wanted = (apart @ correlation.inverse() * apart).sum(dim=1)
        assert_close(found[:, label], wanted.float(), rtol=1e-3, atol=1e-4)


def test_it_estimates_its_accuracy_with_no_image_held_back(tmp_path, own_registry):
    model = learner(tmp_path, "fecam", [{0: 10, 1: 10}], recipe__unfreeze=0, **tiny())
    update = model.learn(swatches({2: 10}, 1))
    assert (update.images, update.old_after, update.new_accuracy) == (10, 100, 100)
    assert state_of(model).model.head.counts.flatten().tolist() == [10] * 3
    assert model.evaluate(swatches({0: 3, 2: 3}, 2), diagnose=True).accuracy == 100
