"""All that a model has learned."""

from dataclasses import dataclass, field

from torch import Tensor

from evenhand.data.examples import Examples
from evenhand.nets.network import Network, Readout

MODEL = "model"  # the network that predicts
TEACHER = "teacher"  # during a task, the model as the task found it


@dataclass
class State:
    networks: dict[str, Network]
    readout: Readout = "cnn"  # the one that predicts
    classes: tuple[str, ...] = ()
    boundaries: tuple[int, ...] = ()  # the number of classes after each task
    memory: Examples = field(default_factory=Examples.empty)  # within a class, the best first
    held_back: Examples = field(default_factory=Examples.empty)  # judged on, never trained on
    calibration: Examples = field(default_factory=Examples.empty)  # fitted on, never trained on
    seen: Examples = field(default_factory=Examples.empty)  # the label and id of every image given
    extras: dict[str, Tensor] = field(default_factory=dict)

    @property
    def model(self) -> Network:
        return self.networks[MODEL]
