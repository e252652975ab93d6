from pydantic import NonNegativeFloat

from evenhand.core import Plan, Plugin, Task
from evenhand.core.plan import rewrite_main
from evenhand.parts.gradients import WorstCaseGradient


class WeightCalibration(Plugin):
    """ItO's weight calibration: step with the gradient at the worst nearby weights.

    Zhu, Cheng, Zhang and Liu, "Imitating the Oracle", Neural Networks, 2023, Eq. 5 to 7.
    The worst case is that of the host's whole loss, so distillation makes it forgetting-aware.
    """

    name = "wc"

    rho: NonNegativeFloat = 0.05

    def rewrite(self, plan: Plan, task: Task) -> Plan:
        return rewrite_main(plan, lambda main: main.but(gradient=WorstCaseGradient(self.rho)))
