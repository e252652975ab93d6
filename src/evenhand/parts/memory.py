"""Keeping exemplars."""

from dataclasses import dataclass

import torch

from evenhand.core import MODEL, Edit, Workbench
from evenhand.core.method import Selection
from evenhand.data.examples import Examples
from evenhand.functional import herd
from evenhand.parts.edits import mean_direction


@dataclass(frozen=True)
class Remember(Edit):
    """Keep `quota` images of each class, or all of them, and their mean for the NME read-out.

    A class with images in this task chooses afresh, among those and its exemplars. Any other keeps
    the first of its exemplars, which were chosen best first.
    """

    selection: Selection
    quota: int | None
    network: str = MODEL  # whose features are herded

    def __call__(self, bench: Workbench) -> None:
        state, kept = bench.state, []
        for label, candidates in (state.memory.without(bench.data) + bench.data).by_class():
            if self.quota is not None and bench.task.images[label]:
                kept.append(candidates[self._choose(candidates, self.quota, bench)])
            else:
                kept.append(candidates[: self.quota])
        state.memory = Examples.join(kept).loaded()
        features = bench.features(state.memory).split([len(group) for group in kept])
        state.model.means = torch.stack([mean_direction(rows) for rows in features])

    def _choose(self, candidates: Examples, quota: int, bench: Workbench) -> torch.Tensor:
        if self.selection == "herding":
            return herd(bench.features(candidates, self.network), quota).cpu()
        return torch.randperm(len(candidates))[:quota]
