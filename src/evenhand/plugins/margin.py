from pydantic import NonNegativeFloat

from evenhand.core import Plan, Plugin, Task
from evenhand.core.checks import require_softmax
from evenhand.parts.adjustments import SubtractFromTrueClass, adjusted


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
