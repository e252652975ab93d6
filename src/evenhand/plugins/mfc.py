from dataclasses import dataclass

from pydantic import PositiveFloat
from torch import Tensor

from evenhand import functional
from evenhand.core import Adjustment, Batch, Plan, Plugin, Task
from evenhand.parts.adjustments import adjusted


class MultiplicativeFeatureCalibration(Plugin):
    """ItO's multiplicative feature calibration: shrink the old logits in training.

    Zhu, Cheng, Zhang and Liu, "Imitating the Oracle", Neural Networks, 2023, Eq. 3.
    """

    name = "mfc"

    exponent: PositiveFloat = 1.0

    def rewrite(self, plan: Plan, task: Task) -> Plan:
        return adjusted(plan, task, ScaleOldLogits(self.exponent))


@dataclass(frozen=True)
class ScaleOldLogits(Adjustment):
    """α·z (ItO, Eq. 3), with α at most 1, as the paper assumes."""

    exponent: float

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        scales = functional.multiplicative_scales(batch.counts, batch.n_old, self.exponent)
        return logits * scales.clamp(max=1)
