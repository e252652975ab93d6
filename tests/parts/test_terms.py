from math import log

import pytest
import torch
from pytest import approx
from small import batch, network

from evenhand.extend import AddLogPrior, LinearHead, Prototypes
from evenhand.methods.bic.correction import CorrectedHead, ShiftPenalty
from evenhand.methods.eeil import GradientNoise
from evenhand.methods.foster import DivideByClassWeights
from evenhand.methods.pass_.rotations import (
    FeatureDistance,
    PrototypeReplay,
    Radius,
    RotationCrossEntropy,
)
from evenhand.parts.expansion import AuxiliaryCrossEntropy
from evenhand.parts.losses import NewClassCrossEntropy
from evenhand.plugins.dde.drift import Drift, FollowDrift
from evenhand.plugins.fc import SubtractMargins
from evenhand.plugins.margin import SubtractFromTrueClass
from evenhand.plugins.mfc import ScaleOldLogits
from evenhand.plugins.noise import NoisyWeightsGradient


def with_auxiliary(bias):
    model = network(LinearHead(2, 1), weight=[[1.0, 0]])
    model.auxiliary = network(LinearHead(2, len(bias)), bias=bias).head
    return model


@pytest.mark.parametrize(
    ("adjustment", "expected"),
    [
        (AddLogPrior(2.0), [4 + 2 * log(0.1), 6 + 2 * log(0.9)]),
        (SubtractMargins(0.2), [4 - log(2.8), 6]),
        (ScaleOldLogits(1.0), [4 / 9, 6]),
        (SubtractFromTrueClass(3.0), [4, 3]),
    ],
)
def test_adjustments_by_hand(adjustment, expected):
    given = batch([[4, 6]], [1], counts=[10, 90], n_old=1)
    assert adjustment(given.student.logits, given).tolist() == [approx(expected)]


def test_fosters_alignment_shrinks_the_scarce_logits():
    given = batch([[6, 4]], [1], counts=[1, 2])  # ω = (1.2, 0.8)
    found = DivideByClassWeights(0.5)(given.student.logits, given)
    assert found.tolist() == [approx([5, 5])]


@pytest.mark.parametrize("part", [SubtractMargins(0.2), ScaleOldLogits(1)])
def test_ito_leaves_the_logits_alone_when_the_new_class_is_the_scarce_one(part):
    given = batch([[1, 2, 3]], [2], counts=[20, 20, 5], n_old=2)
    assert part(given.student.logits, given).tolist() == [[1, 2, 3]]


def test_old_logits_stay_out_of_the_new_classes_softmax():
    given = batch([[99, 0, log(3)]], [1], n_old=1)
    assert NewClassCrossEntropy()(given.student.logits, given) == approx(log(4))


def test_feature_distance_is_one_norm_over_the_batch():
    given = batch([[0], [0]], [0, 0], features=[[3], [4]], taught={"features": [[0.0], [0.0]]})
    assert FeatureDistance()(given) == 5


def test_old_classes_share_the_first_auxiliary_output():
    model, features = with_auxiliary([0.0, log(3)]), torch.zeros(3, 4)
    given = batch(torch.zeros(3, 3), [0, 1, 2], features=features, n_old=2, model=model)
    assert AuxiliaryCrossEntropy(True)(given).item() == approx((2 * log(4) + log(4 / 3)) / 3)


def test_each_turn_is_a_class_of_its_own():
    model = with_auxiliary([log(2) / 2, log(3) / 2, log(4) / 2])
    given = batch(torch.zeros(4, 1), [0] * 4, features=torch.zeros(4, 2), model=model)
    found = RotationCrossEntropy(temperature=0.5)(given.student.logits, given)
    assert found.item() == approx(-log(0.1 * 0.2 * 0.3 * 0.4) / 4)


def test_prototypes_are_replayed_as_upright_images():
    statistics = {"prototypes": Prototypes(2), "radius": Radius()}
    statistics["prototypes"].prototypes = torch.tensor([[log(7), 0]])
    given = batch([[0]], [0], n_old=1, model=with_auxiliary([0.0] * 3), statistics=statistics)
    assert PrototypeReplay(count=3, temperature=1)(given).item() == approx(-log(0.7))


def test_the_shift_penalty_is_beta_squared():
    model = network(CorrectedHead(2), pair=[5.0, 3.0])
    assert ShiftPenalty()(batch([[0]], [0], model=model)) == 9


def test_the_drift_follows_the_mean_feature():
    model = network(LinearHead(2, 1))
    model.drift = Drift(2)
    given = batch([[0], [0]], [0, 0], features=[[1, 0], [3, 2]], model=model)
    assert FollowDrift()(given) + FollowDrift()(given) == 0
    assert model.drift.directions[1].tolist() == approx([3.8, 1.9])


def test_gradient_noise_fades_with_the_epoch():
    model = network(LinearHead(100, 100), width=100)
    loss = GradientNoise(0.3)(batch([[0], [0]], [0, 0], model=model, epoch=3))
    loss.backward()
    assert loss == 0
    assert model.head.weight.grad.std().item() == approx(0.3 / 4**0.55 / 2, rel=0.03)


def test_noisy_gradients_are_averaged_and_the_weights_put_back():
    model = torch.nn.ParameterList([torch.ones(10_000)])

    def backward():
        (loss := model[0].square().sum() / 2).backward()
        return loss.detach()

    NoisyWeightsGradient(sigma=0.2, draws=4)(backward, model)
    assert model[0].eq(1).all()
    assert (model[0].grad.mean(), model[0].grad.std()) == approx((1, 0.1), rel=0.03)
