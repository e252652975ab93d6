"""Gradient rules other than the plain one."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from evenhand.core import GradientRule, Plan, Train
from evenhand.core.plan import rewrite_main
from evenhand.errors import SettingsError
from evenhand.functional.perturbation import perturbed_weights, shifted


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


@dataclass(frozen=True)
class NoisyWeightsGradient(GradientRule):
    """The mean gradient over `draws` Gaussian shifts of the weights (ItO, Eq. 4)."""

    sigma: float
    draws: int

    @property
    def passes(self) -> int:
        return self.draws

    def __call__(self, backward: Callable[[], Tensor], network: nn.Module) -> Tensor:
        weights = [weight for weight in network.parameters() if weight.requires_grad]
        losses = []
        for draw in range(self.draws):
            noise = [self.sigma * torch.randn_like(weight) for weight in weights]
            # Batch norm counts the batch once.
            with shifted(weights, noise, restoring=network.buffers() if draw else ()):
                losses.append(backward())
        torch._foreach_div_([w.grad for w in weights if w.grad is not None], self.draws)
        return torch.stack(losses).mean()


def with_gradient(plan: Plan, rule: GradientRule) -> Plan:
    """`plan` with `rule` in its main stage."""

    def change(main: Train) -> Train:
        if main.gradient != GradientRule():
            raise SettingsError(
                "Two plug-ins each say how to take the gradient, as wc and noise do. Keep one."
            )
        return main.but(gradient=rule)

    return rewrite_main(plan, change)
