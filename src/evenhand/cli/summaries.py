"""An update and a model, in words."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.filesize import decimal

from evenhand.cli.output import print_table
from evenhand.store.info import Info
from evenhand.terminal import printable

if TYPE_CHECKING:
    from evenhand.evaluation.outcome import Update

NAMES_SHOWN = 10


def print_update(update: "Update", model: Path) -> None:
    if update.status == "unchanged":
        print(
            f"Nothing changed: {model} has already learned all {count(update.repeated, 'image')}. "
            f"It stays at version {update.version}."
        )
        return
    names = update.new_classes
    what = f"{count(len(names), 'new class')} from " if names else "more of its classes from "
    if update.images:
        print(f"Learned {what}{count(update.images, 'image')} in {update.seconds:.0f} s.")
    if update.relabelled:
        print(f"Moved {count(update.relabelled, 'image')} to another class.")
    if update.validation_added:
        print(f"Remembered {count(update.validation_added, 'validation image')}.")
    if names:
        print(
            "New: "
            + printable(", ".join(names[:NAMES_SHOWN]))
            + ", ..." * (len(names) > NAMES_SHOWN)
        )
    if update.repeated:
        print(f"Left out {count(update.repeated, 'image')} that it had learned before.")
    _print_accuracy(update)
    if update.status == "rejected":
        falls = [f"{it.name!r} lost {it.points:.1f} points" for it in update.fell[:NAMES_SHOWN]]
        cause = ", ".join(falls) or f"the old classes lost {update.drop:.1f} points"
        print(f"\nNot kept, for --max-drop: {cause}. {model} stays at version {update.version}.")
    elif update.version == 1:
        print(f"\nMade the model {model}, at version 1.")
    else:
        print(f"\n{model} is at version {update.version}.")
    if update.version == len(names) == 1 and update.status == "learned":
        print("It knows one class, and will call every image that until it learns another.")


def print_change(update: "Update", model: Path) -> None:
    if update.status == "unchanged":
        print(f"Nothing changed: {model} is at version {update.version}, and that is done.")
        return
    print(f"Done: {printable(str(update.change))}.")
    _print_accuracy(update, "remaining classes")
    print(f"\n{model} is at version {update.version}. `evenhand rollback` undoes this.")


def print_info(info: Info) -> None:
    facts = {
        "version": str(info.version),
        "method": info.method,
        "backbone": info.backbone + (f", at {info.image_size} px" if info.image_size else ""),
        "exemplars": f"{info.exemplars:,}",
        "held back": f"{info.held_back:,}",
        **({"for calibration": f"{info.calibration:,}"} if info.calibration else {}),
        **({"for validation": f"{info.validation:,}"} if info.validation else {}),
        **({"features only": f"{info.features_only:,}"} if info.features_only else {}),
        "holds images": "yes" if info.holds_images else "no",
        "size": f"{decimal(sum(info.sizes.values()))}: "
        + ", ".join(f"{kind} {decimal(size)}" for kind, size in info.sizes.items() if size),
        f"classes ({len(info.classes):,})": ", ".join(info.classes),
    }
    header, *rows = facts.items()
    print_table(header, rows, left=2)
    if info.history:
        print()
        print_table(
            [
                "version",
                "from",
                "made",
                "classes",
                "old before",
                "old after",
                "new",
                "by",
                "change",
            ],
            [
                [
                    f"{each.version}{' (current)' * (each.version == info.version)}",
                    str(each.parent or "-"),
                    each.created,
                    f"{each.classes:,}",
                    *_accuracies(each.report or {}),
                    each.report.get("measured_on", "estimate") if each.report else "-",
                    each.change or "-",
                ]
                for each in info.history
            ],
            left=3,
        )


def _print_accuracy(update: "Update", old: str = "old classes") -> None:
    groups = [
        (
            old,
            update.old_before,
            update.old_after,
            update.old_interval,
            update.old_images,
        ),
        ("new classes", None, update.new_accuracy, update.new_interval, update.new_images),
        *((f"  {c.name}", c.before, c.after, None, c.images) for c in update.lost_most),
    ]
    rows = [
        [name, percent(a), percent(b), "{:.0f} to {:.0f}".format(*span) if span else "", f"{n:,}"]
        for name, a, b, span, n in groups
        if n
    ]
    if update.lost_most:
        rows.insert(-len(update.lost_most), ["lost most:", "", "", "", ""])
    estimated = update.measured_on == "estimate"
    if rows:
        print()
        title = "estimated accuracy" if estimated else "accuracy on validation images"
        print_table([title, "before", "after", "95% interval", "images"], rows)
    if update.confused:
        print("\nNow easy to confuse:")
    for pair in update.confused:
        names = printable(" and ".join(pair.classes))
        print(f"  {names}: {pair.after:.0f}% of their {pair.images:,} images")
    kind = "image held out" if estimated else "validation image"
    if update.old_unmeasured:
        print(f"\nLeft out, with no {kind}: {count(update.old_unmeasured, 'old class')}.")
    if update.new_classes and not update.new_images:
        print(f"\nThe new classes have no {kind}, so there is no figure for them.")
    if rows and estimated:
        print("\nThe estimate is from your training images. To measure on others, give --validate.")


def _accuracies(report: dict[str, Any]) -> list[str]:
    return [percent(report.get(key)) for key in ("old_before", "old_after", "new_accuracy")]


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}%"


def count(number: int, noun: str) -> str:
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"
