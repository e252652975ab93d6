"""Time and peak memory of `evenhand learn` on 2,000 and on 20,000 JPEG files of 1600×1200.

Run it on an idle Linux machine: python benchmarks/many_photos.py WORK. The files take about 3 GB.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

CLASSES, SIZE, COUNTS = 10, (1600, 1200), (2_000, 20_000)
FLAGS = ["--method", "neca", "--backbone", "timm:resnet18.a1_in1k", "--image-size", "96", "--json"]


def make_photos(work: Path) -> None:
    """Each class is a smooth scene, and each photo has a patch of its own on it."""
    random = np.random.default_rng(0)
    for label in range(CLASSES):
        scene = Image.fromarray(random.integers(256, size=(30, 40, 3), dtype=np.uint8)).resize(SIZE)
        few, all_ = (work / str(count) / f"class {label}" for count in COUNTS)
        few.mkdir(parents=True)
        all_.mkdir(parents=True)
        for number in range(COUNTS[1] // CLASSES):
            patch = Image.fromarray(random.integers(256, size=(4, 4, 3), dtype=np.uint8))
            scene.paste(patch.resize((200, 200)), (700, 500))
            scene.save(file := all_ / f"{number}.jpg")
            if number < COUNTS[0] // CLASSES:
                (few / file.name).hardlink_to(file)


def measure(work: Path, count: int) -> dict[str, float]:
    model, started = work / "model", time.perf_counter()
    command = [sys.executable, "-m", "evenhand", "learn", model, work / str(count), *FLAGS]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        update = json.loads(process.stdout.read())
        usage = os.wait4(process.pid, 0)[2]
    shutil.rmtree(model)
    return {
        "seconds": round(time.perf_counter() - started, 1),
        "seconds in learn": round(update["seconds"], 1),
        "peak MiB": usage.ru_maxrss // 1024,
    }


def main() -> None:
    work = Path(sys.argv[1])
    if not work.exists():
        make_photos(work)
    print(json.dumps({count: measure(work, count) for count in COUNTS}, indent=1))


if __name__ == "__main__":
    main()
