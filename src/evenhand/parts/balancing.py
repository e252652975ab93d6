"""Fitting a network's `Balance`."""

import warnings
from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand import functional
from evenhand.core import TEACHER, Edit, Task, Workbench
from evenhand.errors import EvenhandWarning
from evenhand.nets.balance import Balance
from evenhand.nets.heads import CorrectedHead, LinearHead

FRESH_SPREAD = 5.0  # wide, since plain replay leaves its new classes several logits ahead


@dataclass(frozen=True)
class FitBalance(Edit):
    """Fit a scale, an offset for the task's classes, and one for each task within `spread`."""

    spread: float

    def __call__(self, bench: Workbench) -> None:
        network, images = bench.state.model, bench.state.calibration
        network.balance = None
        fresh = torch.tensor(bench.task.fresh)
        if len(fresh[images.labels].unique()) < len(fresh.unique()):
            warnings.warn(
                "balance cannot weigh old classes against new, since those of one side had too few "
                "images to spare one. Give it classes of ten images or more.",
                EvenhandWarning,
                stacklevel=1,
            )
        if not len(images):
            return
        features = bench.features(images)
        labels, balance = images.labels.to(features.device), Balance(bench.task.n_classes)
        groups, spreads = self._groups(bench.task)
        for readout in network.readouts:
            scores = network.scores(features, readout)
            balance.set(readout, *functional.fit_balance(scores, labels, groups, spreads))
        network.balance = balance

    def _groups(self, task: Task) -> tuple[Tensor, Tensor]:
        ends = torch.tensor([*task.boundaries, task.n_classes])
        arrival = torch.bucketize(torch.arange(task.n_classes), ends, right=True)
        groups = torch.cat([torch.tensor(task.fresh)[:, None], torch.eye(len(ends))[arrival]], 1)
        return groups, torch.tensor([FRESH_SPREAD] + [self.spread] * len(ends))


@dataclass(frozen=True)
class CorrectTeacher(Edit):
    """Add the last task's offsets to a linear teacher's biases. Its scale stays as it is."""

    def __call__(self, bench: Workbench) -> None:
        teacher = bench.state.networks[TEACHER]
        head, balance = teacher.head, teacher.balance
        if balance is not None and isinstance(head, LinearHead):
            gain = head.pairs()[:, 0] if isinstance(head, CorrectedHead) else 1.0  # of the bias
            head.bias.add_(teacher.temperature * balance.shifts("cnn") / gain)
