from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from evenhand.core import Adjustment, Batch, Plan, Plugin, Task
from evenhand.core.checks import require_softmax
from evenhand.parts.adjustments import adjusted


class ConstantMargin(Plugin):
    """ItO's control for fc: one margin for all classes, old and new.

    Zhu, Cheng, Zhang and Liu, "Imitating the Oracle", Neural Networks, 2023, Fig. 10. The paper
    does not give its size.
    """

    name = "margin"

    size: NonNegativeFloat = 3.0

    def rewrite(self, plan: Plan, task: Task) -> Plan:
        require_softmax(plan, self.name)
        return adjusted(plan, task, SubtractFromTrueClass(self.size))


@dataclass(frozen=True)
class SubtractFromTrueClass(Adjustment):
    """z_y − m, with one m for all classes, as in CosFace."""

    margin: float

    rebalances = False

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        own = torch.arange(logits.shape[1], device=logits.device) == batch.labels[:, None]
        return logits - self.margin * own
