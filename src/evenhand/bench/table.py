"""Results side by side."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev

from evenhand.bench.results import Result

MEASURES = ("last", "average", "old", "new", "forgetting")
COLUMNS = ("method", "read-out", "seeds", *MEASURES, "seconds")


def rows(results: Mapping[str, Sequence[Result]]) -> list[list[str]]:
    """For each spec, a row for its own read-out and then one for the other, under `COLUMNS`."""
    table = []
    for spec, runs in results.items():
        own = runs[0]["readout"]
        others = [name for name in runs[0]["readouts"] if name != own]
        for name in (own, *others):
            cells = [_spread([run["readouts"][name][key] for run in runs]) for key in MEASURES]
            seconds = f"{fmean(run['seconds'] for run in runs):.0f}"
            table.append([spec, name.upper(), str(len(runs)), *cells, seconds])
    return table


def _spread(values: Sequence[float | None]) -> str:
    """The mean, and the sample standard deviation over seeds."""
    numbers = [value for value in values if value is not None]
    if not numbers:
        return "-"
    return f"{fmean(numbers):.2f}" + (f" ± {stdev(numbers):.2f}" if len(numbers) > 1 else "")
