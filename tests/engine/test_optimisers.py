import pytest
import torch
from torch import nn

from evenhand.engine.optimisers import optimiser_for, orthogonalised
from evenhand.extend import Schedule

MUON = Schedule(optimiser="muon", lr=0.02, weight_decay=0.5)


def moves(weights, optimiser, gradients):
    start = [weight.detach().clone() for weight in weights]
    for step in gradients:
        for weight, gradient in zip(weights, step, strict=True):
            weight.grad = gradient.reshape(weight.shape).clone()
        optimiser.step()
    return [(now.detach() - then).flatten() for now, then in zip(weights, start, strict=True)]


def our_moves(named, gradients):
    weights = {name: nn.Parameter(value.clone()) for name, value in named.items()}
    optimiser = optimiser_for(weights, MUON, torch.device("cpu"))
    for group in optimiser.param_groups:
        group["lr"].fill_(MUON.lr)
    return moves(list(weights.values()), optimiser, gradients)


@pytest.mark.parametrize("shape", [(6, 20), (20, 6)])
def test_orthogonalising_keeps_the_directions_and_evens_their_lengths(shape):
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    found = orthogonalised(left * torch.logspace(0, -2, 6) @ right)
    lengths = left.T @ found @ right.T
    torch.testing.assert_close(lengths, lengths.diag().diag(), atol=1e-3, rtol=0)
    assert 0.65 < lengths.diag().min() <= lengths.diag().max() < 1.25


@pytest.mark.parametrize("shape", [(8, 36), (36, 8), (8, 4, 3, 3)])
def test_muon_moves_a_backbones_matrix_as_pytorchs_does(shape):
    start, gradients = torch.randn(shape), torch.randn(3, 1, *shape)
    theirs = [nn.Parameter(start.flatten(1).clone())]
    muon = torch.optim.Muon(theirs, 0.02, 0.5, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    (ours,), (wanted,) = our_moves({"backbone.w": start}, gradients), moves(theirs, muon, gradients)
    assert (ours - wanted).norm() < 0.02 * wanted.norm()  # theirs iterates in bf16


def test_muon_leaves_the_head_and_the_norms_to_adamw():
    named = {"head.weight": torch.randn(2, 2), "backbone.norm.weight": torch.randn(4)}
    head, norm = theirs = [nn.Parameter(value.clone()) for value in named.values()]
    groups = [{"params": [head], "weight_decay": 0.5}, {"params": [norm], "weight_decay": 0}]
    gradients = torch.randn(3, 2, 4)
    wanted = moves(theirs, torch.optim.AdamW(groups, 0.02), gradients)
    torch.testing.assert_close(our_moves(named, gradients), wanted)
