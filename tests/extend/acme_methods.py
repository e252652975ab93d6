"""Another package: a head, a read-out, running sums, a column, an adapter and a backbone."""

from dataclasses import dataclass

import torch
from torch import nn

from evenhand.extend import (
    Backbone,
    CrossEntropy,
    Edit,
    Grow,
    Head,
    PerClassModule,
    ReadoutModule,
    Remember,
    Replay,
    Term,
    Train,
    rebuild_backbone,
)


class DistanceHead(Head):
    kind = "distance"
    averaged = ("centres",)

    def __init__(self, width, scale=1.0):
        super().__init__()
        self.scale, self.centres = scale, nn.Parameter(torch.zeros(0, width))

    def forward(self, features):
        return -self.scale * (features[:, None] - self.centres).square().mean(dim=2)

    def structure(self):
        return {"scale": self.scale}


class Moments(PerClassModule):
    kind = "moments"
    summed = ("counts", "sums")

    def __init__(self, width):
        super().__init__()
        self.register_buffer("counts", torch.zeros(0, 1))
        self.register_buffer("sums", torch.zeros(0, width))
        self.register_buffer("squares", torch.zeros(width))


class Gaussian(ReadoutModule):
    kind = "gaussian"
    averaged = ("centres",)

    def __init__(self, width):
        super().__init__()
        self.register_buffer("centres", torch.zeros(0, width))
        self.register_buffer("variances", torch.ones(width))

    def forward(self, features):
        return -((features[:, None] - self.centres).square() / self.variances).mean(dim=2)


@dataclass(frozen=True)
class FitGaussian(Edit):
    def __call__(self, context):
        moments, features = context.statistic(Moments), context.features(context.data).cpu()
        moments.counts += torch.tensor(context.task.images)[:, None]
        moments.sums.index_add_(0, context.data.labels, features)
        moments.squares += features.square().sum(dim=0)
        readout = context.state.model.attach(Gaussian(features.shape[1]))
        readout.centres = moments.sums / moments.counts
        scatter = moments.squares - (moments.sums * readout.centres).sum(dim=0)
        readout.variances = scatter / moments.counts.sum() + 0.01


@dataclass(frozen=True)
class StoreLogits(Edit):
    """An exemplar keeps the logits that it had when it was first chosen."""

    def __call__(self, context):
        memory = context.state.memory
        logits = context.state.model.head(context.features(memory))
        if "logits" in memory.columns:
            stored = memory.column("logits")
            old = ~stored[:, 0].isnan()
            logits[old] = torch.nan
            logits[old, : stored.shape[1]] = stored[old]
        context.state.memory = memory.with_column("logits", logits, per_class=True)


@dataclass(frozen=True)
class MatchLogits(Term):
    def __call__(self, batch):
        stored = batch.columns["logits"]
        gaps = batch.student.logits[:, : stored.shape[1]] - stored.nan_to_num()
        return (gaps.square() * ~stored.isnan()).mean()


class Gate(Backbone):
    """An adapter: a learned factor on each of another backbone's features."""

    kind = "gate"

    def __init__(self, inner):
        super().__init__()
        self.inner, self.width, self.preprocessing = inner, inner.width, inner.preprocessing
        self.factors = nn.Parameter(torch.ones(inner.width))

    def forward(self, images):
        features, maps = self.inner(images)
        return self.factors * features, maps

    def structure(self):
        return {"kind": self.kind, "inner": self.inner.structure()}

    @classmethod
    def rebuild(cls, structure, preprocessing):
        return cls(rebuild_backbone(structure["inner"], preprocessing))

    def blocks(self):
        return self.inner.blocks()


@dataclass(frozen=True)
class AddGate(Edit):
    def __call__(self, context):
        context.state.model.backbone = Gate(context.state.model.backbone)


class Shallow(Backbone):
    kind, width = "shallow", 16

    def __init__(self, preprocessing):
        super().__init__()
        self.preprocessing, self.convolution = preprocessing, nn.Conv2d(3, self.width, 1)

    def forward(self, images):
        maps = self.convolution(images).tanh()
        return maps.mean(dim=(2, 3)), (maps,)

    def structure(self):
        return {"kind": self.kind}

    def blocks(self):
        return [[self.convolution]]


class Acme(Replay):
    """Everything at once."""

    name = "acme"

    def head(self, width, recipe):
        return DistanceHead(width, scale=8.0)

    @property
    def predicts_by(self):
        return "gaussian"

    def plan(self, task):
        yield from (AddGate(), Grow()) if task.first else (Grow(),)
        terms = () if task.first else (MatchLogits(weight=0.1),)
        yield Train(CrossEntropy(), task.schedule, terms)
        yield from (FitGaussian(), Remember(self.selection, task.quota), StoreLogits())
