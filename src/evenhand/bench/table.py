"""Results side by side."""

from collections.abc import Sequence
from statistics import fmean, stdev

from evenhand.bench.metrics import gap
from evenhand.bench.preset import Figure, Paper
from evenhand.bench.results import Result, Results

MEASURES = ("last", "average", "old", "new", "gap", "forgetting")
COLUMNS = ("method", "read-out", "seeds", *MEASURES, "seconds")


def rows(results: Results) -> list[list[str]]:
    """For each case, a row for its own read-out and then one for each other, under `COLUMNS`."""
    table = []
    for case, runs in results.items():
        own = runs[0]["readout"]
        others = [name for name in runs[0]["readouts"] if name != own]
        for name in (own, *others):
            found = [run["readouts"][name] for run in runs]
            found = [
                each | {"gap": gap(each["old_by_task"], each["new_by_task"])} for each in found
            ]
            cells = [spread([each[key] for each in found]) for key in MEASURES]
            seconds = f"{fmean(run['seconds'] for run in runs):.0f}"
            table.append([case, name.upper(), str(len(runs)), *cells, seconds])
    return table


def paper_rows(paper: Paper, cases: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """The header and rows of the paper's own figures for `cases`."""
    figures = {case: paper.figures[case] for case in cases if case in paper.figures}
    names = list(dict.fromkeys(name for each in figures.values() for name in each))
    lines = [[case, *(spread([each.get(n)]) for n in names)] for case, each in figures.items()]
    return ["method", *names], lines


def paper_measure(run: Result, name: Figure) -> float | None:
    """The run's value of what a paper gives under `name`."""
    readout, _, measure = name.rpartition("_")
    found = run["readouts"][readout or run["readout"]]
    return gap(found["old_by_task"], found["new_by_task"]) if measure == "gap" else found[measure]


def spread(values: Sequence[float | None]) -> str:
    """The mean, and the sample standard deviation over seeds."""
    numbers = [value for value in values if value is not None]
    if not numbers:
        return "-"
    return f"{fmean(numbers):.2f}" + (f" ± {stdev(numbers):.2f}" if len(numbers) > 1 else "")
