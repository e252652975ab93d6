"""A plan is a sequence of stages. It holds no tensors, so it can be printed, checked and hashed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, Self, TypeVar

from torch import Tensor, nn

from evenhand.config import Schedule
from evenhand.core.feeding import Pool, Sampler, Views
from evenhand.core.objective import Adjustment, Batch, Loss, Term
from evenhand.core.state import MODEL, TEACHER, State
from evenhand.core.task import Task
from evenhand.data.examples import Examples
from evenhand.nets.backbone import Backbone
from evenhand.nets.per_class import PerClassModule

_Module = TypeVar("_Module", bound=PerClassModule)


@dataclass(frozen=True)
class GradientRule:
    """Leaves a step's gradient on the weights. This one takes the plain gradient.

    Examples:
        >>> @dataclass(frozen=True)
        ... class Clipped(GradientRule):
        ...     def __call__(self, backward, network):
        ...         loss = backward()
        ...         nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        ...         return loss
    """

    @property
    def passes(self) -> int:
        """How often it calls `backward`."""
        return 1

    def __call__(self, backward: Callable[[], Tensor], network: nn.Module) -> Tensor:
        """`backward` runs the batch forwards and backwards, and returns its loss."""
        return backward()


@dataclass(frozen=True)
class Train:
    """A run of the optimiser over the model, on `loss` after `adjustments`, plus `terms`.

    Attributes:
        gradient: How the gradient is taken.
        pool: Which examples it trains on.
        sampler: In what order.
        views: How they become inputs.
        frozen: Parameters or modules, by name. They get no gradient or decay.
        teacher: The name of the network that terms compare with.
        role: Plug-ins change the "main" stage.

    Examples:
        >>> from evenhand.extend import CrossEntropy, Distillation
        >>> stage = Train(CrossEntropy(), Schedule(epochs=10), terms=(Distillation(2.0),))
        >>> stage.needs_teacher
        True
    """

    loss: Loss
    schedule: Schedule
    terms: tuple[Term, ...] = ()
    adjustments: tuple[Adjustment, ...] = ()
    gradient: GradientRule = GradientRule()
    pool: Pool = Pool()
    sampler: Sampler = Sampler()
    views: Views = Views()
    frozen: tuple[str, ...] = ()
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
        total = _weighted(self.loss, self.loss(logits, batch), batch)
        for term in self.terms:
            total = total + _weighted(term, term(batch), batch)
        return total

    def but(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return replace(self, **changes)


def _weighted(part: Loss | Term, value: Tensor, batch: Batch) -> Tensor:
    """The part's share of the objective, which is also noted under the name of its class."""
    name, value = type(part).__name__, part.weight * value
    batch.losses[name] = value.detach() + batch.losses.get(name, 0)
    return value


class Features(Protocol):
    def __call__(self, examples: Examples, network: str = MODEL) -> Tensor:
        """A network's features of un-augmented examples, on its device."""


@dataclass
class EditContext:
    """What an edit works with.

    Attributes:
        state: All that has been learned so far.
        task: The facts of this task.
        data: The task's training images. Later stages see it if an edit replaces it.
        features: A function from examples to the model's features of them, without augmentation.
            They are on the device, while labels and running sums are on the CPU.

    Examples:
        >>> def mean_feature(context: EditContext) -> Tensor:
        ...     return context.features(context.data).mean(dim=0)
    """

    state: State
    task: Task
    data: Examples
    features: Features

    def statistic(self, kind: type[_Module], width: int | None = None) -> _Module:
        """The state's running sums of that kind, with a row for each class up to this task's.

        They are made on first use, for features of `width`, which is by default the backbone's.
        """
        self.state.statistics.grow_to(self.task.n_classes)
        return self.state.statistics.module(kind, width or self.state.model.backbone.width)


@dataclass(frozen=True)
class Edit(ABC):
    """A change to the state without gradients.

    A resumed task repeats its edits, so they take randomness from torch's seeded generator only.

    Examples:
        >>> @dataclass(frozen=True)
        ... class UnitRows(Edit):
        ...     def __call__(self, context):
        ...         head = context.state.model.head
        ...         head.scale_rows(1 / head.row_norms())
    """

    @abstractmethod
    def __call__(self, context: EditContext, /) -> None: ...

    def check(self, backbone: Backbone) -> None:  # noqa: B027 - most edits take any
        """Raise `SettingsError` if a new model cannot start from `backbone`, before any work."""


Stage = Train | Edit
"""One entry of a plan."""

Plan = Sequence[Stage]
"""The stages of one task, in order."""


def trains_backbone(plan: Plan) -> bool:
    return any(isinstance(stage, Train) and stage.schedule.unfreeze != 0 for stage in plan)


def rewrite_main(plan: Plan, change: Callable[[Train], Train]) -> Plan:
    """`plan` with `change` made to its main training stage.

    Examples:
        >>> from evenhand.extend import CrossEntropy, Grow
        >>> plan = [Grow(), Train(CrossEntropy(), Schedule())]
        >>> rewrite_main(plan, lambda main: main.but(frozen=("head.bias",)))[1].frozen
        ('head.bias',)
    """
    return [
        change(stage) if isinstance(stage, Train) and stage.role == "main" else stage
        for stage in plan
    ]
