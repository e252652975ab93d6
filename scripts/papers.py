"""The papers' figures, beside what a run costs and, where a preset has been run, beside ours."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from evenhand.bench.case import Case
from evenhand.bench.operations import operations
from evenhand.bench.preset import Preset
from evenhand.bench.results import RESULT, Result, read_json
from evenhand.bench.table import paper_measure, spread
from evenhand.report.comparability import is_run_of
from evenhand.report.tables import Table
from evenhand.strategy import Spec

PER_CLASS = {"mnist": 6000, "cifar100": 500, "imagenet100": 1281, "imagenet1000": 1281}


def sections(results: Path, presets: Iterable[str]) -> Iterator[str]:
    """Markdown, for each of the presets that has a paper's figures."""
    runs = defaultdict[str, list[Result]](list)
    for run in map(read_json, sorted(results.glob(f"**/{RESULT}"))):
        runs[run["config"]["spec"]].append(run)
    for name in presets:
        preset = Preset.load(name)
        if preset.paper is None or not preset.paper.figures:
            continue
        figures, rows, any_run = preset.paper.figures, [], False
        measures = list(dict.fromkeys(key for each in figures.values() for key in each))
        for label, theirs in figures.items():
            variant, _, spec = label.rpartition("/")
            case = Case.create(preset, variant, Spec.parse(spec), {})
            found = [run for run in runs[spec] if is_run_of(case, run["config"])]
            ours = [spread([paper_measure(run, key) for run in found]) for key in theirs]
            any_run |= bool(found)
            rows.append(
                [
                    label,
                    *(spread([theirs.get(key)]) for key in measures),
                    rounded(operations(case, PER_CLASS[case.protocol.dataset]) / 1e15),
                    f"{' / '.join(ours)} (n = {len(found)})" if found else "not run",
                ]
            )
        header = ["method", *(f"paper's {key.replace('_', ' ')}" for key in measures)]
        header += ["PFLOP", "here"] if any_run else ["PFLOP"]
        yield f"## `{name}`\n\n{preset.summary}. From {preset.paper.source}.\n"
        yield Table(header, [row[: len(header)] for row in rows]).markdown()


def rounded(number: float) -> str:
    return f"{float(f'{number:.2g}'):,g}"
