from pydantic import NonNegativeFloat

from evenhand.core import Plan, Plugin, Task
from evenhand.parts.gradients import WorstCaseGradient, with_gradient


class WeightCalibration(Plugin):
    """ItO's weight calibration: step with the gradient at the worst nearby weights.

    Zhu, Cheng, Zhang and Liu, "Imitating the Oracle", Neural Networks, 2023, Eq. 5 to 7.
    The worst case is that of the host's whole loss, so distillation makes it forgetting-aware.
    """

    name = "wc"

    rho: NonNegativeFloat = 0.05

    def rewrite(self, plan: Plan, task: Task) -> Plan:
        return with_gradient(plan, WorstCaseGradient(self.rho))
