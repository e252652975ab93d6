"""Honest scores for a head that is solved, not trained, and so can be solved again without a burst.

It takes a sample of each class: the images with the lowest ids. That is as good as at random, and
the same whatever the order or the instalments in which they came.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from evenhand.core import EditContext
from evenhand.data.examples import Examples
from evenhand.data.similar import bursts
from evenhand.nets.per_class import ClassMap, PerClassModule
from evenhand.parts.discriminant import Discriminant

FOLDS = 5
IN_ALL = 5120  # of the sample
FEWEST = 5  # rows of a class that are kept and sampled, however little room there is
MOST_SCORES = 2**24  # with thousands of classes, fewer images are scored

# From inputs and labels to the weight and bias of a linear head, or a function that gives logits.
Solver = Callable[[Tensor, Tensor], tuple[Tensor, Tensor | float] | Callable[[Tensor], Tensor]]


@dataclass(frozen=True)
class HeldOut:
    """The logits of `sample`'s `rows`, each from a head that was solved without that row's burst.

    A head that is a discriminant leaves that too, and the rows' `distances` under it.
    """

    sample: Examples
    bursts: Tensor
    rows: Tensor
    logits: Tensor
    discriminant: Discriminant | None = None
    distances: Tensor | None = None

    @property
    def labels(self) -> Tensor:
        return self.sample.labels[self.rows]


class Estimate(PerClassModule):
    """How the last update's held-out images were answered. A model with one cross-validates."""

    kind = "estimate"

    answers: Tensor  # for each image: its class, the answer, its id, and the size of its burst

    def __init__(self, width: int = 0) -> None:
        super().__init__()
        self.register_buffer("answers", torch.zeros(0, 4, dtype=torch.int64))
        self.held_out: HeldOut | None = None  # of the task under way; it is not saved

    def regroup(self, classes: ClassMap) -> None:
        pairs = classes.targets[self.answers[:, :2]]
        self.answers = torch.cat([pairs, self.answers[:, 2:]], dim=1)[(pairs >= 0).all(dim=1)]


def by_digest(examples: Examples) -> Tensor:
    """The positions of distinct examples, by class and then by digest."""
    pairs = zip(examples.labels.tolist(), examples.ids.tolist(), strict=True)
    rows = {pair: row for row, pair in enumerate(pairs)}
    return torch.tensor([rows[pair] for pair in sorted(rows)], dtype=torch.int64)


def among_first(examples: Examples, count: int) -> Tensor:
    """Whether each of examples that are sorted by class is among the first `count` of its own."""
    return (
        torch.arange(len(examples)) - torch.searchsorted(examples.labels, examples.labels) < count
    )


def sampled(rows: Examples, n_classes: int) -> Tensor:
    """All of `rows` if they fit, and otherwise fewer of the largest classes."""
    counts = rows.counts(n_classes).sort().values
    shares = (IN_ALL - counts.cumsum(0) + counts) // torch.arange(n_classes, 0, -1)
    return among_first(rows, max(FEWEST, int(counts.minimum(shares).max())))


def scored(rows: Examples, n_classes: int) -> Tensor:
    """Whether each is in the sample, and leaves its class an image when it is held out."""
    affordable = among_first(rows, max(1, MOST_SCORES // n_classes**2))
    return sampled(rows, n_classes) & affordable & (rows.counts(n_classes)[rows.labels] > 1)


def estimate(
    context: EditContext, rows: Examples, solve: Solver, cosines: bool = False, linear: bool = True
) -> HeldOut | None:
    """Cross-validate `solve`, if the state has an `Estimate`.

    With `cosines`, the head is applied to inputs of length one.
    """
    n_classes = context.task.n_classes
    sample = rows[sampled(rows, n_classes)]
    wanted, labels = scored(sample, n_classes), sample.labels
    if not context.state.statistics.get_module(Estimate) or not wanted.any():
        return None
    found, first = bursts(sample), torch.searchsorted(labels, labels)
    folds = (found - found[first] + sample.ids[first] % FOLDS) % FOLDS  # dealt out in turn
    inputs = context.state.model.head.inputs(context.features(sample)).cpu()
    inputs = _in_their_span(inputs) if linear else inputs
    logits = torch.empty(int(wanted.sum()), n_classes)
    for fold in folds[wanted].unique():
        head = solve(inputs[folds != fold], labels[folds != fold])
        asked = inputs[wanted & (folds == fold)]
        asked = F.normalize(asked) if cosines else asked
        scores = head(asked) if callable(head) else asked @ head[0].T + head[1]
        present = labels[folds != fold].bincount(minlength=n_classes) > 0
        logits[folds[wanted] == fold] = lowest_if_absent(scores, present)
    return HeldOut(sample, found, wanted.nonzero()[:, 0], logits)


def lowest_if_absent(logits: Tensor, present: Tensor) -> Tensor:
    return logits.where(present, logits[:, present].amin(dim=1, keepdim=True))


def _in_their_span(inputs: Tensor) -> Tensor:
    """Fewer rows than columns keep every length and angle in as many columns as there are rows."""
    return (
        torch.linalg.qr(inputs.T, mode="r").R.T if 3 * len(inputs) < 2 * inputs.shape[1] else inputs
    )
