"""Changes to the logits that only the classification loss sees."""

from dataclasses import dataclass

from torch import Tensor

from evenhand import functional
from evenhand.core import Adjustment, Batch, Plan, Task
from evenhand.core.plan import rewrite_main


@dataclass(frozen=True)
class AddLogPrior(Adjustment):
    """z + μ·log p (NeCa, Eq. 8).

    Examples:
        >>> from evenhand.extend import CrossEntropy, Schedule, Train
        >>> stage = Train(CrossEntropy(), Schedule(), adjustments=(AddLogPrior(mu=1.0),))
    """

    mu: float

    additive = True

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        return logits + self.mu * functional.log_prior(batch.counts)


def adjusted(plan: Plan, task: Task, adjustment: Adjustment) -> Plan:
    """`plan` with `adjustment` in its main stage, from the second task on."""
    if task.first:
        return plan
    return rewrite_main(plan, lambda main: main.but(adjustments=(*main.adjustments, adjustment)))
