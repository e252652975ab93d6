"""What `learn` gives with no flags on the Grocery Store photos.

python benchmarks/real_photos.py accuracy WORK --data GroceryStoreDataset
python benchmarks/real_photos.py unknown WORK --data GroceryStoreDataset

The parts share one cache of features, in WORK.
"""

import argparse
import json
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from evenhand import Learner
from evenhand.bench.preset import Preset
from evenhand.bench.protocol import Labelled, Protocol, TaskData
from evenhand.config import Runtime
from evenhand.engine import Hardware
from evenhand.progress import Progress

NO_IMAGES = {"method.keep_images": False}
VEGETABLES = range(59, 81)
FIFTHS = 5  # drawn with the seeds from 100


def load(path: Path) -> TaskData:
    protocol = Protocol.parse(Preset.load("grocery").protocol, "protocol")
    return protocol.load(path, Progress())


def fresh(work: Path, name: str) -> Learner:
    shutil.rmtree(work / name, ignore_errors=True)
    return Learner(work / name, feature_cache=work / "features", progress=False)


def accuracy(work: Path, path: Path) -> dict[str, Any]:
    """After each of nine tasks, with what the update said of the old classes."""
    model, data, found = fresh(work, "default"), load(path), {}
    for task in range(len(data.tasks)):
        old, update = model.classes if task else (), model.learn(data.training(task))
        result = model.evaluate(data.testing(task))
        found[f"task {task + 1}"] = {
            "accuracy": result.accuracy,
            "old": result.accuracy_on(old),
            "old, by the report": update.old_after,
            "its interval": update.old_interval,
        }
    return found


def unknown(work: Path, path: Path) -> dict[str, Any]:
    """Each model learns its classes at once, which gives it the same answers as tasks would."""
    data = load(path)
    train: Labelled = data.train.images, [data.names[label] for label in data.train.labels]
    cases = {"vegetables": list(VEGETABLES)} | {
        f"a fifth, seed {seed}": np.random.default_rng(seed).permutation(81)[:16].tolist()
        for seed in range(100, 100 + FIFTHS)
    }
    found = {}
    for name, left_out in cases.items():
        known = [each for label, each in enumerate(data.names) if label not in left_out]
        (model := fresh(work, "some")).learn(train, classes=known, settings=NO_IMAGES)
        scores = model.evaluate(data.testing(len(data.tasks) - 1), unknown=True).unknown
        assert scores is not None
        found[name] = {key: value for key, value in asdict(scores).items() if key != "curve"}
    return found


def main() -> None:
    parts = {part.__name__: part for part in (accuracy, unknown)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=parts)
    parser.add_argument("work", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    given = parser.parse_args()
    hardware = Hardware.for_training(Runtime())
    machine = {"hardware": hardware.name, "threads": torch.get_num_threads()}
    found = parts[given.what](given.work, given.data)
    print(json.dumps({**found, **machine}, indent=1))


if __name__ == "__main__":
    main()
