import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from evenhand import SettingsError
from evenhand.extend import Examples


def examples(labels, first=0, pixels=True):
    """Examples whose pixels and features hold their own id."""
    ids = torch.arange(first, first + len(labels))
    images = ids.to(torch.uint8).reshape(-1, 1, 1, 1).expand(-1, 2, 2, 3)
    return Examples(
        torch.tensor(labels, dtype=torch.int64),
        ids,
        images if pixels else None,
        ids[:, None].float(),
    )


def assert_holds(group, ids, labels):
    assert group.labels.tolist() == labels
    assert group.ids.tolist() == ids
    assert group.loaded().pixels[:, 0, 0, 0].tolist() == ids
    assert group.features[:, 0].tolist() == ids


@pytest.mark.parametrize(
    "which", [torch.tensor([1, 2]), torch.tensor([False, True, True, False]), slice(1, 3)]
)
def test_picking_keeps_every_field_in_step(which):
    assert_holds(examples([5, 6, 7, 8])[which], ids=[1, 2], labels=[6, 7])


@given(cuts=st.lists(st.integers(0, 9), max_size=4), rows=st.lists(st.integers(0, 8), max_size=12))
def test_pixels_follow_any_run_of_picking_and_joining(cuts, rows):
    whole, backwards = examples(range(9)), torch.arange(9).flip(0)
    parts = Examples.join([whole[part] for part in backwards.tensor_split(sorted(cuts))])
    picked = (parts[:4] + parts[4:])[torch.tensor(rows, dtype=torch.int64)]
    assert_holds(picked, ids=[8 - row for row in rows], labels=[8 - row for row in rows])


def test_joining_keeps_order_and_passes_over_empty_groups():
    joined = Examples.empty() + examples([0, 1]) + examples([2], first=9)
    assert_holds(joined, ids=[0, 1, 9], labels=[0, 1, 2])


def test_joining_drops_pixels_that_one_group_lacks():
    joined = examples([0]) + examples([1], first=1, pixels=False)
    assert joined.pixels is None
    assert joined.features.tolist() == [[0], [1]]


def test_counts_include_absent_classes():
    assert examples([2, 0, 2]).counts(4).tolist() == [1, 0, 2, 0]


def test_by_class_gives_each_class_in_its_order():
    groups = {label: group.ids.tolist() for label, group in examples([2, 0, 2]).by_class()}
    assert groups == {0: [1], 2: [0, 2]}


def test_a_column_is_nan_where_a_group_lacks_it_or_is_narrower():
    narrow = examples([0]).with_column("z", torch.tensor([[1.0]]))
    wide = examples([1]).with_column("z", torch.tensor([[2.0, 3]]))
    joined = (narrow + examples([2]) + wide)[torch.tensor([2, 1, 0])]
    assert joined.column("z").nan_to_num(-1).tolist() == [[2, 3], [-1, -1], [1, -1]]


@pytest.mark.parametrize(
    ("name", "values"), [("pixels", torch.ones(2)), ("z", torch.ones(3)), ("z", torch.arange(2))]
)
def test_a_column_needs_a_free_name_and_a_float_for_each_image(name, values):
    with pytest.raises(SettingsError, match="column"):
        examples([0, 1]).with_column(name, values)
