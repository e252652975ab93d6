"""Record all that a release promises: its names, signatures, commands, flags and output fields.

Run it once, with the release installed: python scripts/record_release.py tests/releases/COMMIT.json
"""

import ast
import contextlib
import importlib
import inspect
import io
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

from PIL import Image
from typer.main import get_command

import evenhand
from evenhand.cli import main
from evenhand.cli.app import app
from evenhand.testing import RECIPE, swatches

SMALL = " ".join(f"--set {key}={json.dumps(value)}" for key, value in RECIPE.items())
PRESET = """
extends = "demo"
methods = ["neca"]
protocol = { classes = 4, train_per_class = 4, test_per_class = 2 }
recipe = { image_size = 8, epochs = 1, memory = 8 }
"""
# In order. A line's name is the key of its exit status and its fields.
STORY = {
    "learn": f"learn m first --method finetune --json {SMALL}",
    "learn --dry-run": "learn m swapped --dry-run --json",
    "learn, turned down": "learn m swapped --max-drop 0 --json",
    "learn, with nothing new": "learn m first --json",
    "learn, with a mistake": "learn m absent",
    "predict": "predict m first --format json",
    "predict as CSV": "predict m first --format csv",
    "evaluate": "evaluate m first --json",
    "info": "info m --json",
    "rollback, with a mistake": "rollback m",
    "list": "list backbones --json",
    "bench": "bench small.toml --out runs",
}


def names() -> dict[str, Any]:
    """Each name with no leading underscore in its path, with its signature if it has one."""
    found: dict[str, Any] = {}
    root = Path(evenhand.__file__).parent
    for file in sorted(root.rglob("*.py")):
        parts = [p for p in file.relative_to(root.parent).with_suffix("").parts if p != "__init__"]
        if any(part.startswith("_") for part in parts):
            continue
        module = importlib.import_module(".".join(parts))
        found[module.__name__] = None
        for name in sorted({*_defined(_parse(file).body), *getattr(module, "__all__", ())}):
            value = getattr(module, name)
            found[f"{module.__name__}:{name}"] = signature(value)
            if inspect.isclass(value) and value.__module__ == module.__name__:
                for member in _members(file, name):
                    found[f"{module.__name__}:{name}.{member}"] = signature(
                        getattr(value, member, None)
                    )
    return found


def signature(value: object) -> list[str] | None:
    """Each parameter as `name` or `name=default`, with `*` before those that are keywords only."""
    ours = str(getattr(value, "__module__", "")).startswith("evenhand")
    if not (ours and (inspect.isroutine(value) or inspect.isclass(value))):
        return None
    if inspect.isclass(value) and issubclass(value, BaseException | dict):
        return None
    parameters = []
    for each in inspect.signature(value).parameters.values():
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            plain = isinstance(each.default, str | int | float | None)
            default = "" if each.default is each.empty else f"={each.default!r}" if plain else "="
            parameters.append("*" * (each.kind == each.KEYWORD_ONLY) + each.name + default)
    return parameters


def commands() -> dict[str, dict[str, Any]]:
    """Each command's arguments by position and its flags by name, with their defaults."""
    found: dict[str, dict[str, Any]] = {}
    for name, command in get_command(app).commands.items():
        found[name] = {
            each.opts[0] if each.param_type_name == "option" else str(position): (
                "required" if each.required else str(each.default)
            )
            for position, each in enumerate(command.params)
        }
    return found


def outputs() -> dict[str, dict[str, Any]]:
    """The exit status of each line of `STORY`, and the fields that it prints or saves."""
    found = {}
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        Path("small.toml").write_text(PRESET)
        _save(Path("first"), ["a", "b"], seed=0)
        _save(Path("swapped"), ["c", "a"], seed=1)
        for name, line in STORY.items():
            status, text = _run(line)
            if name == "bench":
                text = Path("runs/neca/seed-0/result.json").read_text(encoding="utf-8")
            if name.endswith("CSV"):
                fields = [f"{i} {cell}" for i, cell in enumerate(text.splitlines()[0].split(","))]
            else:
                fields = sorted(set(_fields(json.loads(text or "null"))))
            found[name] = {"status": status, "fields": fields}
    return found


def _parse(file: Path) -> ast.Module:
    return ast.parse(file.read_text(encoding="utf-8"))


def _defined(statements: list[ast.stmt]) -> Iterator[str]:
    for node in statements:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            found = [node.name]
        else:
            targets = getattr(node, "targets", [getattr(node, "target", None)])
            inner = (each for target in targets if target for each in ast.walk(target))
            found = [n.id for n in inner if isinstance(getattr(n, "ctx", None), ast.Store)
                     and isinstance(n, ast.Name)]  # fmt: skip
        yield from (name for name in found if not name.startswith("_") or name == "__call__")


def _members(file: Path, name: str) -> list[str]:
    classes = (node for node in _parse(file).body if isinstance(node, ast.ClassDef))
    return [member for node in classes if node.name == name for member in _defined(node.body)]


def _save(folder: Path, classes: list[str], seed: int) -> None:
    for number, image in enumerate(swatches({0: 10, 1: 10}, seed)[0]):
        (home := folder / classes[number // 10]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(home / f"{number}.png")


def _run(line: str) -> tuple[object, str]:
    printed = io.TextIOWrapper(content := io.BytesIO(), write_through=True)
    with (
        patch.object(sys, "argv", ["evenhand", *line.split()]),
        patch.object(sys, "stdout", printed),
    ):
        try:
            main()
        except SystemExit as exit_:
            return exit_.code, content.getvalue().decode()
    raise AssertionError("The command gave no exit status.")


def _fields(value: object, path: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}{key}"
            yield from _fields(inner, f"{path}{key}.")
    elif isinstance(value, list):
        for inner in value:
            yield from _fields(inner, f"{path}[].")


if __name__ == "__main__":
    record = {"names": names(), "commands": commands(), "outputs": outputs()}
    sections = (
        f"{json.dumps(title)}: {{\n"
        + ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in section.items())
        + "\n}"
        for title, section in record.items()
    )
    Path(sys.argv[1]).write_text("{" + ",\n".join(sections) + "}\n", encoding="utf-8")
