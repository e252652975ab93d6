"""From a task's images to a step's input: which examples, in what order, and shown how."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from math import ceil
from typing import ClassVar, NamedTuple, Protocol

import torch
from torch import Tensor

from evenhand.config import Schedule
from evenhand.data.examples import Examples


@dataclass(frozen=True)
class Pool:
    """The examples of a stage. This one is the task's images and the exemplars, D ∪ M.

    Attributes:
        top_up: Whether to repeat a class that has far fewer images than others have exemplars.

    Examples:
        >>> @dataclass(frozen=True)
        ... class NewOnly(Pool):
        ...     def __call__(self, data, memory):
        ...         return data
    """

    top_up: bool = field(default=True, kw_only=True)

    def __call__(self, data: Examples, memory: Examples) -> Examples:
        return topped_up(data + memory, memory) if self.top_up else data + memory


def topped_up(examples: Examples, memory: Examples) -> Examples:
    """Repeat each class that has at most half as many examples as a usual class has exemplars.

    Methods assume that the new classes outnumber the old, and would lose a class of a few images.
    No protocol of the papers has one.
    """
    if not len(memory):
        return examples
    usual = memory.labels.unique(return_counts=True)[1].median()
    repeats = (usual // examples.labels.bincount()[examples.labels]).clamp(min=1)
    return examples[torch.arange(len(examples)).repeat_interleave(repeats)]


@dataclass(frozen=True)
class Sampler:
    """An epoch's batches, as a table of rows with a line for each step. This one shuffles.

    Examples:
        >>> Sampler()(torch.ones(10, dtype=torch.bool), Schedule(batch_size=4)).shape
        torch.Size([3, 4])
    """

    def __call__(self, fresh: Tensor, schedule: Schedule) -> Tensor:
        """`fresh` says of each example whether the task brought images of its class."""
        size = min(schedule.batch_size, max(2, len(fresh)))  # batch norm needs two
        return shuffled(torch.arange(len(fresh)), steps_for(len(fresh), size, schedule), size)


def steps_for(count: int, size: int, schedule: Schedule) -> int:
    """The steps of an epoch: enough to show `count` examples, and to reach `min_steps` in all."""
    return ceil(max(count / size, schedule.min_steps / schedule.epochs))


def shuffled(rows: Tensor, steps: int, size: int) -> Tensor:
    """`rows` as steps×size. A fresh shuffle fills the last batch, so no step is a sliver."""
    rounds = ceil(steps * size / len(rows))
    order = torch.cat([torch.randperm(len(rows)) for _ in range(rounds)])
    return rows[order[: steps * size]].view(steps, size)


class Feed(Protocol):
    """A stage's examples. Inputs are uint8 pixels, or a frozen backbone's features."""

    labels: Tensor
    fresh: Tensor
    on_features: bool

    def batches(self, order: Iterable[Tensor]) -> Iterator[Tensor]:
        """The inputs at each vector of rows, on the device and not yet augmented."""

    def augment(self, inputs: Tensor) -> Tensor: ...

    def teacher_features(self, inputs: Tensor) -> Tensor: ...


class Minibatch(NamedTuple):
    """What one step is given.

    Attributes:
        inputs: uint8 pixels, N×H×W×3, or a frozen backbone's features, N×width.
        labels: The position of each image's class.
        neighbours: Extra inputs, k for each image, that pass without a gradient.

    Examples:
        >>> len(Minibatch(torch.zeros(4, 8, 8, 3, dtype=torch.uint8), torch.arange(4)).labels)
        4
    """

    inputs: Tensor
    labels: Tensor
    neighbours: Tensor | None = None


@dataclass(frozen=True)
class Views:
    """What the network is shown in an epoch. This one shows each example once, augmented.

    Examples:
        >>> @dataclass(frozen=True)
        ... class Twice(Views):
        ...     copies = 2
        ...
        ...     def change(self, given, augment):
        ...         inputs = torch.cat([augment(given.inputs), augment(given.inputs)])
        ...         return Minibatch(inputs, given.labels.repeat(2))
    """

    needs_teacher: ClassVar[bool] = False
    copies: ClassVar[int] = 1  # of each example that are trained on

    @property
    def extra_inputs(self) -> int:
        """The inputs, for each example, that pass without a gradient."""
        return 0

    def __call__(self, feed: Feed, order: Tensor) -> Iterator[Minibatch]:
        """What each step is given. This may work on the host."""
        labels = feed.labels[order.to(feed.labels.device)]
        return map(Minibatch, feed.batches(order), labels)

    def change(self, given: Minibatch, augment: Callable[[Tensor], Tensor]) -> Minibatch:
        """What the step makes of that. This stays on the device."""
        return given._replace(inputs=augment(given.inputs))
