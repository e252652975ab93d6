"""A benchmark's figures. Lines are means over seeds, and bands one standard deviation."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, combinations_with_replacement, pairwise
from math import ceil, isnan, nan
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from evenhand.bench.results import Result, Results

STYLE: Any = {
    "text.parse_math": False,  # a case is named by its folder
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}
ACROSS = 4  # panels in a row
Series = tuple[Sequence[float], Sequence[float | None]]
DIAGNOSTICS = {  # with the labels of their axes
    "head_norms": ("task", "length"),
    "mean_logits": ("task", "logit"),
    "feature_shift": ("task", "distance"),
    "sharpness": ("ρ", "rise in loss"),
}


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """By the name of their files. Those that need diagnostics show the runs that have them."""
    yield "accuracy", _lines(results, _accuracy, "classes learned", "accuracy (%)")
    yield "old-new", _old_and_new(results)
    yield "matrix", _panels(results, _matrix, "accuracy (%)")
    yield "cost", _cost(results)
    if diagnosed := {case: runs for case, runs in _having(results, "confusion").items() if runs}:
        yield "confusion", _panels(diagnosed, _confusion, "% of the class's images")
    for key, labels in DIAGNOSTICS.items():
        if any((having := _having(results, key)).values()):
            yield key.replace("_", "-"), _lines(having, partial(_diagnostic, key), *labels)


def _having(results: Results, diagnostic: str) -> Results:
    """Every case stays, so that each keeps its colour."""
    return {
        case: [run for run in runs if (run.get("diagnostics") or {}).get(diagnostic)]
        for case, runs in results.items()
    }


def summary(results: Results) -> Figure:
    """Accuracy as tasks arrive, beside old against new at the end."""
    figure = Figure(figsize=(9, 3.4))
    curves, bars = figure.subplots(1, 2)
    _draw_lines(curves, results, _accuracy)
    curves.set(xlabel="classes learned", ylabel="accuracy (%)", title="On all classes so far")
    curves.legend(loc="lower left")
    _draw_bars(bars, results)
    bars.set_title("After the last task", pad=24)
    return figure


def _ends(run: Result) -> list[int]:
    return list(accumulate(map(len, run["classes"])))


def _accuracy(run: Result) -> Series:
    return _ends(run), run["accuracy"]


def _diagnostic(key: str, run: Result) -> Series:
    values, ends = run["diagnostics"][key], _ends(run)
    if key == "sharpness":
        return list(map(float, values)), list(values.values())
    values, tasks = np.array(values, dtype=float), range(1, len(ends) + 1)
    if key == "mean_logits":
        return tasks, list(values - values.mean())
    return tasks, [np.nanmean(values[a:b]) for a, b in pairwise([0, *ends])]


def _look(number: int) -> dict[str, Any]:
    return {"color": colormaps["tab10"](number % 10), "marker": "os^Dv"[number // 10 % 5]}


def _draw_lines(axes: Axes, results: Results, series: Callable[[Result], Series]) -> None:
    for number, (case, runs) in enumerate(results.items()):
        if not runs:
            continue
        x, y = series(runs[0])[0], np.array([series(run)[1] for run in runs], dtype=float)
        mean, look = y.mean(axis=0), _look(number)
        axes.plot(x, mean, label=case, markersize=4, **look)
        if len(runs) > 1:
            band = y.std(axis=0, ddof=1)
            axes.fill_between(x, mean - band, mean + band, color=look["color"], alpha=0.15, lw=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))


def _lines(results: Results, series: Callable[[Result], Series], x: str, y: str) -> Figure:
    figure = Figure(figsize=(9, max(3.6, 0.24 * len(results))))
    _draw_lines(axes := figure.subplots(), results, series)
    axes.set(xlabel=x, ylabel=y)
    figure.legend(
        axes.lines, [case for case in results if results[case]], loc="outside right upper"
    )
    return figure


def _draw_bars(axes: Axes, results: Results) -> None:
    places = np.arange(len(results))
    for key, shift, colour in (("old", -0.2, "0.25"), ("new", 0.2, "0.7")):
        values = [np.array([run[key] for run in runs], dtype=float) for runs in results.values()]
        bars = axes.barh(places + shift, [each.mean() for each in values], 0.4, color=colour)
        bars.set_label(f"{key} classes")
        axes.bar_label(bars, fmt="%.0f", padding=3, fontsize="small")
    axes.set_yticks(places, list(results))
    axes.set(xlabel="accuracy (%)", xlim=(0, 108), ylim=(len(results) - 0.5, -0.5))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=2)


def _old_and_new(results: Results) -> Figure:
    figure = Figure(figsize=(9, 1.2 + 0.4 * len(results)))
    _draw_bars(figure.subplots(), results)
    return figure


COSTS: dict[str, Callable[[Result], float]] = {  # NaN where a file lacks it
    "TFLOP of training": lambda run: run.get("operations", nan) / 1e12,
    "seconds": lambda run: run["seconds"],
    "stored MB": lambda run: (run.get("diagnostics") or {}).get("stored_bytes", nan) / 1e6,
}


def _cost(results: Results) -> Figure:
    panels: dict[str, list[float]] = {}
    for label, cost in COSTS.items():
        known = [[x for x in map(cost, runs) if not isnan(x)] for runs in results.values()]
        if any(known):
            panels[label] = [fmean(values or [nan]) for values in known]
    lasts = [fmean(run["last"] for run in runs) for runs in results.values()]
    figure = Figure(figsize=(9, max(3.6, 0.24 * len(results))))
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (label, costs) in zip(row, panels.items(), strict=True):
        for number, point in enumerate(zip(costs, lasts, strict=True)):
            axes.plot(*point, ls="", **_look(number))
        axes.set(xlabel=label, xlim=(0, 1.05 * axes.get_xlim()[1]))
    row[0].set_ylabel("last accuracy (%)")
    figure.legend(row[0].lines, list(results), loc="outside right upper")
    return figure


def _panels(results: Results, draw: Callable[[Axes, Sequence[Result]], Any], unit: str) -> Figure:
    across, down = min(ACROSS, len(results)), ceil(len(results) / ACROSS)
    figure = Figure(figsize=(1 + 2.3 * across, 2.4 * down))
    grid = figure.subplots(down, across, squeeze=False).ravel()
    for axes, (case, runs) in zip(grid, results.items(), strict=False):
        image = draw(axes, runs)
        axes.set_title(case, fontsize="medium")
    for axes in grid[len(results) :]:
        axes.set_visible(False)
    figure.colorbar(image, ax=grid[:across].tolist(), label=unit, shrink=0.8)
    return figure


def _heat(axes: Axes, values: NDArray[np.float64]) -> Any:
    edges = (0.5, len(values) + 0.5, len(values) + 0.5, 0.5)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    return axes.imshow(values, "Blues", vmin=0, vmax=100, extent=edges)


def _matrix(axes: Axes, runs: Sequence[Result]) -> Any:
    tasks = len(runs[0]["matrix"])
    square = [[row + [np.nan] * (tasks - len(row)) for row in run["matrix"]] for run in runs]
    values = np.mean(square, axis=0)
    for column, row in combinations_with_replacement(range(tasks if tasks <= 6 else 0), 2):
        value, centred = values[row, column], {"ha": "center", "va": "center", "size": "small"}
        axes.text(column + 1, row + 1, f"{value:.0f}", centred, color="w" if value > 60 else "k")
    axes.set(xlabel="classes of task", ylabel="after task")
    return _heat(axes, values)


def _confusion(axes: Axes, runs: Sequence[Result]) -> Any:
    *borders, classes = _ends(runs[0])
    counts = np.zeros((classes, classes))
    for run in runs:
        for label, row in enumerate(run["diagnostics"]["confusion"]):
            counts[label, list(map(int, row))] += list(row.values())
    for border in borders:
        axes.axhline(border + 0.5, color="0.6", lw=0.4)
        axes.axvline(border + 0.5, color="0.6", lw=0.4)
    axes.set(xlabel="predicted", ylabel="class")
    return _heat(axes, 100 * counts / counts.sum(axis=1, keepdims=True).clip(min=1))
