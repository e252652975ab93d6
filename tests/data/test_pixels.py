import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.data.pixels import Chain, Subset, read_all

quickly = settings(derandomize=True, max_examples=30, deadline=None, database=None)
WHOLE = torch.arange(10 * 12, dtype=torch.uint8).reshape(10, 2, 2, 3)


def rows_below(count):
    positions = st.lists(st.integers(0, count - 1), max_size=12)
    return positions.map(lambda rows: torch.tensor(rows, dtype=torch.int64))


@quickly
@given(cuts=st.lists(st.integers(0, 10), max_size=4), rows=rows_below(10))
def test_a_chain_reads_like_its_parts_joined(cuts, rows):
    chain = Chain(WHOLE.tensor_split(sorted(cuts)))
    assert len(chain) == 10
    assert torch.equal(chain[rows], WHOLE[rows])


@quickly
@given(chosen=st.permutations(range(10)), rows=rows_below(6))
def test_a_subset_reads_like_the_rows_it_chose(chosen, rows):
    chosen = torch.tensor(chosen[:6])
    assert torch.equal(Subset(WHOLE, chosen)[rows], WHOLE[chosen][rows])


def test_views_nest():
    view = Chain([Subset(WHOLE, torch.tensor([7, 2])), Chain([WHOLE[:1], WHOLE[9:]])])
    assert torch.equal(read_all(view), WHOLE[[7, 2, 0, 9]])
