from pydantic import NonNegativeFloat

from evenhand.core import Plan, Plugin, Task
from evenhand.parts.adjustments import AddLogPrior, adjusted


class CalibratedCrossEntropy(Plugin):
    """NeCa's calibration on any host: add the log prior to the logits in training.

    Zhang and Zhang, "NeCa: Network Calibration for Class Incremental Learning", Eq. 8.
    """

    name = "cce"

    mu: NonNegativeFloat = 1.0

    def rewrite(self, plan: Plan, task: Task) -> Plan:
        return adjusted(plan, task, AddLogPrior(self.mu))
