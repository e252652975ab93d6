"""Accuracy as tasks arrive, beside old against new at the end."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from evenhand.bench.results import Result


def plot(results: Mapping[str, Sequence[Result]], path: Path) -> None:
    """Each spec is the mean over its seeds."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    curves, bars = figure.subplots(1, 2, sharey=True)
    for spec, runs in results.items():
        seen = list(accumulate(map(len, runs[0]["classes"])))
        curves.plot(seen, np.mean([run["accuracy"] for run in runs], axis=0), "o-", label=spec)
        curves.set_xticks(seen)
    curves.set(xlabel="classes learned", ylabel="accuracy (%)", title="On all classes so far")
    curves.set_ylim(0, 105)
    curves.legend(frameon=False, loc="lower left")

    places = np.arange(len(results))
    for key, shift, colour in (("old", -0.2, "0.25"), ("new", 0.2, "0.7")):
        heights = [np.mean([run[key] for run in runs]) for runs in results.values()]
        drawn = bars.bar(places + shift, heights, 0.4, color=colour, label=f"{key} classes")
        bars.bar_label(drawn, fmt="%.0f")
    bars.set_xticks(places, list(results))
    bars.set_title("After the last task")
    bars.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.08), ncols=2)
    for axes in (curves, bars):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=150)
