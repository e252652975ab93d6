"""A preset under a user's changes: the runs that it stands for, all checked before the first."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from evenhand.bench.case import Case
from evenhand.bench.jobs import side_by_side
from evenhand.bench.preset import Preset
from evenhand.bench.protocol import Protocol, TaskData
from evenhand.bench.results import Result, require_same_settings
from evenhand.bench.run import Run
from evenhand.bench.shared import sharing
from evenhand.config import Runtime
from evenhand.config.overrides import Overrides
from evenhand.engine import World
from evenhand.errors import SettingsError, unknown
from evenhand.progress import Progress
from evenhand.strategy import Spec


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
    ) -> "Benchmark":
        """Each override goes to the methods that have that setting, and at least one must."""
        overrides, every = overrides or {}, preset.expanded()
        specs = list(dict.fromkeys(Spec.parse(text) for text in methods or preset.methods))
        if not specs or min(seeds or preset.seeds, default=-1) < 0:
            raise SettingsError("A benchmark needs a method, and seeds that are 0 or more.")
        for name in set(variants).difference(every):
            message = unknown("variant", name, every)
            raise SettingsError("This preset has no variants." if "" in every else message)
        varied = {key for keys in every.values() for key in keys}
        for key in varied.intersection(overrides):
            raise SettingsError(
                f"This preset varies {key} itself. Pick its variants with --variant, "
                "or extend it in a file of your own."
            )
        _require_known([*overrides, *varied], specs)
        cases = [
            Case.create(preset, variant, spec, overrides)
            for variant in dict.fromkeys(variants or every)
            for spec in specs
        ]
        return cls(preset, tuple(cases), tuple(dict.fromkeys(seeds or preset.seeds)))

    def describe(self) -> Iterator[str]:
        yield f"seeds: {', '.join(map(str, self.seeds))}"
        if self.preset.ours:
            yield f"not given by the paper, so chosen here: {', '.join(self.preset.ours)}"
        for case in self.cases:
            yield from case.describe()

    def load(self, path: Path | None, progress: Progress) -> dict[Protocol, TaskData]:
        protocols = dict.fromkeys(case.protocol for case in self.cases)
        return {protocol: protocol.load(path, progress) for protocol in protocols}

    def run(
        self,
        data: Mapping[Protocol, TaskData],
        out: Path,
        runtime: Runtime,
        progress: Progress,
        jobs: int = 1,
    ) -> dict[str, list[Result]]:
        """Finish every run under `out`, `jobs` at a time, and return the results by case."""
        runs = self.runs(data, out, runtime)
        results: dict[str, list[Result]] = {case.name: [] for case in self.cases}
        with World.current().holding(sharing(out)):
            if jobs != 1:
                side_by_side([run for run in runs if not run.finished], data, jobs, progress)
            for run in runs:
                results[run.case.name].append(run.finish(data[run.case.protocol], progress))
        return results

    def runs(self, data: Mapping[Protocol, TaskData], out: Path, runtime: Runtime) -> list[Run]:
        """Seed by seed. It refuses an `out` that holds results of other settings."""
        summaries = {protocol: images.summary() for protocol, images in data.items()}
        runs = [
            Run(case, seed, out, summaries[case.protocol], runtime)
            for seed in self.seeds
            for case in self.cases
        ]
        for run in runs[: len(self.cases)]:
            require_same_settings(run.folder.parent, run.config, run.case.defaults())
        return runs


def _require_known(keys: Sequence[str], specs: Sequence[Spec]) -> None:
    known = [*Protocol.dotted_keys("protocol"), *(key for s in specs for key in s.setting_keys())]
    for key in keys:
        if key in ("spec", "seed"):
            raise SettingsError(f"Give {key} through --method or --seed, not as a setting.")
        if key not in known:
            raise SettingsError(unknown("setting", key, known))
