from pydantic import PositiveFloat

from evenhand.core import Plan, Plugin, Task
from evenhand.parts.adjustments import ScaleOldLogits, adjusted


class MultiplicativeFeatureCalibration(Plugin):
    """ItO's multiplicative feature calibration: shrink the old logits in training.

    Zhu, Cheng, Zhang and Liu, "Imitating the Oracle", Neural Networks, 2023, Eq. 3.
    """

    name = "mfc"

    exponent: PositiveFloat = 1.0

    def rewrite(self, plan: Plan, task: Task) -> Plan:
        return adjusted(plan, task, ScaleOldLogits(self.exponent))
