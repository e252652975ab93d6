"""The one loop."""

import time
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial

import torch
from torch import Tensor

from evenhand.core import MODEL, TEACHER, Plan, State, Task, Train, Workbench
from evenhand.data.examples import Examples
from evenhand.engine.feed import DeviceFeed
from evenhand.engine.hardware import Hardware
from evenhand.engine.inference import embed
from evenhand.engine.step import Step
from evenhand.errors import DivergenceError
from evenhand.nets.network import Network
from evenhand.progress import SILENT, Progress
from evenhand.store.checkpoints import Checkpoint, Checkpoints, fingerprint

# Looking at the loss makes the host wait for a GPU, so it is done only this often.
STEPS_PER_LOOK = 25
FEATURES_PER_CHECKPOINT = 512


@dataclass
class Engine:
    """Runs a task's plan, leaving a checkpoint after each epoch.

    To resume, run the plan again: edits repeat, and each training stage goes on from its
    checkpoint. Random streams depend on (seed, task, stage, epoch) alone, so the end is the same.
    """

    hardware: Hardware
    seed: int
    checkpoints: Checkpoints
    progress: Progress = SILENT
    feature_cache: Checkpoints | None = None  # if not among the checkpoints
    seconds_resumed: float = field(default=0.0, init=False)  # of training found in checkpoints

    def run(self, plan: Plan, task: Task, state: State, data: Examples) -> None:
        for network in state.networks.values():
            self.hardware.place(network)
        state.networks[TEACHER] = deepcopy(state.model)
        bench = Workbench(state, task, data, partial(self.features, state))
        for index, stage in enumerate(plan):
            position = (self.seed, task.number, index)
            if isinstance(stage, Train):
                self._train(stage, bench, position)
            else:
                with self.hardware.seeded(*position), torch.no_grad():
                    stage(bench)
                self.hardware.place(state.model)
        del state.networks[TEACHER]

    def features(self, state: State, examples: Examples, network: str = MODEL) -> Tensor:
        if examples.features is not None:
            return examples.features.to(self.hardware.device)
        assert examples.pixels is not None
        with self.progress.track("features", len(examples)) as advance:
            return embed(state.networks[network], examples.pixels, self.hardware, advance)

    def with_features(self, state: State, examples: Examples) -> Examples:
        """`examples` with a frozen backbone's features, which are saved as they come."""
        if examples.features is not None or not len(examples):
            return examples
        network, store = self.hardware.place(state.model), self.feature_cache or self.checkpoints
        facts = (self.hardware, _identity(network, "backbone"))
        features = torch.empty(len(examples), network.backbone.width)
        with self.progress.track("features", len(examples)) as advance:
            for rows in _by_class_in_chunks(examples.labels):
                chunk = examples[rows]
                assert chunk.pixels is not None
                key, started = fingerprint(facts, [chunk.ids]), time.monotonic()
                if done := store.load(key):
                    self.seconds_resumed += done.seconds
                    advance(len(chunk))
                else:
                    tensors = {"features": embed(network, chunk.pixels, self.hardware, advance)}
                    done = Checkpoint(0, time.monotonic() - started, tensors)
                    store.save(key, done)
                features[rows] = done.tensors["features"].cpu()
        return replace(examples, features=features)

    def _train(self, stage: Train, bench: Workbench, position: tuple[int, ...]) -> None:
        state, task, schedule = bench.state, bench.task, stage.schedule
        with self.hardware.seeded(*position, "pool"):
            examples = stage.pool(bench.data, state.memory)
            fresh = torch.tensor(task.fresh)[examples.labels]
            steps = len(stage.sampler(fresh, schedule))
        if schedule.unfreeze == 0 and not stage.needs_teacher:
            examples = replace(examples, features=bench.features(examples))
        step = Step(stage, state, examples.counts(task.n_classes), task.n_old, self.hardware)
        feed = DeviceFeed(examples, fresh, step)

        networks = [step.student] if step.teacher is None else [step.student, step.teacher]
        facts = (stage, position, task.n_old, self.hardware, [_identity(n) for n in networks])
        key = fingerprint(facts, [examples.ids, examples.labels, *state.extras.values()])
        done = self.checkpoints.load(key) or Checkpoint(epochs=0, seconds=0.0, tensors={})
        step.restore(done.tensors)
        self.seconds_resumed += done.seconds

        started = time.monotonic() - done.seconds
        steps_left = (schedule.epochs - done.epochs) * steps
        with self.progress.track(f"{stage.role} stage", steps_left) as advance:
            for epoch in range(done.epochs, schedule.epochs):
                where = f"epoch {epoch + 1}/{schedule.epochs}"
                total = torch.zeros((), device=self.hardware.device)
                with self.hardware.seeded(*position, epoch):
                    order = stage.sampler(fresh, schedule)
                    for taken, shown in enumerate(stage.views(feed, order)):
                        total += step(shown, schedule.lr_at(epoch + taken / steps), epoch)
                        if taken % STEPS_PER_LOOK == 0:
                            _require_finite([total], task, where)
                            note = f"{where}, loss {total.item() / (taken + 1):.3f}"
                        advance(1, note)
                tensors = step.tensors()
                _require_finite([total, *tensors.values()], task, where)
                seconds = time.monotonic() - started
                self.checkpoints.save(key, Checkpoint(epoch + 1, seconds, tensors))


def _by_class_in_chunks(labels: Tensor) -> list[Tensor]:
    """Positions, grouped so that a chunk is the same whichever other classes come with it."""
    classes = labels.argsort(stable=True).split(labels.bincount().tolist())
    return [chunk for rows in classes if len(rows) for chunk in rows.split(FEATURES_PER_CHECKPOINT)]


def _identity(network: Network, part: str = "") -> str:
    """A digest of what the network, or one named part of it, computes."""
    structure = network.structure()[part] if part else network.structure()
    weights = network.get_submodule(part).state_dict().values()
    return fingerprint((structure, network.preprocessing), weights)


def _require_finite(tensors: list[Tensor], task: Task, where: str) -> None:
    if not torch.stack([tensor.isfinite().all() for tensor in tensors]).all():
        raise DivergenceError(
            f"Training diverged in {where} of task {task.number}: the loss or a weight is not "
            "finite. Nothing of this task was saved. Lower the learning rate with "
            f"--set recipe.lr={task.schedule.lr / 10:g}."
        )
