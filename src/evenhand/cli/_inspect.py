"""The commands that describe a model, or copy it to another form."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evenhand.cli import flags
from evenhand.cli.output import print_json
from evenhand.cli.summaries import print_info
from evenhand.errors import ModelError
from evenhand.progress import Progress
from evenhand.store.folder import ModelFolder
from evenhand.store.info import Info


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
