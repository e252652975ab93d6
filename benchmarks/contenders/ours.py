"""Evenhand's engine. It runs whole stages, from folding the teacher to the last checkpoint."""

import tempfile
from copy import deepcopy
from pathlib import Path

from contenders import CLASSES, Contender, Workload
from evenhand.config import Runtime
from evenhand.core import Plan, State, Task
from evenhand.engine import Engine, Hardware
from evenhand.engine.inference import embed
from evenhand.store.checkpoints import Checkpoints


class Evenhand(Contender):
    precision = "auto"

    def __init__(self, work: Workload) -> None:
        super().__init__(work)
        self.runtime = Runtime.parse({"device": work.device, "precision": self.precision}, "")
        self.state, self.epochs = work.blank_state(), work.epochs

    def train(self, task: int, ito: bool = False) -> None:
        plan = self.work.strategy("icarl+ito" if ito else "icarl").plan(self._facts(task))
        self._run(plan[:-1], task, deepcopy(self.state) if ito else self.state)

    def herd(self, task: int) -> None:
        self._run(self.work.strategy().plan(self._facts(task))[-1:], task, self.state)

    def predict(self, task: int) -> None:
        network, hardware = self.state.model, Hardware.for_prediction(self.runtime)
        features = embed(network, self.pixels(task), hardware, lambda *_: None)
        network.scores(features, "cnn").argmax(dim=1).tolist()

    def _facts(self, task: int) -> Task:
        images, exemplars = (
            tuple(examples.counts((task + 1) * CLASSES).tolist())
            for examples in (self.tasks[task], self.state.memory)
        )
        boundaries = tuple(range(CLASSES, task * CLASSES + 1, CLASSES))
        return Task(self.work.strategy().recipe, boundaries, images, exemplars)

    def _run(self, plan: Plan, task: int, state: State) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            engine = Engine(Hardware.for_training(self.runtime), 0, Checkpoints(Path(scratch)))
            engine.run(plan, self._facts(task), state, self.tasks[task])


class ExactEvenhand(Evenhand):
    precision = "fp32"
