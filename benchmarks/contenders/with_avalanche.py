"""Avalanche's replay and distillation plug-ins, with its herding, and no loggers."""

import torch
from avalanche.benchmarks import nc_benchmark
from avalanche.training.plugins import EvaluationPlugin, LwFPlugin, ReplayPlugin
from avalanche.training.storage_policy import HerdingSelectionStrategy, ParametricBuffer
from avalanche.training.templates import SupervisedTemplate
from torch import Tensor, nn
from torch.utils.data import TensorDataset
from torchvision.transforms import v2

from contenders import CLASSES, TASKS, TEMPERATURE, Contender, Workload
from contenders.plain import AUGMENT
from evenhand.nets.network import Network


class Logits(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network, self.features = network, nn.Identity()  # herding hooks a layer by its name

    def forward(self, images: Tensor) -> Tensor:
        return self.network.head(self.features(self.network.backbone(images)[0]))


class ReplayOnly(ReplayPlugin):
    def after_training_exp(self, strategy: SupervisedTemplate, **_: object) -> None:
        """Herding is timed apart."""


class Avalanche(Contender):
    has_ito = False

    def __init__(self, work: Workload) -> None:
        super().__init__(work)
        network = work.blank_state().model
        network.grow(TASKS * CLASSES)
        images = torch.cat([self.pixels(task) for task in range(TASKS)]).permute(0, 3, 1, 2)
        labels = torch.cat([task.labels for task in self.tasks])
        data = TensorDataset(images.contiguous(), labels)
        data.targets = labels.tolist()
        mean, std = network.preprocessing.mean, network.preprocessing.std
        normalise = v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.Normalize(mean, std)])
        self.streams = nc_benchmark(
            data,
            data,
            TASKS,
            task_labels=False,
            shuffle=False,
            train_transform=v2.Compose([AUGMENT, normalise]),
            eval_transform=normalise,
        )
        model, replayed = Logits(network), work.batch // 4
        herding = HerdingSelectionStrategy(model, "features")
        self.buffer = ParametricBuffer(work.memory, "class", herding)
        replay = ReplayOnly(
            work.memory, work.batch - replayed, replayed, storage_policy=self.buffer
        )
        self.strategy = SupervisedTemplate(
            model=model,
            optimizer=torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=5e-4),
            criterion=nn.CrossEntropyLoss(),
            train_mb_size=work.batch,
            eval_mb_size=work.batch,
            device=work.device,
            plugins=[replay, LwFPlugin(temperature=TEMPERATURE)],
            evaluator=EvaluationPlugin(loggers=[]),
        )

    def train(self, task: int, ito: bool = False) -> None:
        self.strategy.train(self.streams.train_stream[task], **self.work.loader)

    def herd(self, task: int) -> None:
        self.buffer.post_adapt(self.strategy, self.streams.train_stream[task])

    def predict(self, task: int) -> None:
        self.strategy.eval(self.streams.test_stream[task])
