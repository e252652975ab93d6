"""Images of one size as uint8, N×H×W×3, wherever they are kept.

A tensor is the simplest such store. The views here select from stores and join them without
reading anything, so a data set on disk stays there until a batch of it is needed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Protocol

import torch
from torch import Tensor

_BYTES_AT_ONCE = 2**23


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
        return int(self.starts[-1])

    def __getitem__(self, rows: Tensor, /) -> Tensor:
        split = list(sources(self, rows))
        like = (split[0][0] if split else self.parts[0])[rows[:0]]  # parts may differ in type
        images = like.new_empty(len(rows), *like.shape[1:])
        for part, own, positions in split:
            for some in chunks(part, torch.arange(len(own))):
                images[positions[some]] = part[own[some]]
        return images

    @cached_property
    def starts(self) -> Tensor:
        return torch.tensor([0, *accumulate(map(len, self.parts))])


def read_all(pixels: Pixels) -> Tensor:
    return Chain([pixels])[torch.arange(len(pixels))]


def chunks(pixels: Pixels, rows: Tensor) -> Sequence[Tensor]:
    """`rows`, in runs whose images take little memory."""
    return rows.split(max(1, _BYTES_AT_ONCE // max(1, pixels[rows[:0]].shape[1:].numel())))


def sources(pixels: Pixels, rows: Tensor) -> Iterator[tuple[Pixels, Tensor, Tensor]]:
    """Each store beneath the views, with its own numbers for some of `rows`, and their places."""
    if isinstance(pixels, Subset):
        yield from sources(pixels.whole, pixels.rows[rows])
    elif isinstance(pixels, Chain):
        parts = torch.bucketize(rows, pixels.starts, right=True) - 1
        for part, positions in positions_by_key(parts):
            inner = sources(pixels.parts[part], rows[positions] - pixels.starts[part])
            yield from ((store, own, positions[among]) for store, own, among in inner)
    else:
        yield pixels, rows, torch.arange(len(rows))


def positions_by_key(keys: Tensor) -> Iterator[tuple[int, Tensor]]:
    """Each distinct key in ascending order, with its positions."""
    distinct, counts = keys.unique(return_counts=True)
    return zip(distinct.tolist(), keys.argsort(stable=True).split(counts.tolist()), strict=True)
