from dataclasses import dataclass

from pydantic import NonNegativeFloat
from torch import Tensor

from evenhand import functional
from evenhand.core import Batch, Plan, Plugin, Task, Term
from evenhand.core.plan import rewrite_main
from evenhand.errors import SettingsError


class ClasswiseDecorrelation(Plugin):
    """Spread each class's features evenly in the first task, as joint training would.

    Shi et al., "Mimicking the Oracle", CVPR 2022. `eta` suits about 2.5 images of a class a batch.
    """

    name = "cwd"

    eta: NonNegativeFloat = 0.5

    def rewrite(self, plan: Plan, task: Task) -> Plan:
        if not task.first:
            return plan
        if task.frozen:
            raise SettingsError(
                "cwd shapes the backbone's features, and this backbone is frozen. "
                "Leave it out, or train some blocks with --set recipe.unfreeze=2."
            )
        term = Decorrelation(weight=self.eta)
        return rewrite_main(plan, lambda main: main.but(terms=(*main.terms, term)))


@dataclass(frozen=True)
class Decorrelation(Term):
    def __call__(self, batch: Batch) -> Tensor:
        return functional.class_decorrelation(batch.student.features, batch.labels)
