from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, PositiveFloat
from torch import Tensor

from evenhand import functional
from evenhand.core import (
    MODEL,
    TEACHER,
    Adjustment,
    Batch,
    Loss,
    Replay,
    Stage,
    Task,
    Term,
    Train,
)
from evenhand.parts.edits import Grow, Snapshot
from evenhand.parts.expansion import (
    AddBackbone,
    AuxiliaryCrossEntropy,
    DropAuxiliary,
    GrowAuxiliary,
)
from evenhand.parts.losses import CrossEntropy
from evenhand.parts.memory import Remember
from evenhand.parts.terms import Distillation

BOOSTED = "boosted"

Beta = Annotated[float, Field(ge=0, lt=1)]


class FOSTER(Replay):
    """Boost the model with a second backbone, then compress the two into one.

    Wang, Zhou, Ye and Zhan, ECCV 2022. The compressed model predicts, and the boosted one is scored
    beside it. Compression's length is a share of the main stage's: 130 epochs to 170.
    """

    name = "foster"

    beta1: Beta = 0.96
    beta2: Beta = 0.97
    temperature: PositiveFloat = 2.0
    compress_length: PositiveFloat = 0.765

    def plan(self, task: Task) -> Iterator[Stage]:
        if task.first:
            yield Grow()
            yield Train(CrossEntropy(), task.schedule)
            yield Remember(self.selection, task.quota)
            return
        terms: tuple[Term, ...] = (Distillation(self.temperature),)
        if not task.frozen:  # a frozen backbone's copy would add nothing
            terms += (AuxiliaryCrossEntropy(),)
            yield AddBackbone()
            yield GrowAuxiliary(task.n_classes)
        yield Grow()
        yield Train(CrossEntropy(), task.schedule, terms, (DivideByClassWeights(self.beta1),))
        yield DropAuxiliary()

        yield Snapshot(BOOSTED)
        yield Snapshot(MODEL, of=TEACHER)
        yield Grow()
        schedule = task.schedule.shortened(self.compress_length, lr=1).but(weight_decay=0.0)
        loss = BalancedDistillation(self.beta2, self.temperature)
        yield Train(loss, schedule, teacher=BOOSTED, role="compress")
        yield Remember(self.selection, task.quota, network=BOOSTED)


@dataclass(frozen=True)
class DivideByClassWeights(Adjustment):
    """z/ω: FOSTER's logit alignment."""

    beta: float

    rebalances = False  # only in part, and ItO's own tables add its margins on top

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        return logits / functional.effective_weights(batch.counts, self.beta)


@dataclass(frozen=True)
class BalancedDistillation(Loss):
    """The teacher's predictions, reweighted towards the scarce classes, in place of labels."""

    beta: float
    temperature: float

    softmax = "none"
    needs_teacher = True

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        weights = functional.effective_weights(batch.counts, self.beta)
        return functional.balanced_distillation(
            logits, batch.teacher.logits, weights, self.temperature
        )
