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
    for name, method in {"default": None, "ridge": "ridge", "simplecil": "simplecil"}.items():
        for task in range(TASKS):
            model = Learner(work / name, feature_cache=work / "features")
            model.learn(work / f"task-{task}", method=method)
        result = model.evaluate(work / "test")
        new = result.accuracy_on(data.classes(TASKS - 1))
        found[name] = {"last": result.accuracy, "old": result.accuracy_on(old), "new": new}
    return found


def cost(work: Path) -> dict[str, object]:
    """The last update again, with nothing cached, against the backbone alone on as many images."""
    from transformers import AutoModel

    hardware, folder = Hardware.for_training(Runtime()), work / f"task-{TASKS - 1}"
    backbone = AutoModel.from_pretrained("facebook/dinov2-small").to(hardware.device).eval()
    count, inputs = len(list(folder.glob("*/*"))), torch.randn(10, 3, 224, 224).to(hardware.device)
    Learner.load(work / "default")  # start-up: the imports
    forward, update = [], []
    for _ in range(2):
        model = Learner(shutil.copytree(work / "default", work / "timed"), progress=False)
        model.rollback()
        started = time.perf_counter()
        model.learn(folder)
        update.append(time.perf_counter() - started)
        shutil.rmtree(model.path)
        started = time.perf_counter()
        with torch.no_grad(), hardware.autocast():
            for _ in range(count // len(inputs)):
                backbone(inputs).pooler_output.cpu()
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
