"""Pools and samplers other than the plain shuffle of D ∪ M."""

from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand.config import Schedule
from evenhand.core import Pool, Sampler
from evenhand.core.feeding import shuffled, steps_for, topped_up
from evenhand.data.examples import Examples


@dataclass(frozen=True)
class Memory(Pool):
    """The exemplars alone."""

    def __call__(self, data: Examples, memory: Examples) -> Examples:
        return topped_up(memory, memory)


@dataclass(frozen=True)
class Balanced(Pool):
    """`per_class` random images of each class. A class with fewer repeats them."""

    per_class: int

    def __call__(self, data: Examples, memory: Examples) -> Examples:
        groups = [group for _, group in (data + memory).by_class()]
        return Examples.join(
            [g[shuffled(torch.arange(len(g)), 1, self.per_class)[0]] for g in groups]
        )


@dataclass(frozen=True)
class Validation(Pool):
    """`per_class` images of each class or, with `rest`, all the others.

    They are chosen by digest, which is as good as at random and the same for every stage. A small
    class sets aside half of its images and repeats them, and a single image is on both sides.
    """

    per_class: int
    rest: bool = False

    def __call__(self, data: Examples, memory: Examples) -> Examples:
        kept = []
        for _, group in (data + memory).by_class():
            order, aside = group.ids.argsort(stable=True), min(self.per_class, len(group) // 2)
            repeated = order[torch.arange(self.per_class) % max(1, aside)]
            kept.append(group[order[aside:] if self.rest else repeated])
        return topped_up(Examples.join(kept), memory) if self.rest else Examples.join(kept)


@dataclass(frozen=True)
class SeparateReplay(Sampler):
    """An epoch is one pass over the new images, and each batch gains `ratio` as many exemplars."""

    ratio: float

    def __call__(self, fresh: Tensor, schedule: Schedule) -> Tensor:
        new, old = fresh.nonzero()[:, 0], (~fresh).nonzero()[:, 0]
        size = min(schedule.batch_size, len(new))
        steps, replayed = steps_for(len(new), size, schedule), max(1, round(self.ratio * size))
        return torch.cat([shuffled(new, steps, size), shuffled(old, steps, replayed)], dim=1)
