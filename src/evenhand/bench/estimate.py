"""How long runs will take: the work that is left, at the pace of a few trial steps."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from math import ceil, inf
from statistics import median
from timeit import repeat
from typing import NamedTuple

import torch

from evenhand.bench.jobs import devices_for, threads_of_each
from evenhand.bench.run import Run
from evenhand.bench.work import GRADIENT, passes_per_image, training
from evenhand.core import Train
from evenhand.core.feeding import Minibatch, steps_for
from evenhand.core.plan import trains_backbone
from evenhand.data.ingest import ingest
from evenhand.engine.graph import fastest
from evenhand.engine.step import Step
from evenhand.parts.losses import CrossEntropy
from evenhand.sources import Selection, open_labelled
from evenhand.update.draft import blank_state

TRIAL_STEPS, TRIAL_IMAGES = 5, 8
TEST = 2  # passes in bf16, for one in the fp32 of testing


class Pace(NamedTuple):
    """The seconds for one image through the backbone, one batch through a head, and one read."""

    per_pass: float
    per_step: float
    per_read: float


def seconds_for(runs: Sequence[Run], jobs: int) -> float:
    """Until the last of these unfinished runs ends, `jobs` at a time. Shared work counts once."""
    jobs, threads = min(jobs, len(runs)), torch.get_num_threads()
    torch.set_num_threads(threads_of_each(jobs))
    try:
        paces = {kind: _pace(run) for kind, run in {_network(run): run for run in runs}.items()}
    finally:
        torch.set_num_threads(threads)
    left: dict[object, float] = {}
    for run in runs:
        for key, seconds in _left(run, paces[_network(run)]):
            left[key] = min(seconds, left.get(key, inf))
    on_cpu = runs[0].hardware.device.type == "cpu"
    at_once = min(jobs, threads) if on_cpu else len(set(devices_for(runs[0].runtime.device, jobs)))
    places = jobs * ceil(len(runs) / jobs)  # the last round may leave some jobs idle
    return sum(left.values()) * places / len(runs) / at_once


def _network(run: Run) -> object:
    """Runs for which this is the same go at the same pace, and share a frozen backbone's work."""
    recipe = run.strategy.recipe
    step = None if recipe.unfreeze == 0 else (recipe.unfreeze, recipe.batch_size, recipe.optimiser)
    return recipe.backbone, recipe.image_size, recipe.crop_pct, recipe.features, step


def _left(run: Run, pace: Pace) -> Iterator[tuple[object, float]]:
    """The seconds left of each piece of work, under a key that all runs which share it have."""
    case, data, finished = run.case, run.data, len(run.records())
    trained, tested = (len(each.labels) / case.protocol.classes for each in (data.train, data.test))
    common = (_network(run), case.protocol)
    lines = run.epochs.read() if run.begun else []
    epochs = Counter((line["task"], line["role"]) for line in lines)
    for task, stage, passes in training(case, round(trained)):
        schedule = stage.schedule
        examples = sum(task.exemplars if stage.role == "balance" else task.counts)
        steps = steps_for(examples, schedule.batch_size, schedule) * schedule.epochs
        seconds = passes * pace.per_pass if passes else steps * pace.per_step
        done = 1 if task.number <= finished else epochs[task.number, stage.role] / schedule.epochs
        owner = case.strategy.method.style if task.first or run.twinned else case.name
        yield (common, task.number, run.seed, owner, stage), seconds * max(0, 1 - done)

    plans, frozen = list(case.plans(round(trained))), case.strategy.recipe.unfreeze == 0
    shares_features = frozen and not any(trains_backbone(plan) for _, plan in plans)
    testing = tested * (TEST if run.hardware.precision == "bf16" else 1)
    per_image = passes_per_image(case) * pace.per_pass
    for task, plan in plans:
        due, reads = task.number > finished, sum(task.images) + tested * task.n_classes
        uncached = task.n_new if frozen and not trains_backbone(plan) else task.n_classes
        images = sum(task.images if shares_features else task.counts) + testing * uncached
        yield (run.folder, task.number), due * reads * pace.per_read
        yield (common, task.number, shares_features or run.folder), due * images * per_image


def _pace(run: Run) -> Pace:
    hardware, schedule = run.hardware, run.strategy.recipe.schedule(first_task=False)
    state, frozen = blank_state(run.strategy, hardware), schedule.unfreeze == 0
    view, batch = state.model.preprocessing, TRIAL_IMAGES if frozen else schedule.batch_size

    def step_on(inputs: torch.Tensor) -> float:
        on_features = inputs.ndim == 2
        stage = Train(CrossEntropy(), schedule.but(unfreeze=0) if on_features else schedule)
        step = fastest(Step(stage, state, torch.ones(2), 0, hardware, on_features=on_features))
        labels = torch.arange(len(inputs), device=hardware.device) % 2
        given = Minibatch(inputs.to(hardware.device), labels)
        return _seconds(lambda: step(given, lr=0).item())

    with hardware.seeded("trial"):
        state.model.grow(2)
        hardware.place(state.model)
        whole = step_on(torch.randint(256, (batch, view.size, view.size, 3), dtype=torch.uint8))
        head = step_on(torch.randn(schedule.batch_size, state.model.backbone.width))
    source = open_labelled(run.data.training(0))
    some = Selection(source, list(range(min(len(source), TRIAL_IMAGES))))
    reading = _seconds(lambda: ingest(some, view))
    return Pace(whole / batch / (1 if frozen else GRADIENT), head, reading / len(some))


def _seconds(call: Callable[[], object]) -> float:
    """The median passes over the first calls, which warm up."""
    return median(repeat(call, number=1, repeat=TRIAL_STEPS))
