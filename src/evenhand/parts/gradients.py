"""Gradient rules other than the plain one."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from evenhand.core import GradientRule
from evenhand.functional import perturbed_weights


@dataclass(frozen=True)
class WorstCaseGradient(GradientRule):
    """The gradient at the worst weights within a distance ρ (ItO, Eq. 5 and 6)."""

    rho: float

    def __call__(self, backward: Callable[[], Tensor], network: nn.Module) -> Tensor:
        loss = backward()
        with perturbed_weights(network, self.rho):
            backward()
        return loss
