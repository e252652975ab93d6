"""The processes that `torchrun` started. Each runs the whole plan, on its share of every batch."""

import atexit
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from importlib import import_module
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from evenhand.errors import EvenhandError, SettingsError

T = TypeVar("T")


@dataclass(frozen=True)
class World:
    """With one process, every method here does the plain thing."""

    rank: int = 0
    size: int = 1

    @staticmethod
    @cache
    def current() -> "World":
        if not (dist.is_available() and dist.is_torchelastic_launched()):
            return ALONE
        if not dist.is_initialized():
            # Optimisers import this, and its default arguments then hold on to the process group.
            # If that outlives `destroy_process_group`, its threads can abort Python's exit.
            import_module("torch.distributed.nn")
            backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
            dist.init_process_group(backend, timeout=_timeout())
            atexit.register(dist.destroy_process_group)
        return World(dist.get_rank(), dist.get_world_size())

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def once(self, work: Callable[[], T]) -> T:
        """When all have arrived, the leader does `work`. All get its result, or its refusal."""
        if self.size == 1:
            return work()
        with _together():
            dist.all_reduce(torch.zeros(()))
        outcome: list[T | EvenhandError | None] = [None]
        if self.leads:
            try:
                outcome[0] = work()
            except EvenhandError as error:
                outcome[0] = error
        with _together("the first, which was working alone or waiting for another run's lock"):
            dist.broadcast_object_list(outcome, device=torch.device("cpu"))
        if isinstance(outcome[0], EvenhandError):
            raise outcome[0]
        return outcome[0]  # type: ignore[return-value]

    @contextmanager
    def holding(self, lock: AbstractContextManager[None]) -> Iterator[None]:
        """The leader holds `lock` for all."""
        with ExitStack() as stack:
            self.once(lambda: stack.enter_context(lock))
            yield

    @torch.no_grad()
    def average(self, tensors: Iterable[Tensor]) -> None:
        """Replace each floating-point tensor by its mean over the processes, in one message."""
        if self.size == 1 or not (parts := [t for t in tensors if t.is_floating_point()]):
            return
        joined = torch.cat([part.flatten() for part in parts])
        with _together():
            dist.all_reduce(joined)
        for part, total in zip(parts, joined.split([p.numel() for p in parts]), strict=True):
            part.copy_(total.view(part.shape) / self.size)

    def share(self, batch_size: int) -> "Share":
        mine = len(range(self.rank, batch_size, self.size))
        return Share(self, mine * self.size / batch_size)


@dataclass(frozen=True)
class Share:
    """One process's part of each batch. `weight` is its size against an equal part's."""

    world: World
    weight: float

    def of(self, order: Tensor) -> Tensor:
        """Of a table of steps×batch. A process with no part takes one that weighs nothing."""
        return order[:, self.world.rank :: self.world.size] if self.weight else order[:, :1]

    def backward(self, loss: Tensor, weights: Iterable[Tensor]) -> Tensor:
        """Leave the whole batch's gradient on `weights`, and return the whole batch's loss."""
        loss = loss if self.weight == 1 else self.weight * loss
        loss.backward()
        loss = loss.detach()
        if self.world.size > 1:
            self.world.average([loss, *(w.grad for w in weights if w.grad is not None)])
        return loss


ALONE = World()
WHOLE = Share(ALONE, 1.0)


def _timeout() -> timedelta:
    """How long a process waits for another."""
    minutes = os.environ.get("EVENHAND_WAIT_MINUTES") or "30"
    if not re.fullmatch(r"\d{1,6}(\.\d+)?", minutes) or not float(minutes):
        raise SettingsError(
            f"Bad EVENHAND_WAIT_MINUTES = {minutes!r}. Give a number above 0 and below a million."
        )
    return timedelta(minutes=float(minutes))


@contextmanager
def _together(awaited: str = "another, which is slower or stuck") -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if "Timed out waiting" in str(error):  # gloo has no class of error for it
            raise EvenhandError(
                f"This process gave up waiting for {awaited}. What was saved is intact: raise "
                "EVENHAND_WAIT_MINUTES, and run the same command again to resume."
            ) from error
        raise EvenhandError(
            "Another process of this run has stopped, or cannot be reached. What was saved is "
            "intact: run the same command again to resume."
        ) from error
