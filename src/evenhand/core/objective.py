"""The pieces of a loss. They read nothing back from the device, and their shapes are static."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from torch import Tensor

from evenhand.nets.network import Network, Outputs

# The classes that compete in a softmax: all of them, those within each group, or none.
Softmax = Literal["all", "groups", "none"]


@dataclass(frozen=True)
class Batch:
    """What one step knows."""

    network: Network  # the student, for terms that use its heads
    student: Outputs
    labels: Tensor
    counts: Tensor  # the stage's training images of each class
    n_old: int
    teacher_outputs: Outputs | None = None
    neighbours: Outputs | None = None  # the student's, without a gradient
    extras: Mapping[str, Tensor] = field(default_factory=dict)  # the state's
    epoch: Tensor | int = 0

    @property
    def teacher(self) -> Outputs:
        assert self.teacher_outputs is not None, "a part that reads the teacher sets needs_teacher"
        return self.teacher_outputs


@dataclass(frozen=True)
class Weighted:
    weight: float = field(default=1.0, kw_only=True)

    needs_teacher: ClassVar[bool] = False


@dataclass(frozen=True)
class Loss(Weighted, ABC):
    """A stage's one classification loss, and the only part that sees adjusted logits."""

    softmax: ClassVar[Softmax] = "all"

    @abstractmethod
    def __call__(self, logits: Tensor, batch: Batch) -> Tensor: ...


@dataclass(frozen=True)
class Term(Weighted, ABC):
    """Any further loss."""

    @abstractmethod
    def __call__(self, batch: Batch) -> Tensor: ...


@dataclass(frozen=True)
class Adjustment(ABC):
    """A change to the logits on their way to the classification loss."""

    rebalances: ClassVar[bool] = True  # whether it corrects for the shortage of old images
    additive: ClassVar[bool] = False  # whether it only shifts the logits

    @abstractmethod
    def __call__(self, logits: Tensor, batch: Batch) -> Tensor: ...
