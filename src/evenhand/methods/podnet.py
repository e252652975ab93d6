from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt
from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from evenhand import functional
from evenhand.config import Recipe
from evenhand.core import Batch, Loss, Replay, Stage, Task, Term, Train
from evenhand.nets.backbone import Style
from evenhand.nets.heads import CosineHead, Head
from evenhand.parts.edits import Grow
from evenhand.parts.losses import CrossEntropy
from evenhand.parts.memory import Remember
from evenhand.parts.sampling import Memory
from evenhand.parts.terms import FeatureDistillation


class PODNet(Replay):
    """Several proxies per class, and distillation of pooled feature maps at every stage.

    Douillard, Cord, Ollion, Robert and Valle, ECCV 2020. The balanced fine-tune's length and
    learning rate are shares of the main stage's: 20 epochs in 160, and 0.005 against 0.1. An epoch
    of exemplars is only a few steps, so `balance_steps` sets the fewest that it takes in all.
    """

    name = "podnet"
    style = Style(shortcut="project", signed=True)
    fixed = ("proxies",)

    proxies: PositiveInt = 10
    loss: Literal["nca", "softmax"] = "nca"
    spatial: NonNegativeFloat = 5.0
    flat: NonNegativeFloat = 1.0
    balance_length: NonNegativeFloat = 0.125
    balance_lr: PositiveFloat = 0.05
    balance_steps: NonNegativeInt = 0

    def head(self, width: int, recipe: Recipe) -> Head:
        return CosineHead(width, self.proxies, scale=recipe.feature_norm or 1.0)

    def plan(self, task: Task) -> Iterator[Stage]:
        loss = NCA() if self.loss == "nca" else CrossEntropy()
        yield Grow()
        if task.first:
            yield Train(loss, task.schedule)
        else:
            growth = sqrt(task.n_classes / task.n_fresh)
            terms = (
                PooledDistillation(weight=growth * self.spatial),
                FeatureDistillation(weight=growth * self.flat),
            )
            main = Train(loss, task.schedule, terms, frozen=() if task.revisits else ("head.old",))
            yield main
            if self.balance_length:
                short = task.schedule.shortened(self.balance_length, self.balance_lr)
                short = short.but(min_steps=max(short.min_steps, self.balance_steps))
                yield Remember(self.selection, quota=max(task.exemplars))
                yield main.but(schedule=short, pool=Memory(), role="balance")
        yield Remember(self.selection, task.quota)


@dataclass(frozen=True)
class NCA(Loss):
    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        return functional.nca_loss(logits, batch.labels)


@dataclass(frozen=True)
class PooledDistillation(Term):
    needs_teacher = True

    def __call__(self, batch: Batch) -> Tensor:
        if not batch.student.maps:  # the backbone is frozen, so its maps are the teacher's
            return batch.student.logits.new_zeros(())
        return functional.pooled_distillation(batch.student.maps, batch.teacher.maps)
