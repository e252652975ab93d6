from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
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
    With `frozen_rows` it also moves the head's frozen rows, as the authors' code does.
    """

    name = "wc"

    rho: NonNegativeFloat = 0.05
    frozen_rows: bool = False

    def rewrite(self, plan: Plan, task: Task) -> Plan:
        return with_gradient(plan, WorstCaseGradient(self.rho, self.frozen_rows))


@dataclass(frozen=True)
class WorstCaseGradient(GradientRule):
    """The gradient at the worst weights within a distance ρ (ItO, Eq. 5 and 6)."""

    rho: float
    frozen_rows: bool = False

    @property
    def passes(self) -> int:
        return 2

    def __call__(self, backward: Callable[[], Tensor], network: nn.Module) -> Tensor:
        rows = network.get_submodule("head").parameters() if self.frozen_rows else ()
        with _unfrozen(rows):  # for the first gradient only, so the optimiser never sees theirs
            loss = backward()
        with perturbed_weights(network, self.rho):
            backward()
        return loss


@contextmanager
def _unfrozen(weights: Iterable[Tensor]) -> Iterator[None]:
    frozen = [weight.requires_grad_() for weight in weights if not weight.requires_grad]
    try:
        yield
    finally:
        for weight in frozen:
            weight.requires_grad_(False)
