"""Class means under one shared covariance, and where an image would lie had it been unseen.

Taking a group of images out changes the scatter by a matrix of low rank. So Woodbury's identity
gives what a fit without the group would say of it, from the one fit on all the images.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, Self

import torch
from torch import Tensor

from evenhand.data.examples import Examples
from evenhand.data.similar import feature_scale
from evenhand.parts.moments import Moments

PRIOR = 0.4  # images for each feature: the weight of the belief that features are uncorrelated
AT_ONCE = 1024


class Products(NamedTuple):
    """Inner products of whitened vectors, which start at the centre of the means."""

    images: Tensor  # N×1: each with itself
    between: Tensor  # N×classes: each image with each mean
    means: Tensor  # N×classes: each mean with itself

    @property
    def distances(self) -> Tensor:
        """Squared, from each image to each mean."""
        return (self.images - 2 * self.between + self.means).clamp_(min=0)


class Discriminant:
    """Whitens by R + shrinkage·I, where R is the features' correlation within a class.

    `moments` are those of the features `at_length` `norm`.
    """

    def __init__(
        self, moments: Moments, norm: float | None = None, shrinkage: float | None = None
    ) -> None:
        self.norm, self.counts = norm, moments.counts[:, 0]
        self.present, count = self.counts > 0, max(1, int(self.counts.sum()))
        self.centre = moments.means.T @ self.present.float() / self.present.sum().clamp(min=1)
        self.scale = feature_scale(moments.scatter.diagonal().clamp(min=0), count)
        scatter = (moments.scatter * self.scale).mul_(self.scale[:, None])
        scatter.diagonal().add_(shrinkage or max(1e-3, PRIOR * len(scatter) / count))
        self.root = torch.linalg.cholesky(scatter)
        self.means = self._whitened(moments.means) * self.present[:, None]

    @classmethod
    def of(cls, rows: Examples, n_classes: int, norm: float | None = 1.0) -> Self:
        assert rows.features is not None
        inputs = partial(at_length, norm)
        return cls(Moments.of(rows.features, rows.labels, n_classes, inputs), norm)

    def unwhitened(self, directions: Tensor) -> Tensor:
        """Weights that take from centred inputs what `directions` take from whitened ones."""
        weights = torch.linalg.solve_triangular(self.root, directions, upper=False, left=False)
        return weights * self.scale

    def held_out(self, rows: Examples, groups: Tensor, wanted: Tensor) -> Products:
        """For the `wanted` positions, each without its group, which is a part of one class.

        The scale, the shrinkage and the centre stay as they are.
        """
        found = Products(*(torch.empty(len(wanted), n) for n in (1, *2 * [len(self.means)])))
        for places, some in self.held_out_by_parts(rows, groups, wanted):
            for whole, part in zip(found, some, strict=True):
                whole[places] = part
        return found

    def held_out_by_parts(
        self, rows: Examples, groups: Tensor, wanted: Tensor
    ) -> Iterator[tuple[Tensor, Products]]:
        """The same, a few at a time, with their places in `wanted`."""
        assert rows.features is not None
        place = torch.full_like(groups, -1).scatter_(0, wanted, torch.arange(len(wanted)))
        order = groups.argsort(stable=True)
        order = order[torch.isin(groups[order], groups[wanted])]
        sizes = groups.bincount()[groups[order]]
        for size in sizes.unique().tolist():
            for members in order[sizes == size].view(-1, size).split(max(1, AT_ONCE // size)):
                flat = members.flatten()
                images = self._whitened(at_length(self.norm, rows.features[flat]))
                found = self._without(images.unflatten(0, (-1, size)), rows.labels[members[:, 0]])
                kept = place[flat] >= 0
                yield place[flat][kept], Products(*(each.flatten(0, 1)[kept] for each in found))

    def _without(self, images: Tensor, labels: Tensor) -> Products:
        """`images` is groups × size × width, and each group has one of the `labels`.

        With deviations D from the mean of n images, m of them take Dᵀ(I + 11ᵀ/(n − m))D from the
        whitened scatter. Its inverse gains DᵀKD, where K = (I − 11ᵀ/n − DDᵀ)⁻¹.
        """
        size, groups = images.shape[1], torch.arange(len(images))
        counts = self.counts[labels, None].clamp(min=size + 1)
        deviations = images - self.means[labels, None]
        remaining = self.means[labels] - deviations.sum(dim=1) / (counts - size)
        classes, which = labels.unique(return_inverse=True)
        between = images @ self.means.T
        to_means = between - (self.means[classes] @ self.means.T)[which, None]
        squares = self.means.square().sum(dim=1).repeat(len(images), 1)
        between[groups, :, labels] = (images * remaining[:, None]).sum(dim=2)
        to_means[groups, :, labels] = (deviations * remaining[:, None]).sum(dim=2)
        squares[groups, labels] = remaining.square().sum(dim=1)

        kept = torch.eye(size) - 1 / counts[:, None] - deviations @ deviations.mT
        inverse, to_images = torch.linalg.inv(kept), deviations @ images.mT
        gained = inverse @ to_means
        lengths = images.square().sum(dim=2) + (to_images * (inverse @ to_images)).sum(dim=1)
        squares += (to_means * gained).sum(dim=1)
        return Products(
            lengths[:, :, None],
            between + to_images.mT @ gained,
            squares[:, None].expand_as(between),
        )

    def _whitened(self, inputs: Tensor) -> Tensor:
        scaled = (inputs - self.centre).mul_(self.scale)
        return torch.linalg.solve_triangular(self.root, scaled.T, upper=False).T


def at_length(norm: float | None, features: Tensor) -> Tensor:
    if norm is None:
        return features.float()
    rows = features.to(torch.float32, copy=True)
    return rows.mul_(norm / rows.norm(dim=1, keepdim=True).clamp(min=1e-12))
