from pydantic import NonNegativeFloat, PositiveInt

from evenhand.core import Plan, Plugin, Task
from evenhand.parts.gradients import NoisyWeightsGradient, with_gradient


class WeightNoise(Plugin):
    """ItO's control for wc: random noise on the weights in place of the worst case.

    Zhu, Cheng, Zhang and Liu, "Imitating the Oracle", Neural Networks, 2023, Eq. 4 and Fig. 9. The
    paper gives neither setting. Two draws cost what wc does.
    """

    name = "noise"

    sigma: NonNegativeFloat = 0.01
    draws: PositiveInt = 2

    def rewrite(self, plan: Plan, task: Task) -> Plan:
        return with_gradient(plan, NoisyWeightsGradient(self.sigma, self.draws))
