"""The commands gathered, and the one place where errors become an exit status."""

import sys
import warnings
from typing import Any

import typer

from evenhand.cli import research
from evenhand.errors import EvenhandError

app = typer.Typer(
    help="Teach an image classifier new classes without the old training set.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(research.demo)
app.command()(research.bench)
app.command("list")(research.list_)


def main() -> None:
    warnings.showwarning = _show_warning
    try:
        app(prog_name="evenhand")
    except (EvenhandError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)
