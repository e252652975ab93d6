"""Time and memory of `Learner.learn` in tasks 6 to 10 and in tasks 96 to 100, at a fixed memory.

Run it on an idle Linux machine: python benchmarks/many_tasks.py

Each task is one class of 200 images and a single epoch, so that any bookkeeping stands out.
"""

import json
import resource
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import torch

from evenhand import Learner

TASKS, IMAGES, TIMED = (10, 100), 200, 5
OPTIONS = {"backbone": "resnet14", "memory": 1000, "epochs": 1, "settings": {"recipe.hold_back": 0}}


def learn(model: Learner, task: int) -> float:
    images = np.random.default_rng(task).integers(256, size=(IMAGES, 32, 32, 3), dtype=np.uint8)
    started = time.perf_counter()
    model.learn((images, [f"class {task}"] * IMAGES))
    return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        model, peaks = Learner.create(Path(scratch, "model"), progress=False, **OPTIONS), {}
        for task in range(1, TASKS[-1] + 1):
            learn(model, task)
            if task + TIMED in TASKS:
                shutil.copytree(model.path, Path(scratch, str(task + TIMED)))
            peaks[task] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        # The two spans are timed in turn, so that a change in the machine's pace falls on both.
        copies = {end: Learner(Path(scratch, str(end)), progress=False) for end in TASKS}
        turns = [
            {end: learn(copy, end - back) for end, copy in copies.items()}
            for back in reversed(range(TIMED))
        ]
    figures = {
        end: {"seconds a task": round(median(t[end] for t in turns), 2), "peak MiB": peaks[end]}
        for end in TASKS
    }
    print(json.dumps({"threads": torch.get_num_threads(), "figures": figures}, indent=1))


if __name__ == "__main__":
    main()
