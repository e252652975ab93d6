"""What `learn` gives with no flags, and what an update costs, on folders of CIFAR-100 images.

python benchmarks/own_classes.py accuracy WORK --data CIFAR100
python benchmarks/own_classes.py cost WORK        # afterwards, on an idle machine
"""

import argparse
import json
import shutil
import time
from pathlib import Path
from statistics import median

import torch
from PIL import Image

from evenhand import Learner
from evenhand.bench.preset import Preset
from evenhand.bench.protocol import Labelled, Protocol
from evenhand.config import Runtime
from evenhand.engine import Hardware
from evenhand.progress import Progress
from evenhand.store.folder import ModelFolder

TASKS = 4


def save(folder: Path, data: Labelled) -> None:
    for number, (image, name) in enumerate(zip(*data, strict=True)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / name / f"{number:05}.png")


def accuracy(work: Path, cifar: Path | None) -> dict[str, object]:
    data = Protocol.parse(Preset.load("own-classes").protocol, "protocol").load(cifar, Progress())
    for task in range(TASKS):
        save(work / f"task-{task}", data.training(task))
    save(work / "test", data.testing(TASKS - 1))
    old = [name for task in range(TASKS - 1) for name in data.classes(task)]
    found: dict[str, object] = {}
    for name, method in {"default": None, "neca": "neca", "ridge": "ridge"}.items():
        for task in range(TASKS):
            model = Learner(work / name, feature_cache=work / "features")
            update = model.learn(work / f"task-{task}", method=method)
        result = model.evaluate(work / "test")
        new = result.accuracy_on(data.classes(TASKS - 1))
        found[name] = {"last": result.accuracy, "old": result.accuracy_on(old), "new": new}
        found[f"{name}, old by the report"] = update.old_after
        found[f"{name}, calibration error"] = result.calibration_error
    return found


def cost(work: Path) -> dict[str, object]:
    folder = work / f"task-{TASKS - 1}"
    return time_of_update(work / "default", folder, len(list(folder.glob("*/*"))))


def time_of_update(path: Path, data: Path | Labelled, count: int) -> dict[str, object]:
    """The last update again, with nothing cached, against the backbone alone on as many images."""
    from transformers import AutoModel

    hardware = Hardware.for_training(Runtime())
    backbone = AutoModel.from_pretrained("facebook/dinov2-small").to(hardware.device).eval()
    inputs = torch.randn(10, 3, 224, 224).to(hardware.device)
    Learner.load(path)  # start-up: the imports
    forward, update = [], []
    for _ in range(2):
        model = Learner(shutil.copytree(path, path.with_name("timed")), progress=False)
        undone = ModelFolder(model.path).manifest().contents.files()
        model.rollback()
        for name in undone - ModelFolder(model.path).manifest().contents.files():
            model.path.joinpath(name).unlink(missing_ok=True)  # or its images would not be written
        started = time.perf_counter()
        model.learn(data)
        update.append(time.perf_counter() - started)
        shutil.rmtree(model.path)
        started = time.perf_counter()
        with torch.no_grad(), hardware.autocast():
            for start in range(0, count, len(inputs)):
                backbone(inputs[: count - start]).pooler_output.cpu()
        forward.append(time.perf_counter() - started)
    seconds = {"update": update, "bare forward pass": forward}
    return {"images": count, "seconds": seconds, "ratio": median(update) / median(forward)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["accuracy", "cost"])
    parser.add_argument("work", type=Path)
    parser.add_argument("--data", type=Path)
    given = parser.parse_args()
    found = accuracy(given.work, given.data) if given.what == "accuracy" else cost(given.work)
    hardware = Hardware.for_training(Runtime())
    machine = {"hardware": hardware.name, "threads": torch.get_num_threads()}
    print(json.dumps({**found, **machine, "precision": hardware.precision}, indent=1))


if __name__ == "__main__":
    main()
