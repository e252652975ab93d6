"""How unlike every known class an image is.

A softmax cannot tell, since it only compares the known classes with one another. So this measures
two distances to each class's mean, both in units of what varies anyway within a class. One runs
only along the directions between the classes, where a look-alike falls beside its relatives. The
other runs in all directions of the last layer, where a new kind of thing stands out.
"""

from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from evenhand.data.examples import Examples
from evenhand.nets.network import Network
from evenhand.nets.per_class import PerClassModule
from evenhand.parts import scoring
from evenhand.parts.cross_validation import HeldOut
from evenhand.parts.discriminant import AT_ONCE, Discriminant, at_length

BETWEEN, WITHIN = 128, 192  # the most directions of each kind
# A class's limit widens with the gap to its nearest neighbour, by this power, within these bounds.
GAP, NARROWEST, WIDEST = 0.4, 0.6, 1.6
FLOOR = 2.0  # in directions: one or two can be close to a mean by chance
LEAST_SPREAD, ABSENT = 0.1, 1e4


class Novelty(PerClassModule):
    """Near 0 for a usual image of a known class, and near 1 for one that is like none.

    It goes by the answer's lead over the runner-up, for a model that keeps no image. One that was
    saved in format 2 also has whitened class means to compare the features with.
    """

    kind = "novelty"
    averaged: ClassVar[tuple[str, ...]] = ("means",)

    usual_lead: Tensor
    cut: Tensor  # above it, an image is unknown

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("cut", torch.tensor(scoring.NEVER))
        for name, shape in self._shapes(width).items():
            self.register_buffer(name, torch.zeros(shape))

    def forward(self, features: Tensor, scores: Tensor) -> Tensor:
        return scoring.NOVELTIES[self.kind](torch, self, features, scores)

    def _shapes(self, width: int) -> dict[str, tuple[int, ...]]:
        return {"directions": (0, width), "shrunk": (0,), "means": (0, width), "usual_lead": ()}


class ClassDistances(Novelty):
    """By the two distances. It holds class means and projections, and nothing of single images."""

    kind = "class_distances"
    averaged = ("between_means", "within_means", "offsets")

    centre: Tensor
    between: Tensor  # width × directions
    within: Tensor  # the last layer's width × directions
    between_means: Tensor
    within_means: Tensor
    offsets: Tensor  # added to the logarithm of each class's distance
    floor: Tensor
    usual: Tensor  # the mean farness of known images that were held out
    spread: Tensor  # and its standard deviation

    def __init__(self, width: int, feature_norm: float | None) -> None:
        super().__init__(width)
        self.feature_norm = feature_norm

    def structure(self) -> dict[str, Any]:
        return {"feature_norm": self.feature_norm}

    def _shapes(self, width: int) -> dict[str, tuple[int, ...]]:
        return dict.fromkeys(ClassDistances.__annotations__, (0,))


class Distances:
    """Fits `ClassDistances` to `rows`, whose discriminant may be at hand."""

    def __init__(self, network: Network, rows: Examples, fit: Discriminant | None = None) -> None:
        assert rows.features is not None
        self.rows, self.fit = rows, fit or Discriminant.of(rows, network.n_classes)
        fit, width = self.fit, network.backbone.final_width
        self.module = module = ClassDistances(0, fit.norm)
        module.centre, directions = fit.centre, _principal(fit.means)
        module.between = fit.unwhitened(directions).T.contiguous()
        module.between_means = fit.means @ directions.T
        module.offsets = (-2 * GAP * _gaps(module.between_means, fit.present).log()).where(
            fit.present, ABSENT
        )

        sketch = _sketch(width)
        self.last = replace(rows, features=(last := torch.empty(len(rows), sketch.shape[1])))
        for some, into in zip(rows.features.split(AT_ONCE), last.split(AT_ONCE), strict=True):
            torch.mm(at_length(fit.norm, some)[:, :width], sketch, out=into)
        self.last_fit = Discriminant.of(self.last, network.n_classes, norm=None)
        whitening = self.last_fit.unwhitened(torch.eye(sketch.shape[1]))
        module.within, module.within_means = sketch @ whitening.T, self.last_fit.means

    def by_held_out(self, held: HeldOut, rate: float) -> ClassDistances:
        """With the cut that turns away `rate` of the rows, each as if its burst were unseen."""
        distances = held.distances
        if distances is None:
            distances = self.fit.held_out(self.rows, held.bursts, held.rows).distances
        # The place between the means that has those distances to them.
        means, products = (
            self.module.between_means,
            (self.fit.means.square().sum(1) - distances) / 2,
        )
        places = products @ means / means.square().sum(dim=0).clamp(min=1e-12)
        within = self.last_fit.held_out(self.last, held.bursts, held.rows).distances
        return self._calibrated(scoring.squared_distances(places, means), within, rate)

    def by_unseen(self, features: Tensor, rate: float) -> ClassDistances:
        """With the cut that turns away `rate` of some other images of the known classes."""
        return self._calibrated(*scoring.two_distances(self.module, features), rate)

    def without_cut(self) -> ClassDistances:
        assert self.rows.features is not None
        module = self.by_unseen(self.rows.features[:AT_ONCE].float(), rate=0)
        # The rows lie nearer than new images will, and lone ones on their means.
        module.floor = module.floor + module.between_means.square().sum(dim=1).mean() / 4
        module.usual, module.spread = (
            (1 + scoring.within_weight(module)) * module.floor.log(),
            torch.tensor(4.0),
        )
        return module

    def _calibrated(self, between: Tensor, within: Tensor, rate: float) -> ClassDistances:
        module, nearest = self.module, between[:, self.fit.present].amin(dim=1)
        # The ONNX exporter takes a term of under 1e-8 for zero, and drops it.
        rounding = 1e-4 * module.between_means.square().sum(dim=1).mean() + 1e-7
        module.floor = FLOOR * nearest.mean() / module.between.shape[1] + rounding
        found = scoring.farness(torch, module, between, within)
        module.usual, module.spread = found.mean(), found.std(correction=0).clamp(min=LEAST_SPREAD)
        _set_cut(module, scoring.squashed(torch, module, found), rate)
        return module


def by_lead(network: Network, features: Tensor, scores: Tensor, rate: float) -> Novelty:
    """With the cut that turns away `rate` of some unseen images of the known classes."""
    module = Novelty(network.backbone.final_width)
    module.grow(network.n_classes)
    module.usual_lead = scoring.lead(torch, scores).median().clamp(min=1e-6)
    _set_cut(module, module(features, scores), rate)
    return module


def novelty_of(network: Network, features: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Each image's novelty, and whether it is unknown. Without the module, 1 − p, and never."""
    for module in network.attached(Novelty).values():
        novelty = module(features, scores)
        return novelty, novelty > module.cut
    novelty = 1 - scores.softmax(dim=1).amax(dim=1)
    return novelty, torch.zeros_like(novelty, dtype=torch.bool)


def _set_cut(module: Novelty, known: Tensor, rate: float) -> None:
    if rate:
        module.cut = known.quantile(1 - rate, interpolation="higher")


def _principal(means: Tensor) -> Tensor:
    """Orthonormal rows along which the means differ most. With one class, a row of zeros."""
    few = len(means) < means.shape[1]
    values, vectors = torch.linalg.eigh((means @ means.T if few else means.T @ means).double())
    count = int((values > 1e-5 * values[-1]).sum().clamp(1, BETWEEN))
    rows = vectors[:, -count:].T.float()
    return scoring.units(rows @ means if few else rows)


def _gaps(means: Tensor, present: Tensor) -> Tensor:
    """From each mean to the nearest other, as a share of what is usual."""
    count = min(2, int(present.sum()))
    nearest = (
        torch.cdist(some, means[present]).topk(count, largest=False).values[:, -1]
        for some in means.split(AT_ONCE)
    )
    gaps = torch.cat(list(nearest)).clamp(min=1e-6)
    return (gaps / gaps[present].median()).clamp(NARROWEST, WIDEST)


def _sketch(width: int) -> Tensor:
    """A fixed random projection, so that a version need not store a width × width matrix."""
    if width <= WITHIN:
        return torch.eye(width)
    random = torch.randn(width, WITHIN, generator=torch.Generator().manual_seed(0))
    return torch.linalg.qr(random).Q
