import pytest
import torch
from pytest import approx
from torch import nn

from evenhand.functional import perturbed_weights


def test_the_second_gradient_is_taken_rho_uphill():
    model = nn.ParameterList([torch.tensor([3.0]), torch.tensor([4.0])])

    def backward():
        (model[0].square() + model[1].square()).div(2).sum().backward()

    backward()
    with perturbed_weights(model, rho=0.5):
        backward()
    assert [weight.grad.item() for weight in model] == approx([3.3, 4.4])
    assert [weight.item() for weight in model] == [3, 4]


def test_batch_norm_counts_the_batch_once():
    model, inputs = nn.BatchNorm1d(1), torch.tensor([[1.0], [3.0]])
    model(inputs).square().sum().backward()
    with perturbed_weights(model):
        model(inputs).square().sum().backward()
    assert (model.running_mean.item(), model.num_batches_tracked.item()) == (approx(0.2), 1)


def test_it_needs_a_gradient():
    with pytest.raises(RuntimeError, match="backward"), perturbed_weights(nn.Linear(1, 1)):
        pass
