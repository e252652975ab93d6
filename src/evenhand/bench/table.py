"""Results side by side."""

from collections.abc import Iterator, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from evenhand.bench.metrics import gap
from evenhand.bench.preset import Paper
from evenhand.bench.results import Result, Results

MEASURES = ("last", "average", "old", "new", "gap", "forgetting")
COLUMNS = ("method", "read-out", "seeds", *MEASURES, "seconds")
BESIDE = ("measure", "read-out", "here", "the paper's")


class Choice(NamedTuple):
    case: str
    readout: str
    last: float  # the mean over seeds


def rows(results: Results) -> list[list[str]]:
    """For each case, a row for its own read-out and then one for each other, under `COLUMNS`."""
    table = []
    for case, runs in results.items():
        own = runs[0]["readout"]
        others = [name for name in runs[0]["readouts"] if name != own]
        for name in (own, *others):
            cells = [spread([measured(run, name, key) for run in runs]) for key in MEASURES]
            seconds = f"{fmean(run['seconds'] for run in runs):.0f}"
            table.append([case, name.upper(), str(len(runs)), *cells, seconds])
    return table


def beside(paper: Paper, label: str, runs: Sequence[Result]) -> Iterator[list[str]]:
    """A row for each of the paper's figures for `label`, under `BESIDE`."""
    for name, theirs in paper.figures[label].items():
        named, _, measure = name.rpartition("_")
        readout = named or paper_readout(paper, runs)
        ours = spread([measured(run, readout, measure) for run in runs])
        yield [name.removeprefix("cnn_").replace("_", " "), readout.upper(), ours, f"{theirs:.2f}"]


def best_on_validation(results: Results) -> dict[str, Choice]:
    """By spec, the variant and read-out that end highest. A run on test images never counts."""
    best: dict[str, Choice] = {}
    for case, runs in results.items():
        if (config := runs[0]["config"])["protocol"].get("validation"):
            readout = best_readout(runs)
            last = fmean(run["readouts"][readout]["last"] for run in runs)
            if config["spec"] not in best or last > best[config["spec"]].last:
                best[config["spec"]] = Choice(case, readout, last)
    return best


def measured(run: Result, readout: str, measure: str) -> float | None:
    found = run["readouts"][readout]
    return gap(found["old_by_task"], found["new_by_task"]) if measure == "gap" else found[measure]


def paper_readout(paper: Paper, runs: Sequence[Result]) -> str:
    """The read-out that the paper would have reported for these seeds of one method."""
    named = paper.readout_of.get(runs[0]["config"]["spec"].partition("+")[0])
    if named in runs[0]["readouts"]:
        return str(named)
    return runs[0]["readout"] if paper.readout == "own" else best_readout(runs, ("cnn", "nme"))


def best_readout(runs: Sequence[Result], among: Sequence[str] | None = None) -> str:
    """By the mean last accuracy, so that one serves all the seeds. A tie goes to their own."""
    names = [name for name in runs[0]["readouts"] if name in (among or [name]) and name != "top5"]

    def score(name: str) -> tuple[float, bool]:
        latest = fmean(run["readouts"][name]["accuracy"][-1] for run in runs)
        return latest, name == runs[0]["readout"]

    return max(names, key=score)


def spread(values: Sequence[float | None], digits: int = 2) -> str:
    """The mean, and the sample standard deviation over seeds."""
    numbers = [value for value in values if value is not None]
    if not numbers:
        return "-"
    deviation = f" ± {stdev(numbers):.{digits}f}" if len(numbers) > 1 else ""
    return f"{fmean(numbers):.{digits}f}{deviation}"
