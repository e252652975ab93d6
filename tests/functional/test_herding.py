import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from evenhand.functional import herd


@given(st.integers(3, 20), st.integers(1, 25))
def test_each_choice_brings_the_mean_nearest(size, count):
    features = torch.randn(size, 6, generator=torch.Generator().manual_seed(size))
    units, chosen = F.normalize(features), []
    for _ in range(min(size, count)):
        left = [row for row in range(size) if row not in chosen]
        chosen.append(min(left, key=lambda r: (units[[*chosen, r]].mean(0) - units.mean(0)).norm()))
    assert herd(features, count).tolist() == chosen
