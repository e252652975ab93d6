from collections.abc import Callable
from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from evenhand.core import GradientRule, Plan, Plugin, Task
from evenhand.functional.perturbation import shifted
from evenhand.parts.gradients import with_gradient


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
