"""Ways to run one protocol, which `speed.py` times. All replay, distil and herd."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from evenhand.config import Runtime
from evenhand.config.overrides import flatten
from evenhand.core import State
from evenhand.data.examples import Examples
from evenhand.engine import Hardware
from evenhand.strategy import Strategy
from evenhand.update.draft import blank_state

TASKS, CLASSES = 2, 16  # of a task
TEMPERATURE, RHO = 2.0, 0.05


@dataclass(frozen=True)
class Workload:
    """ResNet-32 on noise. A quarter of an incremental epoch is exemplars."""

    batch: int
    steps: int  # of an incremental epoch
    device: str
    epochs: int = 1  # of Evenhand, which sets a stage up once. The others have nothing to set up

    @property
    def memory(self) -> int:
        return self.batch * self.steps // 4

    @property
    def images(self) -> int:
        """Of a task."""
        return 3 * self.memory

    @property
    def loader(self) -> dict[str, Any]:
        """On a CPU, workers would only take cores from the network."""
        if self.device == "cpu":
            return {}
        # A spawned process spawns its workers too, and each would import torch on the clock.
        return {"num_workers": 8, "pin_memory": True, "multiprocessing_context": "fork"}

    def data(self, task: int) -> Examples:
        rows, generator = torch.arange(self.images), torch.Generator().manual_seed(task)
        shape = (self.images, 32, 32, 3)
        pixels = torch.randint(256, shape, dtype=torch.uint8, generator=generator)
        return Examples(rows % CLASSES + task * CLASSES, rows + task * self.images, pixels)

    def strategy(self, spec: str = "icarl") -> Strategy:
        recipe = {"backbone": "resnet32", "epochs": self.epochs, "batch_size": self.batch}
        recipe["memory"] = self.memory
        return Strategy.create(flatten({"spec": spec, "recipe": recipe}))

    def blank_state(self) -> State:
        return blank_state(self.strategy(), Hardware.for_training(Runtime(device=self.device)))


class Contender(ABC):
    has_ito, epochs = True, 1

    def __init__(self, work: Workload) -> None:
        self.work, self.tasks = work, [work.data(task) for task in range(TASKS)]

    @abstractmethod
    def train(self, task: int, ito: bool = False) -> None:
        """`epochs` over the task and the memory. With `ito`, of a copy that is thrown away."""

    @abstractmethod
    def herd(self, task: int) -> None: ...

    @abstractmethod
    def predict(self, task: int) -> None:
        """Classify the task's images."""

    def pixels(self, task: int) -> Tensor:
        pixels = self.tasks[task].pixels
        assert isinstance(pixels, Tensor)
        return pixels
