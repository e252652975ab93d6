from math import log, sqrt

import torch
from pytest import approx
from small import edit, examples, network, task

from evenhand.extend import (
    MODEL,
    AlignWeights,
    CosineHead,
    Grow,
    LinearHead,
    Network,
    Remember,
    State,
    Style,
    UpdatePrototypes,
    create_backbone,
)
from evenhand.methods.pass_.rotations import MeasureRadius
from evenhand.methods.ridge.regression import FitRidge
from evenhand.methods.ucir import Imprint
from evenhand.parts.expansion import AddBackbone
from evenhand.parts.memoryless import PlaceLoneClass
from evenhand.parts.prior import PredictWithPrior
from evenhand.plugins.dde.drift import StartDrift

SECOND = task((0, 2), (1, 0), (1,))


def test_alignment_gives_the_new_rows_the_old_rows_length():
    model = network(LinearHead(2, 2), weight=[[3.0, 4], [0, 10]], bias=[1.0, 2])
    edit(AlignWeights(), model, SECOND)
    assert (model.head.weight.tolist(), model.head.bias.tolist()) == ([[3, 4], [0, 5]], [1, 2])


def test_imprinting_averages_unit_features():
    model = network(CosineHead(2, old=1, new=1), old=[[[0.0, 2]]])
    edit(Imprint(), model, SECOND, examples([[9, 0], [0, 1]], [1, 1]))
    assert model.head.new.flatten().tolist() == approx([sqrt(2), sqrt(2)])


def test_the_prior_is_taken_from_predictions_and_not_from_the_logits():
    model, features = network(LinearHead(2, 2)), torch.ones(1, 2)
    edit(PredictWithPrior(-1.0), model, SECOND)
    assert model.scores(features, "cnn").tolist() == [approx([log(3), log(3 / 2)])]
    assert not model.classify(features).logits.any()
    edit(Grow(), model, SECOND)
    assert model.scores(features, "cnn")[:, :2].tolist() == [[0, 0]]


def test_the_memory_keeps_the_first_old_exemplars_and_herds_the_new():
    model = network(LinearHead(2, 2))
    state = State({MODEL: model})
    state.memory = examples([[0, 2], [5, 5]], [0, 0])
    edit(Remember("herding", 1), model, SECOND, examples([[1, 0], [3, 4], [0, 1]], [1] * 3), state)
    assert state.memory.features.tolist() == [[0, 2], [3, 4]]
    assert model.nme.means.flatten().tolist() == approx([0, 1, 0.6, 0.8])


def test_a_second_backbone_starts_as_a_copy_and_the_old_columns_stay():
    model = Network(create_backbone("resnet14", Style()), LinearHead(64)).eval()
    model.grow(3)
    narrow = model.head.weight.clone()
    edit(AddBackbone(), model, SECOND)
    old, new = model.eval()(torch.randn(2, 3, 8, 8)).features.split(64, dim=1)
    assert old.equal(new)
    assert model.head.weight[:, :64].equal(narrow)


def test_a_lone_class_wins_nine_in_ten_of_its_images():
    model = network(LinearHead(2, 2), weight=[[2.0, 0], [0, 0]])
    features = [[x, 4] for x in range(-5, 6)]
    edit(PlaceLoneClass(), model, SECOND, examples(features, [1] * 11))
    # The row is (0, 2), which leads by 8 − 2x. At the second largest x, that is 0.
    assert model.head.weight[1].tolist() == [0, 2]
    assert model.head.bias[1].item() == approx(0, abs=0.01)


def test_prototypes_are_the_means_of_every_image_so_far():
    model = network(CosineHead(2, new=1))
    state = edit(UpdatePrototypes(), model, task((2,)), examples([[1, 0], [3, 0]], [0, 0]))
    edit(UpdatePrototypes(), model, task((1,), None, (1,)), examples([[2, 6]], [0]), state)
    assert state.statistics.modules["prototypes"].prototypes.tolist() == [[2, 2]]


def test_the_radius_is_the_root_of_the_mean_variance():
    data = examples([[0, 0], [2, 0], [0, 0], [0, 4]], [0, 0, 1, 1])  # variances 2, 0 and 0, 8
    state = edit(MeasureRadius(), network(LinearHead(2)), task((2, 2)), data)
    assert state.statistics.modules["radius"].radius.item() == approx(sqrt(2.5))


def test_ridge_task_by_task_equals_one_fit_to_all():
    features, labels = torch.randn(12, 2).half().float(), torch.arange(12) // 4
    model, fit = network(LinearHead(2, 2)), FitRidge(lam=0.5, balanced=False)
    state = edit(fit, model, task((4, 4)), examples(features[:8], labels[:8]))
    model.grow(1)
    edit(fit, model, task((0, 0, 4), None, (2,)), examples(features[8:], labels[8:]), state)
    cross = features.T @ torch.eye(3)[labels]
    whole = torch.linalg.solve(features.T @ features + 0.5 * torch.eye(2), cross)
    torch.testing.assert_close(model.head.weight.data, whole.T)


def test_balanced_ridge_gives_each_class_a_weight_of_one():
    model = network(LinearHead(2, 2))
    data = examples([[1, 0], [1, 0], [1, 0], [0, 2]], [0, 0, 0, 1])
    edit(FitRidge(lam=1.0, balanced=True), model, task((3, 1)), data)
    assert model.head.weight.flatten().tolist() == approx([1 / 2, 0, 0, 2 / 5])


def test_the_drift_is_taken_out_of_predictions():
    model = network(CosineHead(2, new=2), new=[[[1.0, 0]], [[0, 1.0]]], scale=10.0)
    edit(StartDrift(alpha=0.5, beta=1.0), model, SECOND)
    model.drift.directions[1] = torch.tensor([0.0, 7])
    # z = (6, 8), and the bias is σ·cos(f, h)·cos(w, h) = (0, 8).
    assert model.scores(torch.tensor([[3.0, 4]]), "cnn").tolist() == [approx([6, 4])]
    edit(StartDrift(alpha=0.5, beta=1.0), model, SECOND)
    assert model.drift.directions.tolist() == [[0, 7], [0, 0]]
