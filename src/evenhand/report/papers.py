"""The papers' tables with our figures beside them, from the result files under a folder."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from evenhand.bench.case import Case
from evenhand.bench.preset import Paper, Preset, preset_summaries
from evenhand.bench.results import Result
from evenhand.bench.table import paper_readout, spread
from evenhand.config.overrides import flatten
from evenhand.report.pages import write_page
from evenhand.report.tables import FILES, Table
from evenhand.store.files import write_atomically
from evenhand.strategy import Spec

PAGE, NOT_RUN = "papers.html", "not run"
LEGEND = (
    "Under a preset's name are the paper's figures: the accuracy (%) after the last task / its "
    "mean over the tasks. Under “here” are ours by the read-out that the paper used, from runs "
    "with every setting of that preset, and then how far our first figure is from the paper's."
)


@dataclass(frozen=True)
class Section:
    title: str
    table: Table
    commands: Sequence[tuple[str, str]]  # of the runs in it, each with its hardware


@dataclass(frozen=True)
class Column:
    preset: str
    paper: Paper
    runs: Mapping[str, Sequence[Result]]  # by label, the seeds that got furthest

    @property
    def ran(self) -> bool:
        return any(self.runs.values())

    @property
    def header(self) -> list[str]:
        return [self.preset, "here"] if self.ran else [f"{self.preset}, {NOT_RUN} here"]


def write_papers(folder: Path, runs: Sequence[Result]) -> Path:
    """Returns the page. The same is in the folder of files as Markdown."""
    found = list(sections(runs))
    write_atomically(folder / FILES / "paper-tables.md", markdown(found).encode())
    write_page(folder / PAGE, "papers.html", title="The papers", legend=LEGEND, sections=found)
    return folder / PAGE


def markdown(found: Sequence[Section]) -> str:
    parts = [f"{LEGEND}\n"]
    for section in found:
        parts += [f"## {section.title}\n", section.table.markdown()]
        if lines := [f"{command}  # {hardware}\n" for command, hardware in section.commands]:
            parts.append(f"```sh\n{''.join(lines)}```\n")
    return "\n".join(parts)


def sections(runs: Sequence[Result]) -> Iterator[Section]:
    """`runs` may be unfinished, or of other presets."""
    tables = defaultdict[str, list[Column]](list)
    for name, preset, paper in _papers():
        if paper.table:
            found = {label: _furthest(_runs_of(preset, label, runs)) for label in paper.figures}
            tables[paper.table].append(Column(name, paper, found))
    for title, columns in tables.items():
        commands = [command for column in columns for command in _commands(column)]
        yield Section(title, _last_and_average(columns), commands)
        for column in columns:
            if column.paper.old_new:
                yield Section(f"Old / new classes in {column.preset}", _old_and_new(column), ())


def paper_of(run: Result) -> tuple[Paper, str] | None:
    """Of a built-in preset whose every setting is this run's, with the run's label there."""
    for _, preset, paper in _papers():
        for label in paper.figures:
            if _runs_of(preset, label, [run]):
                return paper, label
    return None


@cache
def _papers() -> list[tuple[str, Preset, Paper]]:
    """NeCa's before ItO's, each in the order of its tables, and then by the number of tasks."""
    presets = {name: Preset.load(name) for name in preset_summaries()}
    found = [(name, preset, preset.paper) for name, preset in presets.items() if preset.paper]

    def place(each: tuple[str, Preset, Paper]) -> tuple[bool, list[str], int, int]:
        numbers, protocol = re.findall(r"\d", each[2].source)[:1], each[1].protocol
        return each[0].startswith("ito"), numbers, protocol["classes"], -protocol["increment"]

    return sorted(found, key=place)


def _runs_of(preset: Preset, label: str, runs: Sequence[Result]) -> list[Result]:
    variant, _, spec = label.rpartition("/")
    alike = [
        run
        for run in runs
        if run["config"]["spec"] == spec
        and preset.protocol.items() <= run["config"]["protocol"].items()
    ]
    if not alike:
        return []
    case = Case.create(preset, variant, Spec.parse(spec), {})
    return [run for run in alike if _is_run_of(case, run["config"])]


def _is_run_of(case: Case, config: Mapping[str, Any]) -> bool:
    """Whether a result's `config` has the case's settings and all its images, at any seed."""
    if not case.protocol.is_whole(config["data"]):
        return False
    protocol, found = case.protocol.model_dump(mode="json"), case.defaults() | flatten(config)
    wanted = flatten({**case.strategy.settings(), "protocol": protocol})
    return all(found.get(key, value) == value for key, value in wanted.items() if key != "seed")


def _furthest(runs: Sequence[Result]) -> list[Result]:
    """Each seed once, though two folders may hold it."""
    most = max(((len(run["accuracy"]), "last" in run) for run in runs), default=None)
    seeds = {r["config"]["seed"]: r for r in runs if (len(r["accuracy"]), "last" in r) == most}
    return [seeds[seed] for seed in sorted(seeds)]


def _last_and_average(columns: Sequence[Column]) -> Table:
    """A paper's figures by a further read-out, such as top5_last, get a row of their own."""
    lines = dict.fromkeys(
        (label, name.rpartition("_")[0])
        for column in columns
        for label, figures in column.paper.figures.items()
        for name in figures
    )
    rows = [
        [
            f"{label}, {readout.upper()}" if readout else label,
            *(cell for column in columns for cell in _cells(column, label, readout)),
        ]
        for label, readout in lines
    ]
    header = [cell for column in columns for cell in column.header]
    return Table(["method", *header], rows)


def _cells(column: Column, label: str, readout: str) -> tuple[str, ...]:
    theirs = {
        name.rpartition("_")[2]: figure
        for name, figure in column.paper.figures[label].items()
        if name.rpartition("_")[0] == readout and name != "gap"
    }
    given = " / ".join(f"{figure:.2f}" for figure in theirs.values())
    if not (runs := column.runs[label]):
        return (given, NOT_RUN) if column.ran else (given,)
    readout = readout or paper_readout(column.paper, runs)
    scores = [run["readouts"][readout] for run in runs]
    seeds = ", ".join(str(run["config"]["seed"]) for run in runs)
    note = f"{readout.upper()}, seed{'s' * (len(runs) > 1)} {seeds}"
    if "last" not in runs[0]:
        reached = spread([each["accuracy"][-1] for each in scores])
        tasks = f"{runs[0]['tasks_finished']} of {runs[0]['tasks_in_all']}"
        return given, f"unfinished: {reached} after task {tasks} ({note})"
    ours = " / ".join(spread([each[measure] for each in scores]) for measure in theirs)
    measure, figure = next(iter(theirs.items()))
    return given, f"{ours}, {fmean(each[measure] for each in scores) - figure:+.2f} ({note})"


def _old_and_new(column: Column) -> Table:
    rows = []
    for label, theirs in column.paper.old_new.items():
        name = label if (runs := column.runs[label]) else f"{label}, {NOT_RUN} here"
        rows.append([name, *(f"{old:.1f} / {new:.1f}" for old, new in theirs.values())])
        if runs:
            rows.append([f"{label}, here", *(_after(task, runs) for task in theirs)])
    return Table(["method", *(f"task {task}" for task in theirs)], rows)


def _after(task: int, runs: Sequence[Result]) -> str:
    if len(runs[0]["accuracy"]) < task:
        return NOT_RUN
    curves = ("old_by_task", "new_by_task")
    return " / ".join(spread([run[curve][task - 1] for run in runs], 1) for curve in curves)


def _commands(column: Column) -> Iterator[tuple[str, str]]:
    """Methods that ran alike share one."""
    specs = defaultdict[tuple[str, str, tuple[int, ...], str], list[str]](list)
    for label, runs in column.runs.items():
        variant, _, spec = label.rpartition("/")
        seeds = defaultdict[tuple[str, str], list[int]](list)
        for run in runs:
            hardware = (run["environment"] or {}).get("hardware", "hardware not recorded")
            seeds[run["config"]["runtime"]["precision"], hardware].append(run["config"]["seed"])
        for (precision, hardware), some in seeds.items():
            specs[variant, precision, tuple(some), hardware].append(spec)
    for (variant, precision, numbers, hardware), names in specs.items():
        flags = [f"--variant {variant}"] * bool(variant) + [f"--method {name}" for name in names]
        flags += [*(f"--seed {seed}" for seed in numbers), f"--precision {precision}"]
        yield f"evenhand bench {column.preset} {' '.join(flags)} --out DIR", hardware
