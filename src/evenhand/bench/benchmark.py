"""A preset under a user's changes: the runs that it stands for, all checked before the first."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from evenhand.bench.preset import Preset
from evenhand.bench.protocol import Protocol, TaskData
from evenhand.bench.results import Result, require_same_settings
from evenhand.bench.run import Run
from evenhand.config import Runtime
from evenhand.config.overrides import Overrides, flatten, section
from evenhand.core import Plan, Task
from evenhand.core.describe import describe
from evenhand.engine import Hardware
from evenhand.errors import SettingsError, unknown
from evenhand.progress import Progress
from evenhand.strategy import Spec, Strategy

# Plans barely depend on the size of a class, so they can be checked with no data at hand.
NOMINAL_IMAGES = 500


@dataclass(frozen=True)
class Benchmark:
    preset: Preset
    protocol: Protocol
    strategies: tuple[Strategy, ...]
    seeds: tuple[int, ...]

    @classmethod
    def create(
        cls,
        preset: Preset,
        methods: Sequence[str] = (),
        seeds: Sequence[int] = (),
        overrides: Overrides | None = None,
    ) -> "Benchmark":
        """Each override goes to the methods that have that setting, and at least one must."""
        overrides = overrides or {}
        specs = list(dict.fromkeys(Spec.parse(text) for text in methods or preset.methods))
        known = [
            *Protocol.dotted_keys("protocol"),
            *(key for s in specs for key in s.setting_keys()),
        ]
        for key in overrides:
            if key in ("spec", "seed"):
                raise SettingsError(f"Give {key} through --method or --seed, not --set.")
            if key not in known:
                raise SettingsError(unknown("setting", key, known))
        for name in preset.settings:
            Spec.parse(name)
        if not specs or min(seeds or preset.seeds, default=-1) < 0:
            raise SettingsError("A benchmark needs a method, and seeds that are 0 or more.")
        protocol = Protocol.parse(preset.protocol | section(overrides, "protocol"), "protocol")
        strategies = tuple(_strategy(preset, spec, overrides) for spec in specs)
        benchmark = cls(preset, protocol, strategies, tuple(dict.fromkeys(seeds or preset.seeds)))
        for strategy in strategies:
            list(benchmark.plans(strategy))
        return benchmark

    def plans(self, strategy: Strategy) -> Iterator[Plan]:
        """The plan of each task."""
        boundaries: tuple[int, ...] = ()
        exemplars: tuple[int, ...] = ()
        for classes in self.protocol.tasks():
            old, new = (0,) * len(exemplars), (0,) * len(classes)
            images = old + (NOMINAL_IMAGES,) * len(classes)
            task = Task(strategy.recipe, boundaries, images, exemplars + new)
            yield strategy.plan(task)
            boundaries += (task.n_classes,)
            exemplars = (task.quota if strategy.method.keeps_exemplars else 0,) * task.n_classes

    def describe(self) -> Iterator[str]:
        """The protocol, and each method's settings and plans."""
        yield f"protocol: {self.protocol}"
        yield f"seeds: {', '.join(map(str, self.seeds))}"
        for strategy in self.strategies:
            settings = flatten(strategy.settings())
            given = (
                f"{key}={value}"
                for key, value in settings.items()
                if "." in key and value is not None
            )
            yield f"\n{strategy.spec}: {' '.join(given)}"
            for number, plan in enumerate(self.plans(strategy), start=1):
                yield f"  task {number}"
                yield from (f"    {line}" for line in describe(plan))

    def run(
        self, data: TaskData, out: Path, runtime: Runtime, progress: Progress
    ) -> dict[str, list[Result]]:
        """Finish every run under `out`, and return the results by spec."""
        shared = {
            "protocol": self.protocol.model_dump(mode="json"),
            "data": data.summary(),
            "runtime": {"precision": Hardware.for_training(runtime).precision},
        }
        for strategy in self.strategies:
            require_same_settings(out / strategy.spec.text, strategy.settings() | shared)
        results: dict[str, list[Result]] = {strategy.spec.text: [] for strategy in self.strategies}
        for seed in self.seeds:
            first_tasks = out / ".shared" / f"seed-{seed}"  # methods that start alike train once
            for strategy in (replace(strategy, seed=seed) for strategy in self.strategies):
                spec = strategy.spec.text
                run = Run(
                    strategy, out / spec / f"seed-{seed}", strategy.settings() | shared, runtime
                )
                title = progress.within(f"{spec}, seed {seed}")
                results[spec].append(run.finish(data, first_tasks, title))
            shutil.rmtree(first_tasks, ignore_errors=True)
        with suppress(OSError):  # another process may still be using it
            (out / ".shared").rmdir()
        return results


def _strategy(preset: Preset, spec: Spec, overrides: Overrides) -> Strategy:
    """A benchmark holds nothing back and trains from scratch, unless its preset says otherwise."""
    recipe = {"backbone": "resnet32", "hold_back": 0} | preset.recipe
    own = [preset.settings.get(name, {}) for name in dict.fromkeys([spec.method, spec.text])]
    return Strategy.create(
        {"spec": spec.text, **flatten({"recipe": recipe})},
        *map(flatten, own),
        {key: value for key, value in overrides.items() if key in spec.setting_keys()},
    )
