"""One method and seed through one protocol, in the folder SPEC/seed-N."""

import shutil
import time
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from evenhand.bench.case import Case
from evenhand.bench.epochs import EPOCHS, EpochLog
from evenhand.bench.metrics import Record, diagnostics, readouts
from evenhand.bench.own_data import OWN
from evenhand.bench.protocol import TaskData
from evenhand.bench.results import RESULT, UNFINISHED, Result, read_json, write_json
from evenhand.bench.shared import SHARED
from evenhand.bench.work import operations
from evenhand.config import Runtime
from evenhand.engine import Hardware, World
from evenhand.engine.events import Callback
from evenhand.engine.tensorboard import TensorBoard, curves
from evenhand.evaluation.evaluating import LearnedImagesWarning
from evenhand.evaluation.suspects import LabelWarning
from evenhand.learner import Learner
from evenhand.progress import Progress
from evenhand.store.files import exclusive
from evenhand.strategy import Strategy

CURVES = "tensorboard"


@dataclass(frozen=True)
class Run:
    case: Case
    seed: int
    data: TaskData  # in this seed's order
    out: Path
    runtime: Runtime
    tensorboard: bool
    twinned: bool  # whether another case trains alike in every task

    @property
    def strategy(self) -> Strategy:
        return replace(self.case.strategy, seed=self.seed)

    @property
    def hardware(self) -> Hardware:
        return Hardware.for_training(self.runtime)

    @cached_property
    def config(self) -> dict[str, Any]:
        """All that decides the result."""
        return self.strategy.settings() | {
            "protocol": self.case.protocol.model_dump(mode="json"),
            "data": self.data.summary(),
            "runtime": {"precision": self.hardware.precision},
        }

    @property
    def folder(self) -> Path:
        return self.out / self.case.name / f"seed-{self.seed}"

    @property
    def begun(self) -> bool:
        return (self.folder / UNFINISHED).exists()

    @property
    def finished(self) -> bool:
        return (self.folder / RESULT).exists()

    @property
    def epochs(self) -> EpochLog:
        return EpochLog(self.folder / EPOCHS)

    def records(self) -> list[Record]:
        """Of the tests that an unfinished run has taken."""
        return read_json(self.folder / UNFINISHED)["tasks"] if self.begun else []

    def finish(self, progress: Progress) -> Result:
        """The saved result, or else that of going on from wherever the run stopped."""
        world = World.current()
        if not world.once(lambda: self.finished):
            with world.holding(exclusive(self.folder)), warnings.catch_warnings():
                # A public set is scored as it is, and a user's own was checked as it was read.
                warnings.simplefilter("ignore", LearnedImagesWarning)
                if self.case.protocol.dataset != OWN:  # nobody mends a public set's labels
                    warnings.simplefilter("ignore", LabelWarning)
                records = self._learn(progress)
                world.once(lambda: self._conclude(records))
        result = read_json(self.folder / RESULT)
        world.once(lambda: self._draw(result["readouts"]))
        return result

    def _learn(self, progress: Progress) -> list[Record]:
        data, shared, world = self.data, self.out / SHARED, World.current()
        runtime, checkpoints = self.runtime.model_dump(), shared / f"seed-{self.seed}"
        model = Learner(self.folder / "model", feature_cache=shared / "features", **runtime)
        records = world.once(lambda: self._begin(model))
        callbacks: list[Callback] = [self.epochs]
        if self.tensorboard:
            callbacks.append(TensorBoard(self.folder / CURVES))
        for task in range(len(records), len(data.tasks)):
            title = f"{self.case.name}, seed {self.seed}: task {task + 1}/{len(data.tasks)}"
            model.progress = progress.within(title)
            if task == model.version:  # or else only its test is left
                model.learn(
                    data.training(task),
                    settings=None if task else self.strategy.settings(),
                    checkpoints=checkpoints if self.twinned or not task else None,
                    callbacks=callbacks,
                )
            records.append(self._test(model, task))
            world.once(lambda: self._note(records))
            world.once(lambda: self._draw(readouts(records)))
        return records

    def _begin(self, model: Learner) -> list[Record]:
        """The records of the tasks that need not be run again."""
        records = self.records()[: model.version]
        if model.version > len(records) + 1 or (model.version and not self.begun):
            shutil.rmtree(model.path)  # its result was deleted, which asks for a fresh run
            shutil.rmtree(self.folder / CURVES, ignore_errors=True)
            records = []
        self._note(records)
        self.epochs.keep(model.version)
        return records

    def _test(self, model: Learner, task: int) -> Record:
        started, last = time.monotonic(), task == len(self.data.tasks) - 1
        evaluation = model.evaluate(self.data.testing(task), every_network=True, diagnose=last)
        model.progress.say(f"{evaluation.accuracy:.2f}% on {len(evaluation.images)} classes")
        scored = dict(evaluation.readouts)
        if self.case.protocol.is_imagenet and evaluation.top5:
            scored["top5"] = evaluation.top5
        learning = (model.info().history[-1].report or {})["seconds"]
        diagnosing = evaluation.diagnosis.seconds if evaluation.diagnosis else 0
        return {
            "images": evaluation.images,
            "correct": {name: each.correct for name, each in scored.items()},
            "seconds": learning + time.monotonic() - started - diagnosing,
            "diagnostics": diagnostics(evaluation, model.classes) if last else None,
        }

    def _note(self, records: list[Record]) -> None:
        write_json(self.folder / UNFINISHED, {**self._circumstances(), "tasks": records})

    def _conclude(self, records: list[Record]) -> None:
        per_class = len(self.data.train.labels) / self.case.protocol.classes
        scores, own = readouts(records), self.strategy.method.predicts_by
        result = {
            **scores[own],
            "seconds": sum(record["seconds"] for record in records),
            "seconds_by_task": [record["seconds"] for record in records],
            "operations": operations(self.case, round(per_class)),
            "readout": own,
            "readouts": scores,
            "classes": [self.data.classes(task) for task in range(len(records))],
            "diagnostics": records[-1].get("diagnostics"),
        }
        write_json(self.folder / RESULT, result | self._circumstances())
        (self.folder / UNFINISHED).unlink()

    def _circumstances(self) -> dict[str, Any]:
        environment = {
            "evenhand": version("evenhand"),
            "torch": torch.__version__,
            "hardware": self.hardware.name,
            "threads": torch.get_num_threads(),
            "processes": World.current().size,
        }
        return {"config": self.config, "environment": environment}

    def _draw(self, scores: dict[str, Any]) -> None:
        """Bring TensorBoard's files up to date, with what ran before it was asked for too."""
        if self.tensorboard:
            accuracies = (
                (f"accuracy/{name}", task, value)
                for name, measures in scores.items()
                for task, value in enumerate(measures["accuracy"], start=1)
            )
            TensorBoard(self.folder / CURVES).catch_up([*curves(self.epochs.read()), *accuracies])
