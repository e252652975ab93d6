"""One method and seed through one protocol, in the folder SPEC/seed-N."""

import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from evenhand.bench.case import Case
from evenhand.bench.metrics import diagnostics, measures
from evenhand.bench.operations import operations
from evenhand.bench.protocol import TaskData
from evenhand.bench.results import RESULT, UNFINISHED, Result, read_json, write_json
from evenhand.bench.shared import SHARED
from evenhand.config import Runtime
from evenhand.engine import Hardware, World
from evenhand.learner import Evaluation, Learner
from evenhand.progress import Progress
from evenhand.store.files import exclusive
from evenhand.strategy import Strategy


@dataclass(frozen=True)
class Run:
    case: Case
    seed: int
    out: Path
    data: dict[str, int | str]  # its summary
    runtime: Runtime

    @property
    def strategy(self) -> Strategy:
        return replace(self.case.strategy, seed=self.seed)

    @property
    def config(self) -> dict[str, Any]:
        """All that decides the result."""
        return self.strategy.settings() | {
            "protocol": self.case.protocol.model_dump(mode="json"),
            "data": self.data,
            "runtime": {"precision": Hardware.for_training(self.runtime).precision},
        }

    @property
    def folder(self) -> Path:
        return self.out / self.case.name / f"seed-{self.seed}"

    @property
    def first_tasks(self) -> Path:
        """Methods that start alike train their first task once."""
        return self.out / SHARED / f"seed-{self.seed}"

    @property
    def features(self) -> Path:
        return self.out / SHARED / "features"

    @property
    def finished(self) -> bool:
        return (self.folder / RESULT).exists()

    def finish(self, data: TaskData, progress: Progress) -> Result:
        """The saved result, or else that of going on from wherever the run stopped."""
        world = World.current()
        if not world.once(lambda: self.finished):
            with world.holding(exclusive(self.folder)):
                result = self._result(self._learn(data, progress), data)
                world.once(partial(write_json, self.folder / RESULT, result))
                world.once((self.folder / UNFINISHED).unlink)
        return read_json(self.folder / RESULT)

    def _begin(self, model: Learner) -> list[dict[str, Any]]:
        """The records of the tasks that need not be run again."""
        unfinished = self.folder / UNFINISHED
        records = read_json(unfinished)["tasks"][: model.version] if unfinished.exists() else []
        if model.version > len(records) + 1 or (model.version and not unfinished.exists()):
            shutil.rmtree(model.path)  # its result was deleted, which asks for a fresh run
            records = []
        self._note(records)
        return records

    def _note(self, records: list[dict[str, Any]]) -> None:
        write_json(self.folder / UNFINISHED, {"config": self.config, "tasks": records})

    def _learn(self, data: TaskData, progress: Progress) -> list[dict[str, Any]]:
        runtime, world = self.runtime.model_dump(), World.current()
        model = Learner(self.folder / "model", feature_cache=self.features, **runtime)
        records = world.once(partial(self._begin, model))
        for task in range(len(records), len(data.tasks)):
            title = f"{self.case.name}, seed {self.seed}: task {task + 1}/{len(data.tasks)}"
            model.progress = progress.within(title)
            if task == model.version == 0:
                settings = self.strategy.settings()
                model.learn(data.training(task), settings=settings, checkpoints=self.first_tasks)
            elif task == model.version:
                model.learn(data.training(task))
            records.append(self._test(model, data, task))
            world.once(partial(self._note, records))
        return records

    def _test(self, model: Learner, data: TaskData, task: int) -> dict[str, Any]:
        started, last = time.monotonic(), task == len(data.tasks) - 1
        evaluation = model.evaluate(data.testing(task), every_network=True, diagnose=last)
        model.progress.say(f"{evaluation.accuracy:.2f}% on {len(evaluation.images)} classes")
        readouts = dict(evaluation.readouts)
        if self.case.protocol.is_imagenet and evaluation.top5:
            readouts["top5"] = evaluation.top5
        learning = (model.info().history[-1].report or {})["seconds"]
        diagnosing = evaluation.diagnosis.seconds if evaluation.diagnosis else 0
        return {
            "images": evaluation.images,
            "correct": {name: each.correct for name, each in readouts.items()},
            "seconds": learning + time.monotonic() - started - diagnosing,
            "diagnostics": diagnostics(evaluation, model.classes) if last else None,
        }

    def _result(self, records: list[dict[str, Any]], data: TaskData) -> Result:
        tasks = [data.classes(task) for task in range(len(records))]
        per_class = len(data.train.labels) / self.case.protocol.classes

        def evaluations(readout: str) -> Iterator[Evaluation]:
            for record in records:  # in the first task, no other network stands beside the model
                correct = record["correct"].get(readout, record["correct"]["cnn"])
                yield Evaluation(record["images"], correct)

        readouts = {name: measures([*evaluations(name)], tasks) for name in records[-1]["correct"]}
        return {
            **readouts[self.strategy.method.predicts_by],
            "seconds": sum(record["seconds"] for record in records),
            "seconds_by_task": [record["seconds"] for record in records],
            "operations": operations(self.case, round(per_class)),
            "readout": self.strategy.method.predicts_by,
            "readouts": readouts,
            "classes": tasks,
            "diagnostics": records[-1].get("diagnostics"),
            "config": self.config,
            "environment": {
                "evenhand": version("evenhand"),
                "torch": torch.__version__,
                "hardware": Hardware.for_training(self.runtime).name,
                "threads": torch.get_num_threads(),
                "processes": World.current().size,
            },
        }
