from collections.abc import Callable
from dataclasses import dataclass

from pydantic import NonNegativeFloat
from torch import Tensor, nn

from evenhand.core import GradientRule, Plan, Plugin, Task
from evenhand.functional.perturbation import perturbed_weights
from evenhand.parts.gradients import with_gradient


class WeightCalibration(Plugin):
    """ItO's weight calibration: step with the gradient at the worst nearby weights.

    Zhu, Cheng, Zhang and Liu, "Imitating the Oracle", Neural Networks, 2023, Eq. 5 to 7.
    The worst case is that of the host's whole loss, so distillation makes it forgetting-aware.
    """

    name = "wc"

    rho: NonNegativeFloat = 0.05

    def rewrite(self, plan: Plan, task: Task) -> Plan:
        return with_gradient(plan, WorstCaseGradient(self.rho))


@dataclass(frozen=True)
class WorstCaseGradient(GradientRule):
    """The gradient at the worst weights within a distance ρ (ItO, Eq. 5 and 6)."""

    rho: float

    @property
    def passes(self) -> int:
        return 2

    def __call__(self, backward: Callable[[], Tensor], network: nn.Module) -> Tensor:
        loss = backward()
        with perturbed_weights(network, self.rho):
            backward()
        return loss
