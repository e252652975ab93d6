"""Pools and samplers other than the plain shuffle of D ∪ M."""

from dataclasses import dataclass

import torch

from evenhand.core import Pool
from evenhand.core.feeding import shuffled, topped_up
from evenhand.data.examples import Examples


@dataclass(frozen=True)
class Memory(Pool):
    """The exemplars alone.

    Examples:
        >>> from evenhand.extend import CrossEntropy, Schedule, Train
        >>> stage = Train(CrossEntropy(), Schedule(), pool=Memory(), role="balance")
    """

    def __call__(self, data: Examples, memory: Examples) -> Examples:
        return topped_up(memory, memory)


@dataclass(frozen=True)
class Balanced(Pool):
    """`per_class` random images of each class. A class with fewer repeats them.

    Examples:
        >>> from evenhand.extend import CrossEntropy, Schedule, Train
        >>> stage = Train(CrossEntropy(), Schedule(), pool=Balanced(20), role="balance")
    """

    per_class: int

    def __call__(self, data: Examples, memory: Examples) -> Examples:
        groups = [group for _, group in (data + memory).by_class()]
        return Examples.join(
            [g[shuffled(torch.arange(len(g)), 1, self.per_class)[0]] for g in groups]
        )
