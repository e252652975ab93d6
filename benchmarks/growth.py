"""How the cost of an update grows with the model, and that of `predict` with its input.

Run it on an idle Linux machine: python benchmarks/growth.py [catalogue]

The frozen backbone is a small transformer with random weights, so that it hides nothing. Its
features are as wide as the default's.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from PIL import Image
from transformers import Dinov2Config, Dinov2Model

from evenhand import Learner

RANDOM = np.random.default_rng(0)
REPEATS = 3


def pictures(count: int, size: int) -> np.ndarray:
    """Smooth scenes under a little noise, which compress about as photos do."""
    scenes = RANDOM.integers(240, size=(count, 4, 4, 3), dtype=np.uint8)
    smooth = np.stack([Image.fromarray(each).resize((size, size), 2) for each in scenes])
    return smooth + RANDOM.integers(8, size=smooth.shape, dtype=np.uint8)


def save(folder: Path, images: np.ndarray) -> Path:
    (folder / "new").mkdir(parents=True)
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / "new" / f"{number}.png")
    return folder


def trained(path: Path, classes: int, each: int, size: int, **options: Any) -> Path:
    labels = [str(number // each) for number in range(classes * each)]
    model = Learner.create(path, image_size=size, progress=False, **options)
    model.learn((pictures(len(labels), size), labels))
    return path


def command(*words: object) -> dict[str, float]:
    """Through a fresh interpreter, since a child's peak starts from its parent's memory."""
    watcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    started, line = time.perf_counter(), [sys.executable, "-m", "evenhand", *map(str, words)]
    peak = int(subprocess.check_output([sys.executable, "-c", watcher, *line]))
    return {"seconds": round(time.perf_counter() - started, 2), "peak MiB": peak // 1024}


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def memory_of_an_update(work: Path) -> dict[int, Any]:
    data = save(work / "class", pictures(45, 224))
    models = {n: trained(work / f"wide-{n}", n, 45, 224, backbone="net") for n in (8, 80)}
    return {n: command("learn", model, data)["peak MiB"] for n, model in models.items()}


def catalogue(work: Path) -> dict[int, Any]:
    """One more class of 40 images, beside many such."""
    data = save(work / "product", pictures(40, 32))
    models = {n: trained(work / f"shop-{n}", n, 40, 32, backbone="net") for n in (100, 1000)}
    found: dict[int, Any] = {n: [] for n in models}
    for repeat in range(REPEATS):
        for n, model in models.items():
            found[n].append(command("learn", shutil.copytree(model, f"{model}-{repeat}"), data))
    return found


def one_more_image(work: Path) -> dict[str, int]:
    model, image = trained(work / "hundred", 100, 10, 224, backbone="net"), pictures(1, 224)
    before = size_of(model)
    Learner(model, progress=False).learn((image, ["7"]))
    return {"bytes added": size_of(model) - before, "bytes of a raw image": 224 * 224 * 3}


def time_of_an_update(work: Path, backbone: str) -> dict[int, Any]:
    found, data = {}, save(work / f"one-{backbone}", pictures(1, 32))
    options = {"backbone": backbone} | ({} if backbone == "net" else {"epochs": 1})
    for classes in (400, 4000):
        model, runs = trained(work / f"{backbone}-{classes}", classes, 1, 32, **options), []
        for repeat in range(REPEATS):
            copy = shutil.copytree(model, f"{model}-{repeat}")
            whole = command("learn", copy, data)["seconds"]
            runs.append((whole, (Learner(copy).info().history[-1].report or {})["seconds"]))
        medians = (round(median(each), 2) for each in zip(*runs, strict=True))
        found[classes] = dict(zip(("seconds", "seconds in learn"), medians, strict=True))
    return found


def memory_of_predict(work: Path) -> dict[int, Any]:
    model, found = trained(work / "thousand", 1000, 1, 32, backbone="net"), {}
    for count in (3000, 30_000):
        folder = save(work / f"inbox-{count}", pictures(count, 32))
        found[count] = command("predict", model, folder, "--format", "json")["peak MiB"]
    return found


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(work := Path(scratch))
        shape = {"num_hidden_layers": 4, "hidden_size": 384, "num_attention_heads": 6}
        Dinov2Model(Dinov2Config(**shape, mlp_ratio=1, patch_size=32)).save_pretrained("net")
        view = {"size": {"shortest_edge": 256}, "crop_size": 224, "do_center_crop": True}
        Path("net/preprocessor_config.json").write_text(json.dumps(view))
        figures: dict[str, Any] = {"one more class of 40 images, by classes": catalogue(work)}
        if sys.argv[1:] != ["catalogue"]:
            figures |= {
                "peak MiB of adding a class, by classes": memory_of_an_update(work),
                "adding a class over a frozen backbone, by classes": time_of_an_update(work, "net"),
                "adding a class to resnet14, by classes": time_of_an_update(work, "resnet14"),
                "peak MiB of predict, by images": memory_of_predict(work),
                "one more image in a model of 100 classes": one_more_image(work),
            }
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
