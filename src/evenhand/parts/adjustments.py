"""Changes to the logits that only the classification loss sees."""

from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand import functional
from evenhand.core import Adjustment, Batch, Plan, Task
from evenhand.core.plan import rewrite_main


@dataclass(frozen=True)
class AddLogPrior(Adjustment):
    """z + μ·log p (NeCa, Eq. 8)."""

    mu: float

    additive = True

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        return logits + self.mu * functional.log_prior(batch.counts)


@dataclass(frozen=True)
class SubtractMargins(Adjustment):
    """z − β (ItO, Eq. 2).

    The paper assumes far more new images than exemplars, and its β stays large when there are not.
    So β is kept between 0 and twice the log of the real imbalance, which no protocol of the paper
    reaches.
    """

    lam: float

    additive = True

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        margins = functional.additive_margins(batch.counts, batch.n_old, self.lam)
        imbalance = -functional.multiplicative_scales(batch.counts, batch.n_old).log()
        return logits - torch.minimum(margins, 2 * imbalance).relu()


@dataclass(frozen=True)
class ScaleOldLogits(Adjustment):
    """α·z (ItO, Eq. 3), with α at most 1, as the paper assumes."""

    exponent: float

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        scales = functional.multiplicative_scales(batch.counts, batch.n_old, self.exponent)
        return logits * scales.clamp(max=1)


@dataclass(frozen=True)
class DivideByClassWeights(Adjustment):
    """z/ω: FOSTER's logit alignment."""

    beta: float

    rebalances = False  # only in part, and ItO's own tables add its margins on top

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        return logits / functional.effective_weights(batch.counts, self.beta)


@dataclass(frozen=True)
class SubtractFromTrueClass(Adjustment):
    """z_y − m, with one m for all classes, as in CosFace."""

    margin: float

    rebalances = False

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        own = torch.arange(logits.shape[1], device=logits.device) == batch.labels[:, None]
        return logits - self.margin * own


def adjusted(plan: Plan, task: Task, adjustment: Adjustment) -> Plan:
    """`plan` with `adjustment` in its main stage, from the second task on."""
    if task.first:
        return plan
    return rewrite_main(plan, lambda main: main.but(adjustments=(*main.adjustments, adjustment)))
