from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from evenhand import functional
from evenhand.config import Recipe
from evenhand.core import Batch, Edit, EditContext, Replay, Stage, Task, Term, Train
from evenhand.nets.backbone import Style
from evenhand.nets.heads import CosineHead, Head
from evenhand.parts.edits import Grow, mean_direction
from evenhand.parts.losses import CrossEntropy
from evenhand.parts.memory import Remember
from evenhand.parts.terms import FeatureDistillation


class UCIR(Replay):
    """A cosine head, features held to the teacher's, and a margin between old and new.

    Hou, Pan, Loy, Wang and Lin, CVPR 2019; also called LUCIR.
    """

    name = "ucir"
    style = Style(shortcut="project", signed=True)

    lam: NonNegativeFloat = 5.0
    margin: NonNegativeFloat = 0.5
    negatives: PositiveInt = 2
    imprint: bool = True

    def head(self, width: int, recipe: Recipe) -> Head:
        return CosineHead(width, scale=recipe.feature_norm or 1.0)

    def plan(self, task: Task) -> Iterator[Stage]:
        yield Grow()
        if task.first:
            yield Train(CrossEntropy(), task.schedule)
        else:
            if self.imprint:
                yield Imprint()
            terms = (
                FeatureDistillation(weight=self.lam * sqrt(task.n_old / task.n_fresh)),
                MarginRanking(self.margin, self.negatives),
            )
            frozen = () if task.revisits else ("head.old",)
            yield Train(CrossEntropy(), task.schedule, terms, frozen=frozen)
        yield Remember(self.selection, task.quota)


@dataclass(frozen=True)
class Imprint(Edit):
    """Point each new row along its class's mean feature, at the mean length of the old rows."""

    def __call__(self, context: EditContext) -> None:
        head, n_old = context.state.model.head, context.task.n_old
        length = head.row_norms()[:n_old].mean()
        for label, examples in context.data[context.data.labels >= n_old].by_class():
            direction = mean_direction(context.features(examples))
            head.set_rows(torch.tensor([label]), length * direction[None])


@dataclass(frozen=True)
class MarginRanking(Term):
    margin: float
    negatives: int

    def __call__(self, batch: Batch) -> Tensor:
        assert batch.student.cosines is not None, "the margin needs a cosine head"
        return functional.margin_ranking(
            batch.student.cosines, batch.labels, batch.n_old, self.margin, self.negatives
        )
