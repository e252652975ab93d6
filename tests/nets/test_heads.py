from math import exp

import pytest
import torch
from pytest import approx
from small import Features, network

from evenhand.extend import CosineHead, LinearHead, Network


def corrected_head(width):
    """BiC's, as a saved model names it."""
    structure = {"head": {"kind": "corrected"}, "modules": {}, "classes": 0}
    return Network.around(Features(width), structure).head


@pytest.mark.parametrize(
    "head",
    [
        LinearHead(4),
        LinearHead(4, feature_norm=16),
        corrected_head(4),
        CosineHead(4),
        CosineHead(4, 10),
    ],
)
def test_growing_leaves_the_old_logits_as_they_were(head):
    features = torch.randn(5, 4)
    for count in (3, 1, 0, 2):
        for tensor in head.state_dict().values():
            tensor.uniform_()
        before = head(features)
        head.grow(count)
        after = head(features)
        assert after.shape[1] == before.shape[1] + count
        torch.testing.assert_close(after[:, : before.shape[1]], before)


def test_proxies_are_averaged_under_their_own_softmax():
    head = network(CosineHead(2, proxies=2, new=1), new=[[[5.0, 0], [0, 2]]], scale=3.0).head
    assert head(torch.tensor([[7.0, 0]])).item() == approx(3 * exp(1) / (exp(1) + 1))


def test_a_pair_corrects_only_its_own_classes():
    head = corrected_head(2)
    head.grow(2)
    network(head, weight=[[1.0, 0], [0, 1]], pair=[0.5, -1.0], latest=[0.0, 1])
    assert head(torch.tensor([[4.0, 6]])).tolist() == [[4, 2]]
