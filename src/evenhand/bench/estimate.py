"""How long runs will take, from a few trial steps of each network."""

from collections.abc import Mapping, Sequence
from statistics import median
from timeit import timeit

import torch

from evenhand.bench.protocol import Protocol, TaskData
from evenhand.bench.run import Run
from evenhand.bench.work import GRADIENT, training_passes
from evenhand.core import Train
from evenhand.core.feeding import Minibatch
from evenhand.engine import Hardware
from evenhand.engine.graph import fastest
from evenhand.engine.step import Step
from evenhand.learner._training import blank_state
from evenhand.parts.losses import CrossEntropy

TEST = 2  # passes in training's precision, for one in fp32
TRIAL_STEPS, TRIAL_SECONDS = 3, 1.0  # at least


def seconds_for(runs: Sequence[Run], data: Mapping[Protocol, TaskData]) -> float:
    """From their start, one after another. Work that they share counts once."""
    rates: dict[object, float] = {}
    work: dict[object, float] = {}
    for run in runs:
        recipe, images = run.strategy.recipe, data[run.case.protocol]
        step = None if recipe.unfreeze == 0 else (recipe.batch_size, recipe.optimiser)
        network = (recipe.backbone, recipe.image_size, step)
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
    for task, _ in run.case.plans(round(trained)):
        pieces[run.folder, task.number] = TEST * tested * task.n_classes + sum(task.counts)
    for task, stage, passes in training_passes(run.case, round(trained)):
        owner = run.strategy.method.style if task.first else run.case.name
        pieces[run.seed, owner, task.number, stage] = passes
    return pieces


def _seconds_per_pass(run: Run) -> float:
    hardware, schedule = Hardware.for_training(run.runtime), run.strategy.recipe.schedule(False)
    state, frozen = blank_state(run.strategy, hardware), schedule.unfreeze == 0
    size, batch = state.model.preprocessing.size, 8 if frozen else schedule.batch_size
    with hardware.seeded("trial"):
        state.model.grow(2)
        hardware.place(state.model)
        step = fastest(
            Step(
                Train(CrossEntropy(), schedule),
                state,
                torch.ones(2),
                0,
                hardware,
                on_features=False,
            )
        )
        pixels = torch.randint(256, (batch, size, size, 3), dtype=torch.uint8)
        given = Minibatch(
            pixels.to(hardware.device), torch.arange(batch, device=hardware.device) % 2
        )
        step(given, lr=0).item()
        seconds: list[float] = []
        while len(seconds) < TRIAL_STEPS or sum(seconds) < TRIAL_SECONDS:
            seconds.append(timeit(lambda: step(given, lr=0).item(), number=1))
    return median(seconds) / (batch * (1 if frozen else GRADIENT))
