"""`evenhand learn --report`: a page about one update, in plain words."""

from pathlib import Path

from evenhand.evaluation.update import Update
from evenhand.report.pages import write_page


def write_update_report(path: Path, name: str, update: Update) -> None:
    """The page holds no image, so it may be passed on where the model may not."""
    write_page(path, "update.html", title=name, update=update)
