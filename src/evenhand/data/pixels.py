"""Images of one size as uint8, N×H×W×3, wherever they are kept.

A tensor is the simplest such store. The views here select from stores and join them without
reading anything, so a data set on disk stays there until a batch of it is needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Protocol

import torch
from torch import Tensor


class Pixels(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, rows: Tensor, /) -> Tensor:
        """The images at `rows`, a vector of positions that may be empty."""


@dataclass(frozen=True)
class Subset:
    whole: Pixels
    rows: Tensor

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Tensor, /) -> Tensor:
        return self.whole[self.rows[rows]]


@dataclass(frozen=True)
class Chain:
    """Stores laid end to end."""

    parts: Sequence[Pixels]

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def __getitem__(self, rows: Tensor, /) -> Tensor:
        if not len(rows):
            return self.parts[0][rows]
        starts = torch.tensor([0, *accumulate(map(len, self.parts))])
        owners = torch.bucketize(rows, starts, right=True) - 1
        pieces = [self.parts[i][rows[owners == i] - starts[i]] for i in owners.unique().tolist()]
        return torch.cat(pieces)[owners.argsort(stable=True).argsort()]


def read_all(pixels: Pixels) -> Tensor:
    return pixels[torch.arange(len(pixels))]
