import torch
from hypothesis import given
from hypothesis import strategies as st
from small import examples

from evenhand.extend import Balanced, Examples, Pool, Sampler, Schedule
from evenhand.methods.bic.correction import Validation
from evenhand.methods.ssil import SeparateReplay
from evenhand.plugins.dde.neighbours import nearest


def of_sizes(*sizes, start=0):
    labels = [start + label for label, size in enumerate(sizes) for _ in range(size)]
    return examples(torch.randn(len(labels), 2), labels)


@given(st.integers(2, 200), st.integers(2, 64))
def test_an_epoch_shows_every_example_once_or_twice(count, size):
    order = Sampler()(torch.ones(count, dtype=torch.bool), Schedule(batch_size=size))
    assert order.shape == (-(-count // min(size, count)), min(size, count))
    assert set(order.flatten().bincount(minlength=count).tolist()) <= {1, 2}


def test_a_tiny_task_still_gets_its_steps():
    assert len(Sampler()(torch.ones(3, dtype=torch.bool), Schedule(epochs=4, min_steps=100))) == 25


def test_only_a_class_far_smaller_than_the_exemplars_is_repeated():
    pool = Pool()(of_sizes(3, 11, 99, start=2), of_sizes(20, 20))
    assert pool.counts(5).tolist() == [20, 20, 18, 11, 99]


def test_a_balanced_pool_has_equal_classes():
    assert Balanced(4)(of_sizes(30, 2, start=1), of_sizes(4)).counts(3).tolist() == [4, 4, 4]


def test_validation_images_are_not_trained_on():
    data, memory = of_sizes(30, start=1), of_sizes(10)
    aside, rest = Validation(2)(data, memory), Validation(2, rest=True)(data, memory)
    assert (aside.counts(2).tolist(), rest.counts(2).tolist()) == ([2, 2], [8, 28])
    assert len(rest.without(aside)) == len(rest)


def test_separate_replay_adds_exemplars_to_every_batch():
    fresh = torch.arange(30) >= 6
    order = SeparateReplay(0.25)(fresh, Schedule(batch_size=8))
    assert fresh[order].tolist() == [[True] * 8 + [False] * 2] * 3


def test_neighbours_are_other_images_of_the_new_classes():
    angles = torch.tensor([0.0, 0.1, 0.3, 1.0])
    features = torch.stack([angles.cos(), angles.sin()], dim=1)
    found = nearest(features, torch.tensor([False, True, True, True]), count=2)
    assert found.tolist() == [[1, 2], [2, 3], [1, 3], [2, 1]]


@given(st.integers(1, 12))
def test_a_small_class_keeps_half_for_training(size):
    data, memory = of_sizes(size), Examples.empty()
    assert len(Validation(4)(data, memory)) == 4
    assert len(Validation(4, rest=True)(data, memory)) == max(size - 4, size - size // 2)
