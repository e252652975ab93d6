"""Differences between methods, seed by seed.

Runs of one seed start from the same weights and meet the classes in the same order, so much of
their luck cancels.
"""

from itertools import combinations
from statistics import fmean, stdev

from scipy.stats import t as student

from evenhand.bench.results import Result, Results
from evenhand.bench.table import best_readout, spread
from evenhand.report.tables import Table

HEADER = ["method", "minus", "seeds", "ahead on", "last", "95% from", "95% to", "average"]


def paired(results: Results) -> Table:
    """Each two cases with the same data and tasks at two seeds or more, the better one first.

    They are compared by their own read-outs, and again by their best if those are others.
    """
    rows = []
    for (one, ones), (other, others) in combinations(results.items(), 2):
        pairs = [(a, b) for a in ones for b in others if _are_paired(a, b)]
        if len(pairs) > 1:
            ours, theirs = zip(*pairs, strict=True)
            own = (ours[0]["readout"], theirs[0]["readout"])
            for a, b in dict.fromkeys([own, (best_readout(ours), best_readout(theirs))]):
                sides = {f"{one} ({a.upper()})": [run["readouts"][a] for run in ours]}
                sides[f"{other} ({b.upper()})"] = [run["readouts"][b] for run in theirs]
                rows.append(_row(sides))
    return Table(HEADER, rows, left=2)


def _are_paired(one: Result, other: Result) -> bool:
    same = (one["config"][key] == other["config"][key] for key in ("seed", "data"))
    return all(same) and list(map(set, one["classes"])) == list(map(set, other["classes"]))


def _row(sides: dict[str, list[dict[str, float]]]) -> list[str]:
    """From two names, each with its measures at every seed."""
    ahead, behind = sorted(sides, key=lambda name: -fmean(each["last"] for each in sides[name]))
    pairs = list(zip(sides[ahead], sides[behind], strict=True))
    last, average = ([a[key] - b[key] for a, b in pairs] for key in ("last", "average"))
    margin = student.ppf(0.975, len(last) - 1) * stdev(last) / len(last) ** 0.5
    counts = [str(len(last)), str(sum(gain > 0 for gain in last))]
    interval = [f"{fmean(last) - margin:.2f}", f"{fmean(last) + margin:.2f}"]
    return [ahead, behind, *counts, spread(last), *interval, spread(average)]
