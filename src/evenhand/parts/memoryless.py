"""Training when there is no image of any old class."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F

from evenhand.core import Edit, EditContext, Stage, Task, Term, Train
from evenhand.parts.losses import CrossEntropy, NewClassCrossEntropy

MISSED = 0.1  # the share of a lone class's own images that it is allowed to lose


def without_memory(task: Task, terms: tuple[Term, ...] = ()) -> Stage:
    """Cross-entropy among the new classes, unless that leaves out labels or teaches nothing."""
    if task.lone:
        return PlaceLoneClass()
    loss = CrossEntropy() if task.first or task.revisits else NewClassCrossEntropy()
    return Train(loss, task.schedule, terms)


@dataclass(frozen=True)
class PlaceLoneClass(Edit):
    """Point the new row along its class's mean feature, and raise it until it wins most of them.

    With no image to tell it apart from, any loss would give the new class every image.
    """

    def __call__(self, context: EditContext) -> None:
        head, features = context.state.model.head, context.features(context.data)
        direction = F.normalize(head.inputs(features).mean(dim=0), dim=0)
        head.set_rows(torch.tensor([-1]), head.row_norms()[:-1].mean() * direction[None])
        logits = head(features)
        lead = logits[:, -1] - logits[:, :-1].amax(dim=1)
        head.add_to_logits(F.pad(1e-3 - lead.quantile(MISSED)[None], (logits.shape[1] - 1, 0)))
