"""Each class's count and mean, and the scatter of images about their own class's mean."""

from collections.abc import Callable
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

ROWS_AT_ONCE, COLUMNS_AT_ONCE = 1024, 384


class Moments(NamedTuple):
    counts: Tensor  # classes × 1
    means: Tensor  # classes × width, with zeros for a class that has no image
    scatter: Tensor  # width × width: Σ (f − μ)(f − μ)ᵀ

    @classmethod
    def of(
        cls,
        features: Tensor,
        labels: Tensor,
        n_classes: int,
        inputs: Callable[[Tensor], Tensor] = Tensor.float,
    ) -> Self:
        """Of `inputs(features)`, which is never held whole."""
        counts, width = labels.bincount(minlength=n_classes)[:, None].float(), features.shape[1]
        sums, scatter = torch.zeros(n_classes, width), torch.zeros(width, width)
        chunks = list(zip(features.split(ROWS_AT_ONCE), labels.split(ROWS_AT_ONCE), strict=True))
        for rows, own in chunks:
            sums.index_add_(0, own, inputs(rows))
        means = sums / counts.clamp(min=1)
        for rows, own in chunks:
            columns = (inputs(rows) - means[own]).T.contiguous()
            for start in range(0, width, COLUMNS_AT_ONCE):  # the lower half, for half the work
                block = slice(start, start + COLUMNS_AT_ONCE)
                scatter[start:, block] += _products(columns[start:], columns[block])
        return cls(counts, means, scatter.tril_().add_(scatter.tril(-1).T))

    def merged(self, other: "Moments") -> "Moments":
        """Those of both sets of images (Chan, Golub and LeVeque, 1979)."""
        counts, apart = self.counts + other.counts, other.means - self.means
        share = other.counts / counts.clamp(min=1)
        scatter = (self.scatter + other.scatter).addmm_(apart.T, self.counts * share * apart)
        return Moments(counts, (self.means + share * apart) * (counts > 0), scatter)

    def without(self, some: "Moments") -> "Moments":
        """Those of the images that remain when `some` are taken out."""
        return self.merged(Moments(-some.counts, some.means, -some.scatter))


def _products(rows: Tensor, others: Tensor) -> Tensor:
    """By oneDNN where there is one, which on AMD's processors has twice the rate of MKL."""
    suits = torch.backends.mkldnn.is_available() and rows.numel()
    return F.linear(rows.to_mkldnn() if suits else rows, others).to_dense()
