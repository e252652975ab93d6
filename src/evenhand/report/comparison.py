"""`evenhand report`: a page that compares a folder's runs, with its tables and figures as files."""

import io
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from evenhand.bench import table
from evenhand.bench.results import Results, read_all
from evenhand.errors import warn
from evenhand.report.comparability import differences
from evenhand.report.figures import STYLE, figures, summary
from evenhand.report.pages import embedded, write_page
from evenhand.report.paired import paired
from evenhand.report.papers import paper_of
from evenhand.report.tables import FILES, Table
from evenhand.store.files import write_atomically

PAGE = "report.html"
DIAGNOSTICS = ("method", "seeds", "calibration error", "sharpness at 0.05", "stored MB")
RUNS = ("method", "seeds", "hardware", "precision", "threads")


def write_comparison(folder: Path) -> Path:
    """Returns the page. The tables and figures go in a folder beside it."""
    results = read_all(folder)
    doubts, tables, shown = list(differences(results)), _tables(results), {}
    for doubt in doubts:
        warn(doubt)
    for name, each in tables.items():
        for suffix, text in {"md": each.markdown(), "csv": each.csv(), "tex": each.latex()}.items():
            write_atomically(folder / FILES / f"{name}.{suffix}", text.encode())
    with rc_context(STYLE):
        for name, figure in figures(results):
            shown[name] = embedded(_save(figure, folder / FILES / f"{name}.png"), "png")
            figure.set_layout_engine("none")  # it is laid out by now
            _save(figure, folder / FILES / f"{name}.pdf")
    values = {"title": folder.resolve().name, "doubts": doubts, "tables": tables, "figures": shown}
    write_page(folder / PAGE, "comparison.html", **values)
    return folder / PAGE


def write_summary(results: Results, path: Path) -> None:
    with rc_context(STYLE):
        _save(summary(results), path)


def _save(figure: Figure, path: Path) -> bytes:
    figure.savefig(content := io.BytesIO(), format=path.suffix[1:], dpi=130)
    write_atomically(path, content.getvalue())
    return content.getvalue()


def _tables(results: Results) -> dict[str, Table]:
    """Those that have any rows."""
    tables = {
        "summary": Table(table.COLUMNS, table.rows(results), left=2),
        "paired": paired(results),
        "papers": Table(("method", "source", *table.BESIDE), [*_beside_papers(results)], left=4),
        "diagnostics": Table(DIAGNOSTICS, [*_diagnostics(results)]),
        "runs": Table(RUNS, [*_runs(results)], left=4),
    }
    return {name: each for name, each in tables.items() if each.rows}


def _beside_papers(results: Results) -> Iterator[list[str]]:
    for case, runs in results.items():
        if found := paper_of(runs[0]):
            paper, label = found
            yield from ([case, paper.source, *row] for row in table.beside(paper, label, runs))


def _diagnostics(results: Results) -> Iterator[list[str]]:
    for case, runs in results.items():
        if found := [run["diagnostics"] for run in runs if run.get("diagnostics")]:
            errors = table.spread([each["calibration_error"] for each in found])
            sharpness = table.spread([each["sharpness"]["0.05"] for each in found])
            megabytes = table.spread([each["stored_bytes"] / 1e6 for each in found])
            yield [case, str(len(found)), errors, sharpness, megabytes]


def _runs(results: Results) -> Iterator[list[str]]:
    for case, runs in results.items():
        seeds = defaultdict[tuple[str, ...], list[int]](list)
        for run in runs:
            machine, config = run["environment"], run["config"]
            key = (machine["hardware"], config["runtime"]["precision"], str(machine["threads"]))
            seeds[key].append(config["seed"])
        for where, some in seeds.items():
            yield [case, ", ".join(map(str, sorted(some))), *where]
