"""DDE's de-biasing: follow the mean feature in training, and take it out in prediction."""

from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand.core import Adjustment, Batch, Edit, Term, Workbench
from evenhand.nets.drift import Drift


@dataclass(frozen=True)
class StartDrift(Edit):
    """The latest direction becomes the earlier one, and a new one starts at zero."""

    alpha: float
    beta: float

    def __call__(self, bench: Workbench) -> None:
        network, earlier = bench.state.model, bench.state.model.drift
        network.drift = Drift(network.backbone.width, self.alpha, self.beta)
        if earlier is not None:  # the features may have grown wider since
            network.drift.directions[0, : earlier.directions.shape[1]] = earlier.directions[1]


@dataclass(frozen=True)
class FollowDrift(Term):
    """Adds nothing to the loss. Each step sets h ← 0.9·h + the batch's mean feature."""

    def __call__(self, batch: Batch) -> Tensor:
        assert batch.network.drift is not None
        with torch.no_grad():
            batch.network.drift.directions[1].mul_(0.9).add_(batch.student.features.mean(dim=0))
        return batch.student.logits.new_zeros(())


@dataclass(frozen=True)
class RemoveDrift(Adjustment):
    """The correction that prediction makes, so that a stage can fit its α and β."""

    rebalances = False

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        assert batch.network.drift is not None
        return logits - batch.network.drift(batch.student.features, batch.network.head)
