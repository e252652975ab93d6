"""The commands that read a model."""

import csv
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from evenhand.cli import flags
from evenhand.cli.output import print_json, print_table
from evenhand.cli.summaries import print_info
from evenhand.data.names import spreadsheet_safe, spreadsheet_safe_path
from evenhand.errors import ModelError
from evenhand.progress import Progress
from evenhand.store.folder import ModelFolder
from evenhand.store.info import Info


def predict(
    model: flags.Model,
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Images, and folders of them.")],
    top: Annotated[int, Option(metavar="K", help="How many classes to give for each image.")] = 1,
    format: Annotated[Literal["table", "csv", "json"], Option(help="Of the output.")] = "table",
    skip_unreadable: flags.SkipUnreadable = False,
    device: flags.Device = "auto",
    precision: flags.Precision = "auto",
) -> None:
    """Classify images."""
    from evenhand.learner import Learner

    learner = Learner(model, device=device, precision=precision)
    found = learner.predict(paths, top=top, skip_unreadable=skip_unreadable)
    header = ["path", "label", "probability"]
    guesses = [(each.path, *guess) for each in found for guess in each.top]
    if format == "json":
        print_json([vars(each) | {"top": [g._asdict() for g in each.top]} for each in found])
    elif format == "csv":
        print(",".join(header))
        csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(
            (spreadsheet_safe_path(path), spreadsheet_safe(label), round(probability, 6))
            for path, label, probability in guesses
        )
    else:
        print_table(header, [(path, label, f"{p:.3f}") for path, label, p in guesses], left=2)


def evaluate(
    model: flags.Model,
    data: flags.Data,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page, with example images.")
    ] = None,
    skip_unreadable: flags.SkipUnreadable = False,
    json: flags.Json = False,
    device: flags.Device = "auto",
    precision: flags.Precision = "auto",
) -> None:
    """Measure accuracy on labelled images."""
    from evenhand.learner import Learner
    from evenhand.report.model import require_page_name, write_model_report

    learner = Learner(model, device=device, precision=precision)
    if report is not None:
        require_page_name(report)
    result = learner.evaluate(data, skip_unreadable=skip_unreadable)
    if report is not None:
        write_model_report(report, model.resolve().name, learner.info(), result)
        Progress().say(f"Wrote {report}")
    per_class, images = result.per_class, result.images
    if json:
        print_json({"accuracy": result.accuracy, "per_class": per_class, "images": images})
        return
    rows = [(name, f"{images[name]:,}", f"{value:.1f}") for name, value in per_class.items()]
    print_table(["class", "images", "accuracy"], rows)
    print(f"\nAccuracy: {result.accuracy:.2f}% of {sum(images.values()):,} images")


def info(
    model: flags.Model,
    verify: Annotated[bool, Option("--verify", help="Check every version's files too.")] = False,
    json: flags.Json = False,
) -> None:
    """Show a model's classes, settings and versions."""
    folder = ModelFolder(model)
    facts = Info.of(folder)
    if verify and (damage := folder.damage()):
        raise ModelError("\n".join(damage))
    if verify:
        Progress().say("Every file of every version is whole.")
    print_json(asdict(facts)) if json else print_info(facts)


def export(
    model: flags.Model,
    file: Annotated[Path, Argument(metavar="FILE.onnx", help="Where to write it.")],
) -> None:
    """Write the current version as ONNX. Unlike the model's folder, the file holds no images."""
    from evenhand.learner import Learner

    difference = Learner(model, device="cpu").export(file)
    print(f"Wrote {file}. ONNX Runtime's probabilities are within {difference:.1g} of the model's.")
