"""The commands for comparing methods."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from evenhand.cli.flags import Assignments, Device, DryRun, Epochs, Json, Precision, SkipUnreadable
from evenhand.cli.output import print_json, print_table
from evenhand.config import Runtime
from evenhand.config.overrides import parse_assignments
from evenhand.errors import DataError, SettingsError
from evenhand.progress import Progress


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="For results and a plot.")] = Path(
        "evenhand-demo"
    ),
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """See the forgetting, and the cure, on a bundled sample of Fashion-MNIST."""
    from evenhand.bench.benchmark import Benchmark
    from evenhand.bench.jobs import finish_all
    from evenhand.bench.preset import Preset
    from evenhand.report.comparison import write_summary

    runtime = Runtime.parse({"device": device, "precision": precision}, "runtime")
    benchmark, progress = Benchmark.create(Preset.load("demo")), Progress()
    progress.say("Teaching ten kinds of clothing, two at a time, to three methods.")
    results = finish_all(benchmark.runs(benchmark.load(None, progress), out, runtime), progress)
    write_summary(results, out / "demo.png")
    keeps = {"finetune": "nothing", "er": "a few old images", "neca": "as many, and calibrates"}
    print("\nAccuracy (%) after the fifth task:\n")
    print_table(
        ["method", "keeps", "8 old classes", "2 new classes", "all"],
        [
            [spec, keeps[spec], *(f"{run[key]:.1f}" for key in ("old", "new", "last"))]
            for spec, (run,) in results.items()
        ],
        left=2,
    )
    print(f"\nThe result files are in {out}, and the plot is {out / 'demo.png'}")


def bench(
    preset: Annotated[str, Argument(metavar="PRESET|FILE.toml", help="See `list presets`.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="Where results go.")] = None,
    data: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="A folder with your own train and test, or a public data set, which is downloaded "
            "once if not given.",
        ),
    ] = None,
    method: Annotated[
        list[str] | None, Option(metavar="SPEC", help="Like neca or ucir+ito. Repeatable.")
    ] = None,
    seed: Annotated[list[int] | None, Option(metavar="N", help="Repeatable.")] = None,
    variant: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this one of a sweep. Repeatable.")
    ] = None,
    epochs: Epochs = None,
    assignments: Assignments = None,
    jobs: Annotated[int, Option(metavar="N", help="Runs side by side, over cores or GPUs.")] = 1,
    dry_run: DryRun = False,
    device: Device = "auto",
    precision: Precision = "auto",
    tensorboard: Annotated[
        bool, Option("--tensorboard", help="Also write curves for `tensorboard --logdir DIR`.")
    ] = False,
    skip_unreadable: SkipUnreadable = False,
) -> None:
    """Run methods through a protocol. Finished runs are skipped, and broken ones resume."""
    from evenhand.bench import table
    from evenhand.bench.benchmark import Benchmark
    from evenhand.bench.estimate import seconds_for
    from evenhand.bench.jobs import finish_all
    from evenhand.bench.preset import Preset
    from evenhand.engine import Hardware, World
    from evenhand.engine.tensorboard import require_tensorboard

    runtime = Runtime.parse({"device": device, "precision": precision}, "runtime")
    Hardware.for_training(runtime)
    if jobs < 1 or (jobs > 1 and World.current().size > 1):
        raise SettingsError(f"Bad --jobs {jobs}. Give 1 or more, and under torchrun only 1.")
    if tensorboard:
        require_tensorboard()
    overrides = {} if epochs is None else {"recipe.epochs": epochs}
    overrides |= parse_assignments(assignments or [])
    loaded = Preset.load(preset)
    benchmark = Benchmark.create(loaded, method or (), seed or (), overrides, variant or (), data)
    if dry_run:
        if data is not None:
            benchmark.load(data, Progress(), skip_unreadable)
        print("\n".join(benchmark.describe()))
        return
    if out is None:
        raise SettingsError("bench needs a folder for its results. Give --out DIR.")
    progress = Progress()
    images = benchmark.load(data, progress, skip_unreadable)
    runs = benchmark.runs(images, out, runtime, tensorboard)
    if left := [run for run in runs if not run.finished]:
        time = timedelta(seconds=round(seconds_for(left, jobs)))
        pace = "One after another" if min(jobs, len(left)) == 1 else f"With --jobs {jobs}"
        progress.say(f"Runs to do: {len(left)}. {pace}, what is left takes about {time}.")
    results = finish_all(runs, progress, jobs)
    print_table(table.COLUMNS, table.rows(results), left=2)
    if best := table.best_on_validation(results).values():
        print("\nEach method's best on the validation images:")
        chosen = [[each.case, each.readout.upper(), f"{each.last:.2f}"] for each in best]
        print_table(["method", "read-out", "last"], chosen, left=2)
    whole = all(run.case.protocol.is_whole(run.config["data"]) for run in runs)
    if (paper := loaded.paper) and whole and not overrides:  # else it is another experiment
        cases = [case for case in results if case in paper.figures]
        if rows := [[c, *row] for c in cases for row in table.beside(paper, c, results[c])]:
            count = f"the mean of {paper.runs} runs" if paper.runs else "runs not stated"
            print(f"\nBeside the paper's figures ({paper.source}; {count}):")
            print_table(["method", *table.BESIDE], rows, left=3)


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="The --out of one or more benchmarks.")],
    papers: Annotated[
        bool, Option("--papers", help="Write only the page of the papers' tables.")
    ] = False,
) -> None:
    """Write a page that compares the runs in a folder, and one that sets them beside the papers."""
    from evenhand.bench.partial import every_run
    from evenhand.report.papers import paper_of, write_papers
    from evenhand.report.tables import FILES

    if not (runs := every_run(folder)):
        raise DataError(
            f"There is no run under {folder} that has finished a task. Give the folder that was "
            "`evenhand bench`'s --out."
        )
    if papers or any(map(paper_of, runs)):
        print(f"Wrote {write_papers(folder, runs)}, with the papers' tables beside these runs.")
        if papers or not any("last" in run for run in runs):
            return
    from evenhand.report.comparison import write_comparison

    print(f"Wrote {write_comparison(folder)}. Its tables and figures are in {folder / FILES}")


def list_(
    kind: Annotated[Literal["methods", "plugins", "presets", "backbones"], Argument()],
    json: Json = False,
) -> None:
    """Name what is available."""
    from evenhand.bench.preset import preset_summaries
    from evenhand.nets.backbones import summaries as backbone_summaries
    from evenhand.strategy.spec import method_summaries, plugin_summaries

    summaries = {
        "methods": method_summaries,
        "plugins": plugin_summaries,
        "presets": preset_summaries,
        "backbones": backbone_summaries,
    }[kind]()
    if json:
        print_json([{"name": name, "summary": summary} for name, summary in summaries.items()])
    else:
        print_table(["name", "summary"], summaries.items(), left=2)
