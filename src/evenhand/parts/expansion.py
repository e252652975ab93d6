"""Growing a network by a backbone, and the auxiliary head that trains the new one."""

from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor, nn

from evenhand.core import Batch, Edit, Term, Workbench
from evenhand.nets.heads import LinearHead
from evenhand.nets.stacked import Stacked


@dataclass(frozen=True)
class AddBackbone(Edit):
    """Freeze the backbones so far and add a copy of the last. The head gains random columns."""

    def __call__(self, bench: Workbench) -> None:
        network, narrow = bench.state.model, bench.state.model.head
        assert isinstance(narrow, LinearHead)
        network.backbone = Stacked.after(network.backbone)
        network.head = LinearHead(network.backbone.width, feature_norm=narrow.feature_norm)
        network.head.grow(len(narrow.weight))
        network.head.weight[:, : narrow.weight.shape[1]] = narrow.weight
        network.head.bias = nn.Parameter(narrow.bias.clone())
        network.means = network.means.new_zeros(0, network.backbone.width)


@dataclass(frozen=True)
class GrowAuxiliary(Edit):
    """Add `count` outputs to a second head, over the features of the backbone that trains."""

    count: int

    def __call__(self, bench: Workbench) -> None:
        network = bench.state.model
        if network.auxiliary is None:
            backbone = network.backbone
            width = backbone.last.width if isinstance(backbone, Stacked) else backbone.width
            network.auxiliary = LinearHead(width, feature_norm=bench.task.recipe.feature_norm)
        network.auxiliary.grow(self.count)


@dataclass(frozen=True)
class DropAuxiliary(Edit):
    def __call__(self, bench: Workbench) -> None:
        bench.state.model.auxiliary = None


@dataclass(frozen=True)
class AuxiliaryCrossEntropy(Term):
    """Of the auxiliary head. With `merge_old`, all the old classes share its first output."""

    merge_old: bool = False

    def __call__(self, batch: Batch) -> Tensor:
        head = batch.network.auxiliary
        assert head is not None
        labels = (batch.labels - batch.n_old + 1).relu() if self.merge_old else batch.labels
        return F.cross_entropy(head(batch.student.features[:, -head.weight.shape[1] :]), labels)
