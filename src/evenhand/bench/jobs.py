"""Runs one after another, or side by side over a machine's cores or GPUs."""

import multiprocessing
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from multiprocessing.queues import SimpleQueue

import torch

from evenhand.bench.results import Result, Results
from evenhand.bench.run import Run
from evenhand.bench.shared import sharing
from evenhand.engine import World
from evenhand.errors import EvenhandError
from evenhand.machine.torch_threads import most_threads
from evenhand.progress import Progress

_device: str  # in a job's process


def finish_all(runs: Sequence[Run], progress: Progress, jobs: int = 1) -> Results:
    results: dict[str, list[Result]] = {run.case.name: [] for run in runs}
    with World.current().holding(sharing(runs[0].out)):
        # Different seeds go first, since runs of one seed may wait for a shared first task.
        left = [run for case in results for run in runs if run.case.name == case]
        left = [run for run in left if not run.finished]
        if (jobs := min(jobs, len(left))) > 1:
            _side_by_side(left, progress, jobs)
        for run in runs:
            results[run.case.name].append(run.finish(progress))
    return results


def devices_for(asked: str, jobs: int) -> list[str]:
    gpus = torch.cuda.device_count() if asked in ("auto", "cuda") else 0
    return [f"cuda:{job % gpus}" if gpus else asked for job in range(jobs)]


def threads_of_each(jobs: int) -> int:
    return max(1, most_threads() // jobs)


def _side_by_side(runs: Sequence[Run], progress: Progress, jobs: int) -> None:
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    devices = context.SimpleQueue()
    for device in devices_for(runs[0].runtime.device, jobs):
        devices.put(device)
    with ProcessPoolExecutor(jobs, context, _start, (devices, threads_of_each(jobs))) as pool:
        try:
            for done in as_completed([pool.submit(_finish, run, progress) for run in runs]):
                done.result()
        except BrokenProcessPool:
            raise EvenhandError(
                "A job was killed, perhaps for want of memory. Run the same command again to "
                "resume, with fewer --jobs."
            ) from None
        except BaseException:
            for process in context.active_children():  # they can resume from their checkpoints
                process.terminate()
            raise


def _start(devices: "SimpleQueue[str]", threads: int) -> None:
    global _device
    _device = devices.get()
    torch.set_num_threads(threads)
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _die_with_parent() -> None:
    """An orphan would keep its run locked against the command that resumes it."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _finish(run: Run, progress: Progress) -> None:
    replace(run, runtime=run.runtime.but(device=_device)).finish(replace(progress, live=False))
