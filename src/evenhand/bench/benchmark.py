"""A preset under a user's changes: the runs that it stands for, all checked before the first."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from evenhand.bench.case import Case
from evenhand.bench.own_data import OWN, open_split
from evenhand.bench.preset import Preset
from evenhand.bench.protocol import Protocol, TaskData
from evenhand.bench.results import require_same_settings
from evenhand.bench.run import Run
from evenhand.config import Runtime
from evenhand.config.overrides import Overrides, flatten, section
from evenhand.data.class_lists import class_list
from evenhand.errors import DataError, SettingsError, unknown
from evenhand.progress import Progress
from evenhand.strategy import Spec

Loaded = dict[tuple[Protocol, int], TaskData]  # for each seed


@dataclass(frozen=True)
class Benchmark:
    preset: Preset
    cases: tuple[Case, ...]
    seeds: tuple[int, ...]

    @classmethod
    def create(
        cls,
        preset: Preset,
        methods: Sequence[str] = (),
        seeds: Sequence[int] = (),
        overrides: Overrides | None = None,
        variants: Sequence[str] = (),
        data: Path | None = None,
    ) -> "Benchmark":
        """Each override goes to the methods that have that setting, and at least one must.

        `data` is opened only to count a user's own classes, if the protocol does not.
        """
        overrides = overrides or {}
        specs = list(dict.fromkeys(Spec.parse(text) for text in methods or preset.methods))
        if not specs or min(seeds or preset.seeds, default=-1) < 0:
            raise SettingsError("A benchmark needs a method, and seeds that are 0 or more.")
        expanded = {spec: preset.expanded(spec) for spec in specs}
        every = {name: None for own in expanded.values() for name in own}
        for name in set(variants).difference(every):
            message = unknown("variant", name, every)
            raise SettingsError(message if any(every) else "This preset has no variants.")
        varied = {key for own in expanded.values() for keys in own.values() for key in keys}
        for key in varied.intersection(overrides):
            raise SettingsError(
                f"This preset varies {key} itself. Pick its variants with --variant, "
                "or extend it in a file of your own."
            )
        _require_known([*overrides, *varied], specs)
        for name, sweep in preset.sweeps.items():
            _require_known(list(flatten(sweep)), [Spec.parse(name)])
        own_classes = cache(lambda: set(open_split(data, "train").labels))
        cases = [
            Case.create(
                _with_class_count(preset, {**keys, **overrides}, own_classes),
                variant,
                spec,
                overrides,
            )
            for variant in dict.fromkeys(variants or every)
            for spec in specs
            if (keys := expanded[spec].get(variant)) is not None
        ]
        return cls(preset, tuple(cases), tuple(dict.fromkeys(seeds or preset.seeds)))

    def describe(self) -> Iterator[str]:
        yield f"seeds: {', '.join(map(str, self.seeds))}"
        if self.preset.ours:
            yield f"not given by the paper, so chosen here: {', '.join(self.preset.ours)}"
        for case in self.cases:
            yield from case.describe()

    def load(self, path: Path | None, progress: Progress, skip_unreadable: bool = False) -> Loaded:
        loaded: Loaded = {}
        for protocol in dict.fromkeys(case.protocol for case in self.cases):
            data = protocol.load(path, progress, skip_unreadable)
            loaded |= {(protocol, seed): protocol.for_seed(data, seed) for seed in self.seeds}
        for data in loaded.values():
            _require_test_images(data)
        return loaded

    def runs(
        self, data: Loaded, out: Path, runtime: Runtime, tensorboard: bool = False
    ) -> list[Run]:
        """Seed by seed. It refuses an `out` that holds results of other settings."""
        trainings = [case.training() for case in self.cases]
        twinned = [trainings.count(each) > 1 for each in trainings]
        runs = [
            Run(case, seed, data[case.protocol, seed], out, runtime, tensorboard, twin)
            for seed in self.seeds
            for case, twin in zip(self.cases, twinned, strict=True)
        ]
        for run in runs[: len(self.cases)]:
            require_same_settings(run.folder.parent, run.config, run.case.defaults())
        return runs


def _with_class_count(
    preset: Preset, overrides: Overrides, own_classes: Callable[[], set[str]]
) -> Preset:
    """Unless it says otherwise, a protocol over a user's own data takes all their classes."""
    protocol = preset.protocol | section(overrides, "protocol")
    if protocol.get("dataset") != OWN or protocol.get("classes") is not None:
        return preset
    subset = protocol.get("subset")
    chosen = class_list(subset) if isinstance(subset, str | list) else None
    listed = order if isinstance(order := protocol.get("order"), list) else chosen
    return preset.but(protocol=preset.protocol | {"classes": len(listed or own_classes())})


def _require_test_images(data: TaskData) -> None:
    tested = set(data.test.labels.tolist())
    for task, labels in enumerate(data.tasks):
        if tested.isdisjoint(labels):
            raise DataError(
                f"No class of task {task + 1} ({', '.join(data.classes(task))}) has a test image, "
                "so it cannot be scored. Add some, or choose other classes or another order."
            )


def _require_known(keys: Sequence[str], specs: Sequence[Spec]) -> None:
    known = [*Protocol.dotted_keys("protocol"), *(key for s in specs for key in s.setting_keys())]
    for key in keys:
        if key in ("spec", "seed"):
            raise SettingsError(f"Give {key} through --method or --seed, not as a setting.")
        if key not in known:
            raise SettingsError(unknown("setting", key, known))
