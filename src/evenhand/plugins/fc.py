from pydantic import NonNegativeFloat

from evenhand.core import Plan, Plugin, Task
from evenhand.parts.adjustments import SubtractMargins, adjusted


class FeatureCalibration(Plugin):
    """ItO's feature calibration: a margin that the old classes must clear in training.

    Zhu, Cheng, Zhang and Liu, "Imitating the Oracle", Neural Networks, 2023, Eq. 2.
    """

    name = "fc"

    lam: NonNegativeFloat = 0.2

    def rewrite(self, plan: Plan, task: Task) -> Plan:
        return adjusted(plan, task, SubtractMargins(self.lam))
