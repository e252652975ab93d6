"""Labelled images as the engine sees them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from evenhand.data.pixels import Chain, Pixels, Subset, read_all


@dataclass(frozen=True)
class Examples:
    """Images with their class indices, on the CPU.

    `ids` are 64-bit digests of the pixels. `features` are present while the backbone is frozen,
    and then stand in for the pixels, which a model that may keep no images leaves out.
    """

    labels: Tensor
    ids: Tensor
    pixels: Pixels | None = None
    features: Tensor | None = None

    @classmethod
    def empty(cls) -> "Examples":
        nothing = torch.empty(0, dtype=torch.int64)
        return cls(labels=nothing, ids=nothing)

    @classmethod
    def join(cls, groups: Sequence["Examples"]) -> "Examples":
        """All of `groups` in order, with pixels and features where every group has them."""
        groups = [group for group in groups if len(group)]
        if len(groups) < 2:
            return groups[0] if groups else cls.empty()
        pixels = [group.pixels for group in groups if group.pixels is not None]
        features = [group.features for group in groups if group.features is not None]
        return cls(
            torch.cat([group.labels for group in groups]),
            torch.cat([group.ids for group in groups]),
            Chain(pixels) if len(pixels) == len(groups) else None,
            torch.cat(features) if len(features) == len(groups) else None,
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __add__(self, other: "Examples") -> "Examples":
        return Examples.join([self, other])

    def __getitem__(self, which: Tensor | slice) -> "Examples":
        """The examples picked by a vector of positions, a mask or a slice."""
        rows = torch.arange(len(self))[which]
        return Examples(
            self.labels[rows],
            self.ids[rows],
            None if self.pixels is None else Subset(self.pixels, rows),
            None if self.features is None else self.features[rows],
        )

    def without(self, other: "Examples") -> "Examples":
        """Leave out what `other` holds too: the same image under the same label."""
        return self[~torch.isin(self.ids ^ self.labels, other.ids ^ other.labels)]

    def loaded(self) -> "Examples":
        """The same examples with their pixels in a tensor of their own."""
        return self if self.pixels is None else replace(self, pixels=read_all(self.pixels))

    def counts(self, n_classes: int) -> Tensor:
        return self.labels.bincount(minlength=n_classes)

    def by_class(self) -> Iterator[tuple[int, "Examples"]]:
        """Each class that is present, with its examples in their order."""
        for label in self.labels.unique().tolist():
            yield label, self[self.labels == label]
