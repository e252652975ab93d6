"""The commands that change a model."""

import csv
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from evenhand.cli import flags
from evenhand.cli.output import print_json
from evenhand.cli.summaries import print_update
from evenhand.config.options import Options
from evenhand.config.overrides import parse_assignments
from evenhand.store.folder import ModelFolder

REJECTED = 3  # the exit status when --max-drop turns an update down


def learn(
    model: flags.Model,
    data: flags.Data,
    method: flags.Spec = None,
    backbone: Annotated[
        str | None, Option(metavar="NAME", help="DINOv2-small by default. See `list backbones`.")
    ] = None,
    image_size: flags.ImageSize = None,
    epochs: flags.Epochs = None,
    memory: flags.Memory = None,
    memory_per_class: flags.MemoryPerClass = None,
    classes: Annotated[
        str | None,
        Option(metavar="A,B", help='Only these. Put "quotes" round a name with a comma.'),
    ] = None,
    max_drop: Annotated[
        float | None,
        Option(metavar="POINTS", help="Exit with 3 and keep nothing if an old class loses more."),
    ] = None,
    skip_unreadable: flags.SkipUnreadable = False,
    seed: flags.Seed = None,
    config: flags.Config = None,
    assignments: flags.Assignments = None,
    dry_run: flags.DryRun = False,
    json: flags.Json = False,
    device: flags.Device = "auto",
    precision: flags.Precision = "auto",
    validate: Annotated[
        str | None, Option(metavar="DATA", help="Images to judge this and later updates on.")
    ] = None,
    relabel: Annotated[
        bool, Option("--relabel", help="Move images that are known under another label.")
    ] = False,
    image_root: flags.ImageRoot = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write the update's report as a page.")
    ] = None,
) -> None:
    """Teach a model new classes, or more of its own. The first call makes the model."""
    from evenhand.learner import Learner
    from evenhand.report.model import write_update_report
    from evenhand.report.pages import require_page_name

    if report is not None:
        require_page_name(report)
    options = Options(
        method=method,
        backbone=backbone,
        image_size=image_size,
        epochs=epochs,
        memory=memory,
        memory_per_class=memory_per_class,
        seed=seed,
        config=config,
        settings=parse_assignments(assignments or []),
    )
    chosen = None if classes is None else _names(classes)
    learner = Learner(model, device=device, precision=precision)
    if dry_run:
        plan = learner.plan(data, classes=chosen, image_root=image_root, **options)
        print_json({"plan": plan}) if json else print("\n".join(plan))
        return
    update = learner.learn(
        data,
        classes=chosen,
        max_drop=max_drop,
        skip_unreadable=skip_unreadable,
        validate=validate,
        relabel=relabel,
        image_root=image_root,
        **options,
    )
    print_json(asdict(update)) if json else print_update(update, model)
    if report is not None:
        write_update_report(report, model.resolve().name, update)
    if update.status == "rejected":
        raise Exit(REJECTED)


def adopt(
    model: flags.Model,
    backbone: Annotated[str, Option(metavar="NAME", help="The classifier's architecture.")],
    weights: Annotated[Path, Option(metavar="FILE", help="Its checkpoint; FILE#KEY picks a part.")],
    class_names: Annotated[
        Path, Option(metavar="FILE", help="Its outputs' names: one on each line, or a JSON list.")
    ],
    exemplars: Annotated[str, Option(metavar="DATA", help="Some images of each of its classes.")],
    method: flags.Spec = None,
    image_size: flags.ImageSize = None,
    memory: flags.Memory = None,
    memory_per_class: flags.MemoryPerClass = None,
    skip_unreadable: flags.SkipUnreadable = False,
    seed: flags.Seed = None,
    config: flags.Config = None,
    assignments: flags.Assignments = None,
    device: flags.Device = "auto",
    precision: flags.Precision = "auto",
    image_root: flags.ImageRoot = None,
    resize: Annotated[
        int | None, Option(metavar="N", help="The side that images were scaled to before the crop.")
    ] = None,
    squash: Annotated[
        bool | None, Option(help="Whether both sides were scaled, not only the short one.")
    ] = None,
) -> None:
    """Start a model from a classifier that was trained elsewhere."""
    from evenhand.learner import Learner

    info = Learner.adopt(
        model,
        weights=weights,
        class_names=class_names,
        exemplars=exemplars,
        image_root=image_root,
        resize=resize,
        squash=squash,
        skip_unreadable=skip_unreadable,
        device=device,
        precision=precision,
        method=method,
        backbone=backbone,
        image_size=image_size,
        memory=memory,
        memory_per_class=memory_per_class,
        seed=seed,
        config=config,
        settings=parse_assignments(assignments or []),
    ).info()
    print(
        f"{model} is at version {info.version}, with {len(info.classes):,} classes, "
        f"{info.exemplars:,} exemplars and {info.held_back:,} images held back."
    )


def rollback(
    model: flags.Model,
    to: Annotated[
        int | None, Option(metavar="VERSION", help="By default, the one that this one grew from.")
    ] = None,
) -> None:
    """Make another version current. Nothing is deleted, so --to can undo it."""
    folder = ModelFolder(model)
    version = folder.rollback(to)
    classes = folder.manifest().contents.classes
    print(f"{model} is at version {version}, with {len(classes):,} classes.")


def _names(text: str) -> list[str]:
    cells = [cell for row in csv.reader(text.splitlines(), skipinitialspace=True) for cell in row]
    return [cell for cell in cells if cell.strip()]
