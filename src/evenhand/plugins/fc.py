from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from evenhand import functional
from evenhand.core import Adjustment, Batch, Plan, Plugin, Task
from evenhand.parts.adjustments import adjusted


class FeatureCalibration(Plugin):
    """ItO's feature calibration: a margin that the old classes must clear in training.

    Zhu, Cheng, Zhang and Liu, "Imitating the Oracle", Neural Networks, 2023, Eq. 2.
    """

    name = "fc"

    lam: NonNegativeFloat = 0.2

    def rewrite(self, plan: Plan, task: Task) -> Plan:
        return adjusted(plan, task, SubtractMargins(self.lam))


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
