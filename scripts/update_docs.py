"""Fill in the docs' generated blocks from the code and the results: update_docs.py [PAGE...]

A block runs from a comment such as `<!-- results: cifar100-mini er neca -->` to `<!-- end -->`.
"""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from evenhand.bench.partial import every_run
from evenhand.bench.results import RESULT, Result, read_all, read_json
from evenhand.bench.table import Choice, best_on_validation, best_readout, measured, spread
from evenhand.report.papers import NOT_RUN, markdown, sections
from evenhand.strategy import Strategy

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(<!-- (\w+):([^>]*)-->\n).*?(<!-- end -->)", re.DOTALL)
MEASURES = ("last", "average", "old", "new")

Readout = Callable[[Sequence[Result]], str]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cells) + " |" for cells in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) + "\n"


def _own(runs: Sequence[Result]) -> str:
    return str(runs[0]["readout"])


def results(folder: str, *cases: str, readout: Readout = _own) -> str:
    """A row for each case, by its own read-out. With @N it has seed N alone."""
    header, rows = ["method", "seeds", "read-out", *MEASURES, "last by others"], []
    for name, runs in _runs(folder, cases):
        if not runs:
            rows.append([name, NOT_RUN, *[""] * (len(header) - 2)])
            continue
        shown = readout(runs)
        others = [f"{n.upper()} {_cell(runs, n)}" for n in runs[0]["readouts"] if n != shown]
        seeds = ", ".join(str(run["config"]["seed"]) for run in runs)
        scores = [_cell(runs, shown, measure) for measure in MEASURES]
        rows.append([name, seeds, shown.upper(), *scores, ", ".join(others)])
    return table(header, rows)


def best(folder: str, *cases: str) -> str:
    """Like `results`, with each case at the read-out that ends highest."""
    return results(folder, *cases, readout=best_readout)


def tuned(folder: str, *cases: str) -> str:
    """Like `results`, with each case at the read-out that FOLDER-search chose, if it took part."""
    chosen = {spec: choice.readout for spec, choice in choices(f"{folder}-search").items()}
    return results(folder, *cases, readout=lambda r: chosen.get(r[0]["config"]["spec"], _own(r)))


def after(task: str, folder: str, *cases: str) -> str:
    """Runs that may be unfinished, as they stood after one task, by each read-out."""
    curves, rows = ("accuracy", "old_by_task", "new_by_task"), []
    for case in cases:
        runs = every_run(ROOT / "results" / folder / case)
        seeds = ", ".join(str(run["config"]["seed"]) for run in runs)
        for name in runs[0]["readouts"]:
            scores = ([run["readouts"][name][c][int(task) - 1] for run in runs] for c in curves)
            cells = (spread(each, digits=1) for each in scores)
            rows.append([f"`{case}`{_dagger(runs)}", seeds, name.upper(), *cells])
    return table(["method", "seeds", "read-out", f"after task {task}", "old", "new"], rows)


def search(folder: str, *specs: str) -> str:
    """Each variant's last accuracy by its best read-out, with the winner's in bold."""
    found = read_all(ROOT / "results" / folder)
    chosen, rows = best_on_validation(found), []
    for spec in specs:
        if spec not in chosen:
            rows.append([f"`{spec}`", NOT_RUN, ""])
            continue
        cells = []
        for case, runs in found.items():
            variant, _, name = case.rpartition("/")
            if name == spec:
                bold, score = "**" * (case == chosen[spec].case), _cell(runs, best_readout(runs))
                cells.append(f"`{variant or 'default'}` {bold}{score}{bold}")
        name = f"`{spec}`{_dagger(found[chosen[spec].case])}"
        rows.append([name, ", ".join(cells), chosen[spec].readout.upper()])
    return table(["method", "last, on validation images", "the winner's read-out"], rows)


def choices(folder: str) -> dict[str, Choice]:
    return best_on_validation(read_all(ROOT / "results" / folder))


def lasts(folder: str, *cases: str, readout: Readout = _own) -> str:
    """The last accuracies alone, as a paragraph."""
    cells = (f"{name} {_cell(runs, readout(runs))}" for name, runs in _runs(folder, cases))
    return f"{', '.join(cells)}.\n"


def bests(folder: str, *cases: str) -> str:
    return lasts(folder, *cases, readout=best_readout)


def _runs(folder: str, cases: Sequence[str]) -> Iterator[tuple[str, list[Result]]]:
    """A case's name has a † if it ran in fp32, in place of any folder named for its precision."""
    for case, _, seed in (each.partition("@") for each in cases):
        files = sorted((ROOT / "results" / folder / case).glob(f"seed-{seed or '*'}/{RESULT}"))
        runs = [read_json(file) for file in files]
        yield f"`{re.sub('^(bf16|fp32)/', '', case)}`{_dagger(runs)}", runs


def _dagger(runs: Sequence[Result]) -> str:
    return "†" * any(run["config"]["runtime"]["precision"] == "fp32" for run in runs)


def _cell(runs: Sequence[Result], readout: str, measure: str = "last") -> str:
    return spread([measured(run, readout, measure) for run in runs], digits=1)


def speed(name: str) -> str:
    """One output of benchmarks/speed.py."""
    figures = json.loads((ROOT / "results" / "speed" / f"{name}.json").read_bytes())["figures"]
    contenders = {
        "plain loop": "plain loop",
        "avalanche": "Avalanche",
        "evenhand fp32": "Evenhand, `fp32`",
        "evenhand": "Evenhand, `auto`",
    }
    measures = {
        "first task": "first task",
        "incremental": "incremental task",
        "ito": "with ItO's double step",
        "herding": "herding",
        "prediction": "prediction",
        "protocol seconds": "the protocol, in seconds",
        "peak MiB": "peak memory of the host, in MiB",
        "% of matrix rate": "the incremental task, in % of a matrix product's rate",
    }

    def cell(value: float | None) -> str:
        return "" if value is None else f"{value:,.{int(value < 30)}f}"

    rows = [
        [label, *(cell(figures[contender].get(key)) for contender in contenders)]
        for key, label in measures.items()
    ]
    return table(["", *contenders.values()], rows)


def papers() -> str:
    return markdown(list(sections(every_run(ROOT / "results"))))


def defaults() -> str:
    """What the two kinds of backbone share, and then a table of the rest."""
    first, second = (
        Strategy.create({"recipe.backbone": backbone}).recipe.model_dump(mode="json")
        for backbone in ("hf:facebook/dinov2-small", "resnet32")
    )
    rows = [
        [f"`{key}`", *(json.dumps(each[key]).replace("null", "none") for each in (first, second))]
        for key in first
        if key not in ("first", "backbone")
    ]
    shared = ", ".join(f"{key} {one}" for key, one, other in rows if one == other)
    differing = (row for row in rows if row[1] != row[2])
    return f"{shared}.\n\n" + table(["", "pretrained backbone", "built-in backbone"], differing)


def filled(text: str) -> str:
    kinds = (results, best, tuned, after, search, lasts, bests, speed, papers, defaults)
    makers = {make.__name__: make for make in kinds}

    def block(found: re.Match[str]) -> str:
        return found[1] + makers[found[2]](*found[3].split()) + found[4]  # type: ignore[operator]

    return BLOCK.sub(block, text)


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


if __name__ == "__main__":
    for page in map(Path, sys.argv[1:]) if sys.argv[1:] else pages():
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")
