"""A plan is a sequence of stages. It holds no tensors, so it can be printed, checked and hashed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, Self

from torch import Tensor, nn

from evenhand.config import Schedule
from evenhand.core.feeding import Pool, Sampler, Views
from evenhand.core.objective import Adjustment, Batch, Loss, Term
from evenhand.core.state import MODEL, TEACHER, State
from evenhand.core.task import Task
from evenhand.data.examples import Examples


@dataclass(frozen=True)
class GradientRule:
    """Leaves a step's gradient on the weights. This one takes the plain gradient."""

    @property
    def passes(self) -> int:
        """How often it calls `backward`."""
        return 1

    def __call__(self, backward: Callable[[], Tensor], network: nn.Module) -> Tensor:
        """`backward` runs the batch forwards and backwards, and returns its loss."""
        return backward()


@dataclass(frozen=True)
class Train:
    """A run of the optimiser over the model, on `loss` after `adjustments`, plus `terms`."""

    loss: Loss
    schedule: Schedule
    terms: tuple[Term, ...] = ()
    adjustments: tuple[Adjustment, ...] = ()
    gradient: GradientRule = GradientRule()
    pool: Pool = Pool()
    sampler: Sampler = Sampler()
    views: Views = Views()
    frozen: tuple[str, ...] = ()  # parameters or modules, by name: they get no gradient or decay
    teacher: str = TEACHER
    role: Literal["main", "balance", "compress"] = "main"

    @property
    def needs_teacher(self) -> bool:
        losses = (self.loss, *self.terms)
        return self.views.needs_teacher or any(loss.needs_teacher for loss in losses)

    def objective(self, batch: Batch) -> Tensor:
        logits = batch.student.logits
        for adjust in self.adjustments:
            logits = adjust(logits, batch)
        total = self.loss.weight * self.loss(logits, batch)
        for term in self.terms:
            total = total + term.weight * term(batch)
        return total

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)


class Features(Protocol):
    def __call__(self, examples: Examples, network: str = MODEL) -> Tensor:
        """A network's features of un-augmented examples, on its device."""


@dataclass(frozen=True)
class Workbench:
    """What an edit works with."""

    state: State
    task: Task
    data: Examples  # the task's training images
    features: Features


@dataclass(frozen=True)
class Edit(ABC):
    """A change to the state without gradients.

    A resumed task repeats its edits, so they take randomness from torch's seeded generator only.
    """

    @abstractmethod
    def __call__(self, bench: Workbench) -> None: ...


Stage = Train | Edit
Plan = Sequence[Stage]


def trains_backbone(plan: Plan) -> bool:
    return any(isinstance(stage, Train) and stage.schedule.unfreeze != 0 for stage in plan)


def rewrite_main(plan: Plan, change: Callable[[Train], Train]) -> Plan:
    """`plan` with `change` made to its main training stage."""
    return [
        change(stage) if isinstance(stage, Train) and stage.role == "main" else stage
        for stage in plan
    ]
