"""One method and seed through one protocol, in the folder SPEC/seed-N."""

import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from evenhand.bench.metrics import measures
from evenhand.bench.protocol import TaskData
from evenhand.bench.results import RESULT, UNFINISHED, Result, read_json, write_json
from evenhand.config import Runtime
from evenhand.data.public import imagenet
from evenhand.engine import Hardware
from evenhand.learner import Evaluation, Learner
from evenhand.progress import Progress
from evenhand.store.files import exclusive
from evenhand.strategy import Strategy


@dataclass(frozen=True)
class Run:
    strategy: Strategy
    folder: Path
    config: dict[str, Any]  # all that decides the result
    runtime: Runtime
    shared: Path  # for work that several runs need

    @property
    def first_tasks(self) -> Path:
        """Methods that start alike train their first task once."""
        return self.shared / f"seed-{self.strategy.seed}"

    @property
    def features(self) -> Path:
        return self.shared / "features"

    def finish(self, data: TaskData, progress: Progress) -> Result:
        """The saved result, or else that of going on from wherever the run stopped."""
        if not (self.folder / RESULT).exists():
            with exclusive(self.folder):
                records = self._learn(data, progress)
                write_json(self.folder / RESULT, self._result(records, data))
                (self.folder / UNFINISHED).unlink()
        return read_json(self.folder / RESULT)

    def _learn(self, data: TaskData, progress: Progress) -> list[dict[str, Any]]:
        unfinished = self.folder / UNFINISHED
        model = Learner(
            self.folder / "model", feature_cache=self.features, **self.runtime.model_dump()
        )
        records = read_json(unfinished)["tasks"][: model.version] if unfinished.exists() else []
        if model.version > len(records) + 1 or (model.version and not unfinished.exists()):
            shutil.rmtree(model.path)  # its result was deleted, which asks for a fresh run
            records = []
        write_json(unfinished, {"config": self.config, "tasks": records})
        for task in range(len(records), len(data.tasks)):
            model.progress = progress.within(f"task {task + 1}/{len(data.tasks)}")
            if task == model.version == 0:
                settings = self.strategy.settings()
                model.learn(data.training(task), settings=settings, checkpoints=self.first_tasks)
            elif task == model.version:
                model.learn(data.training(task))
            started = time.monotonic()
            evaluation = model.evaluate(data.testing(task), every_network=True)
            readouts = dict(evaluation.readouts)
            if self.config["protocol"]["dataset"] in imagenet.SIZES and evaluation.top5:
                readouts["top5"] = evaluation.top5
            learning = (model.info().history[-1].report or {})["seconds"]
            records.append(
                {
                    "images": evaluation.images,
                    "correct": {name: each.correct for name, each in readouts.items()},
                    "seconds": learning + time.monotonic() - started,
                }
            )
            write_json(unfinished, {"config": self.config, "tasks": records})
            model.progress.say(f"{evaluation.accuracy:.2f}% on {len(evaluation.images)} classes")
        return records

    def _result(self, records: list[dict[str, Any]], data: TaskData) -> Result:
        tasks = [data.classes(task) for task in range(len(records))]

        def evaluations(readout: str) -> Iterator[Evaluation]:
            for record in records:  # in the first task, no other network stands beside the model
                correct = record["correct"].get(readout, record["correct"]["cnn"])
                yield Evaluation(record["images"], correct)

        readouts = {name: measures([*evaluations(name)], tasks) for name in records[-1]["correct"]}
        return {
            **readouts[self.strategy.method.predicts_by],
            "seconds": sum(record["seconds"] for record in records),
            "seconds_by_task": [record["seconds"] for record in records],
            "readout": self.strategy.method.predicts_by,
            "readouts": readouts,
            "classes": tasks,
            "config": self.config,
            "environment": {
                "evenhand": version("evenhand"),
                "torch": torch.__version__,
                "hardware": Hardware.for_training(self.runtime).name,
                "threads": torch.get_num_threads(),
            },
        }
