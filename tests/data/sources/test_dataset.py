import pytest
import torch
from torch.utils.data import IterableDataset, Subset, TensorDataset
from torchvision.datasets import ImageFolder

from evenhand.data.sources import open_labelled
from evenhand.errors import DataError

PAIRS = [("a.jpg", "cat"), ("b.jpg", "dog"), ("c.jpg", "cat"), ("d.jpg", "eel")]


class Passes(IterableDataset):
    """Gives the next of `passes` each time that it is read."""

    def __init__(self, *passes):
        self.passes = iter(passes)

    def __iter__(self):
        return iter(next(self.passes))


def pairs(source):
    return [(picture, source.labels[row]) for row, picture in source.read(range(len(source)))]


def numbered(*labels):
    return TensorDataset(torch.zeros(len(labels), 3, 8, 8), torch.tensor(labels))


def test_numbers_are_their_own_names():
    assert open_labelled(numbered(4, 2)).labels == ["4", "2"]


def test_numbers_are_named_by_classes_even_through_a_subset():
    dataset = numbered(1, 0, 0)
    dataset.classes = ["cat", "dog"]
    assert open_labelled(Subset(dataset, [2, 0])).labels == ["cat", "dog"]


def test_a_number_that_classes_does_not_name_is_refused():
    dataset = numbered(0, -1)
    dataset.classes = ["cat", "dog"]
    with pytest.raises(DataError, match="Item 1 has the label -1"):
        open_labelled(dataset)


def test_a_torchvision_data_set_is_listed_without_decoding(tmp_path):
    for name in "cat", "dog":
        (tmp_path / name).mkdir()
        (tmp_path / name / "empty.jpg").touch()
    ((reason, label),) = pairs(open_labelled(Subset(ImageFolder(tmp_path), [1])))
    assert label == "dog"
    assert "empty.jpg" in str(reason)


@pytest.mark.parametrize("form", [list, iter, lambda items: Passes(items, items)])
def test_any_run_of_pairs_is_read(form):
    assert pairs(open_labelled(form(PAIRS), ["cat", "dog"])) == PAIRS[:3]


def test_a_stream_that_is_shuffled_anew_keeps_its_labels():
    assert sorted(pairs(open_labelled(Passes(PAIRS, PAIRS[::-1]), ["cat", "dog"]))) == PAIRS[:3]


def test_a_stream_that_runs_dry_is_refused():
    with pytest.raises(DataError, match="read a second time"):
        pairs(open_labelled(Passes(PAIRS, [])))


def test_items_without_labels_are_refused():
    with pytest.raises(DataError, match="not a pair"):
        open_labelled(TensorDataset(torch.zeros(2, 3, 8, 8)))
