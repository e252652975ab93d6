"""BiC's second stage: the pair (α, β) of a `CorrectedHead`."""

from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand.core import Batch, Edit, Term, Workbench
from evenhand.nets.heads import CorrectedHead


@dataclass(frozen=True)
class AttachPair(Edit):
    """Let the pair correct the classes that the task brought images of."""

    def __call__(self, bench: Workbench) -> None:
        head = bench.state.model.head
        assert isinstance(head, CorrectedHead)
        head.latest.copy_(torch.tensor(bench.task.fresh))


@dataclass(frozen=True)
class ShiftPenalty(Term):
    """β²."""

    def __call__(self, batch: Batch) -> Tensor:
        assert isinstance(batch.network.head, CorrectedHead)
        return batch.network.head.pair[1].square()
