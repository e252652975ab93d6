"""How long runs will take, from a few trial steps of each network."""

import time
from collections.abc import Mapping, Sequence

import torch

from evenhand.bench.protocol import Protocol, TaskData
from evenhand.bench.run import Run
from evenhand.core import Task, Train
from evenhand.core.feeding import Shown
from evenhand.data.examples import Examples
from evenhand.engine import Hardware
from evenhand.engine.graph import fastest
from evenhand.engine.step import Step
from evenhand.learner.lesson import blank_state
from evenhand.parts.losses import CrossEntropy

# The unit of work is a pass: one image forwards through the backbone, in training's precision.
GRADIENT = 3  # forwards and backwards
TEST = 2  # in fp32
TRIAL_SECONDS = 1.0


def seconds_for(runs: Sequence[Run], data: Mapping[Protocol, TaskData]) -> float:
    """From their start, one after another. Work that they share counts once."""
    rates: dict[object, float] = {}
    work: dict[object, float] = {}
    for run in runs:
        recipe, images = run.strategy.recipe, data[run.case.protocol]
        network = (recipe.backbone, recipe.image_size, recipe.batch_size, recipe.unfreeze == 0)
        if network not in rates:
            rates[network] = _seconds_per_pass(run)
        for key, passes in passes_of(run, images).items():
            work[network, run.case.protocol, key] = passes * rates[network]
    return sum(work.values())


def passes_of(run: Run, data: TaskData) -> dict[object, float]:
    """The run's work in pieces, each under a key that is the same for work that is shared."""
    trained, tested = (
        len(split.labels) / run.case.protocol.classes for split in (data.train, data.test)
    )
    if run.strategy.recipe.unfreeze == 0:
        return {"features": (trained + TEST * tested) * run.case.protocol.classes}
    pieces: dict[object, float] = {}
    for task, plan in run.case.plans(round(trained)):
        owner = run.strategy.method.style if task.first else run.case.name
        pieces[run.folder, task.number] = TEST * tested * task.n_classes + sum(task.counts)
        for stage in plan:
            if isinstance(stage, Train) and stage.schedule.unfreeze != 0:
                pieces[run.seed, owner, task.number, stage] = _passes(stage, task)
    return pieces


def _passes(stage: Train, task: Task) -> float:
    kept = [max(task.exemplars)] * task.n_classes  # a later stage finds the new classes herded
    data, memory = (
        _stand_ins(task.images),
        _stand_ins(task.exemplars if stage.role == "main" else kept),
    )
    fresh = torch.tensor(task.fresh)[stage.pool(data, memory).labels]
    shown = stage.sampler(fresh, stage.schedule).numel() * stage.schedule.epochs
    each = GRADIENT * stage.gradient.passes + stage.needs_teacher
    return shown * (each * stage.views.copies + stage.views.further)


def _stand_ins(counts: Sequence[int]) -> Examples:
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    return Examples(labels, torch.arange(len(labels)))


def _seconds_per_pass(run: Run) -> float:
    hardware, schedule = Hardware.for_training(run.runtime), run.strategy.recipe.schedule(False)
    state, frozen = blank_state(run.strategy, hardware), schedule.unfreeze == 0
    size, batch = state.model.preprocessing.size, 8 if frozen else schedule.batch_size
    with hardware.seeded("trial"):
        state.model.grow(2)
        hardware.place(state.model)
        step = fastest(Step(Train(CrossEntropy(), schedule), state, torch.ones(2), 0, hardware))
        pixels = torch.randint(256, (batch, size, size, 3), dtype=torch.uint8)
        given = Shown(pixels.to(hardware.device), torch.arange(batch, device=hardware.device) % 2)
        step(given, lr=0).item()
        started, steps = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - started) < TRIAL_SECONDS:
            step(given, lr=0).item()
            steps += 1
    return elapsed / (steps * batch * (1 if frozen else GRADIENT))
