from collections.abc import Iterator
from math import sqrt

from pydantic import NonNegativeFloat, PositiveInt

from evenhand.config import Recipe
from evenhand.core import Replay, Stage, Task, Train
from evenhand.nets.backbone import Style
from evenhand.nets.heads import CosineHead, Head
from evenhand.parts.edits import Grow, Imprint
from evenhand.parts.losses import CrossEntropy
from evenhand.parts.memory import Remember
from evenhand.parts.terms import FeatureDistillation, MarginRanking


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
