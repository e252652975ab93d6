"""Evenhand against a plain eager fp32 loop and, if it is installed, Avalanche.

Run it on an idle Linux machine: python benchmarks/speed.py [--batch 128]
On a GPU, give enough epochs to outweigh recording the graph: --device cuda --steps 200 --epochs 10

Each contender has a process of its own, since the engine tunes its process's allocator. They take
turns, so that a change in the machine's pace falls on all of them. Figures are medians over rounds.
"""

import argparse
import json
import pkgutil
import resource
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from multiprocessing import get_context
from statistics import median
from typing import Any

import torch
from contenders import CLASSES, TASKS, Workload
from torch.utils.flop_counter import FlopCounterMode

from evenhand.config import Runtime
from evenhand.engine import Hardware

CONTENDERS = {
    "plain loop": "contenders.plain:Plain",
    "avalanche": "contenders.with_avalanche:Avalanche",
    "evenhand fp32": "contenders.ours:ExactEvenhand",
    "evenhand": "contenders.ours:Evenhand",
}


def seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def protocol(name: str, work: Workload) -> dict[str, float]:
    """Images a second in each phase, the seconds of all but ItO's, and the peak of memory."""
    contender = pkgutil.resolve_name(CONTENDERS[name])(work)
    took, found, replayed = defaultdict[str, float](float), {}, work.images + work.memory

    def epoch(task: int, ito: bool = False) -> float:
        return seconds(partial(contender.train, task, ito)) / contender.epochs

    for task, phase in enumerate(("first task", "incremental")):
        if task and contender.has_ito:
            found["ito"] = replayed / epoch(task, ito=True)
        took[phase] = epoch(task)
        took["herding"] += seconds(partial(contender.herd, task))
        took["prediction"] += seconds(partial(contender.predict, task))
    images = {"first task": work.images, "incremental": replayed}
    found |= {phase: images.get(phase, TASKS * work.images) / took[phase] for phase in took}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return found | {"protocol seconds": sum(took.values()), "peak MiB": peak}


def gflop_per_image(work: Workload) -> float:
    """Of an incremental step: the teacher forwards, and the student forwards and backwards."""
    model, image = work.blank_state().model.eval(), torch.zeros(1, 3, 32, 32)
    model.grow(TASKS * CLASSES)
    with FlopCounterMode(display=False) as counter:
        model(image)
        model(image).logits.sum().backward()
    return counter.get_total_flops() / 1e9


def matrix_gflops(device: str, precision: str) -> float:
    torch.backends.cuda.matmul.allow_tf32 = True  # as cuDNN's fp32 convolutions do
    size = 2048 if device == "cpu" else 8192
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    matrix = torch.randn(size, size, dtype=dtype, device=device)
    return 2 * size**3 / 1e9 / min(seconds(lambda: matrix @ matrix) for _ in range(5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--steps", type=int, default=16, help="of an incremental epoch")
    parser.add_argument("--epochs", type=int, default=1, help="that Evenhand's are the mean of")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    work = Workload(given.batch, given.steps, given.device, given.epochs)
    hardware = Hardware.for_training(Runtime(device=given.device))
    names = [name for name in CONTENDERS if name != "avalanche" or find_spec(name)]
    homes = {name: ProcessPoolExecutor(1, get_context("spawn")) for name in names}
    warm_up = replace(work, epochs=1, steps=max(2, 4 * TASKS * CLASSES // work.batch))
    for name, home in homes.items():
        home.submit(protocol, name, warm_up).result()
    rounds: dict[str, list[dict[str, float]]] = {name: [] for name in names}
    limits: dict[str, list[float]] = {"fp32": [], hardware.precision: []}
    for _ in range(given.rounds):
        for name, home in homes.items():
            rounds[name].append(home.submit(protocol, name, work).result())
        for precision, rates in limits.items():
            rates.append(matrix_gflops(given.device, precision))
    for home in homes.values():
        home.shutdown()

    figures: dict[str, dict[str, Any]] = {}
    for name, found in rounds.items():
        figures[name] = {key: round(median(each[key] for each in found), 1) for key in found[0]}
        limit = median(limits[hardware.precision if name == "evenhand" else "fp32"])
        share = figures[name]["incremental"] * gflop_per_image(work) / limit
        figures[name]["% of matrix rate"] = round(100 * share, 1)
        figures[name]["incremental by round"] = [round(each["incremental"], 1) for each in found]
    machine = {
        "hardware": hardware.name,
        "precision": hardware.precision,
        "threads": torch.get_num_threads(),
        "torch": torch.__version__,
        "avalanche": version("avalanche-lib") if "avalanche" in names else None,
        "matrix GFLOP/s": {precision: round(median(rates)) for precision, rates in limits.items()},
    }
    print(json.dumps({**vars(given), **machine, "figures": figures}, indent=1))


if __name__ == "__main__":
    main()
