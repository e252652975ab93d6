"""The one loop."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial

import torch
from torch import Tensor

from evenhand.core import MODEL, TEACHER, Plan, State, Task, Train, Workbench
from evenhand.data.examples import Examples
from evenhand.engine.feed import DeviceFeed
from evenhand.engine.graph import RecordedStep, fastest
from evenhand.engine.hardware import Hardware
from evenhand.engine.inference import embed
from evenhand.engine.step import Step
from evenhand.engine.world import ALONE, World
from evenhand.errors import DivergenceError, SettingsError
from evenhand.nets.network import Network
from evenhand.progress import SILENT, Advance, Progress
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
    world: World = ALONE
    seconds_resumed: float = field(default=0.0, init=False)  # of training found in checkpoints

    def run(self, plan: Plan, task: Task, state: State, data: Examples) -> None:
        for network in state.networks.values():
            self.hardware.place(network)
        state.networks[TEACHER] = deepcopy(state.model)
        bench = Workbench(state, task, data, partial(self.features, state))
        for index, stage in enumerate(plan):
            position = (self.seed, task.number, index)
            if isinstance(stage, Train):
                with _explaining_memory():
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
                    if self.world.leads:
                        store.save(key, done)
                features[rows] = done.tensors["features"].cpu()
        return replace(examples, features=features)

    def _train(self, stage: Train, bench: Workbench, position: tuple[int, ...]) -> None:
        state, task, schedule = bench.state, bench.task, stage.schedule
        with self.hardware.seeded(*position, "pool"):
            examples = stage.pool(bench.data, state.memory)
            fresh = torch.tensor(task.fresh)[examples.labels]
            steps, batch_size = stage.sampler(fresh, schedule).shape
        if schedule.unfreeze == 0 and not stage.needs_teacher:
            examples = replace(examples, features=bench.features(examples))
        counts, share = examples.counts(task.n_classes), self.world.share(batch_size)
        step = Step(stage, state, counts, task.n_old, self.hardware, share)

        networks = [step.student] if step.teacher is None else [step.student, step.teacher]
        facts = (stage, position, task.n_old, self.hardware, [_identity(n) for n in networks])
        key = fingerprint(facts, [examples.ids, examples.labels, *state.extras.values()])
        with self.world.holding(self.checkpoints.claim(key)):
            done = self.world.once(partial(self.checkpoints.load, key)) or Checkpoint(0, 0.0, {})
            step.restore(done.tensors)
            self.seconds_resumed += done.seconds
            started = time.monotonic() - done.seconds
            epochs = range(done.epochs, schedule.epochs)
            with self.progress.track(f"{stage.role} stage", len(epochs) * steps) as advance:
                feed, fast = DeviceFeed(examples, fresh, step), fastest(step)
                for epoch in epochs:
                    self._epoch(fast, feed, task, position, epoch, advance)
                    reached = Checkpoint(epoch + 1, time.monotonic() - started, step.tensors())
                    self.world.once(partial(self.checkpoints.save, key, reached))

    def _epoch(
        self,
        fast: Step | RecordedStep,
        feed: DeviceFeed,
        task: Task,
        position: tuple[int, ...],
        epoch: int,
        advance: Advance,
    ) -> None:
        step, stage, schedule = feed.step, feed.step.stage, feed.step.stage.schedule
        where = f"epoch {epoch + 1}/{schedule.epochs}"
        total = torch.zeros((), device=self.hardware.device)
        with self.hardware.seeded(*position, epoch):
            order = step.share.of(stage.sampler(feed.fresh, schedule))
            # Every process draws the same order, and then its own augmentation.
            own = self.hardware.seeded(*position, epoch, self.world.rank)
            with nullcontext() if self.world.leads else own:
                for taken, given in enumerate(stage.views(feed, order)):
                    total += fast(given, schedule.lr_at(epoch + taken / len(order)), epoch)
                    if taken % STEPS_PER_LOOK == 0:
                        _require_finite([total], task, where)
                        note = f"{where}, loss {total.item() / (taken + 1):.3f}"
                    advance(1, note)
        self.world.average(step.student.buffers())
        _require_finite([total, *step.tensors().values()], task, where)


@contextmanager
def _explaining_memory() -> Iterator[None]:
    try:
        yield
    except (torch.OutOfMemoryError, MemoryError) as error:
        raise SettingsError(
            "The device ran out of memory. Nothing of this task was saved. Lower "
            "recipe.batch_size, or train fewer blocks with recipe.unfreeze."
        ) from error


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
            "finite. Nothing of this task was saved. Lower the learning rate: --set recipe.lr, or "
            "recipe.first.lr or method.lr where those are in use. --dry-run shows each stage's."
        )
