"""Each JSON file here was recorded from a release, by scripts/record_release.py. Never edit one."""

import inspect
import json
import pkgutil
import warnings
from pathlib import Path

import pytest
from record_release import commands, names, outputs, signature

import evenhand
from evenhand import extend, functional
from evenhand.methods import METHODS

RELEASES = sorted(Path(__file__).parent.glob("*.json"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def release(request):
    return json.loads(request.param.read_text(encoding="utf-8"))


def resolve(path):
    """A field that only instances have is None."""
    owner, _, member = path.rpartition(".")
    if ":" not in owner:
        return pkgutil.resolve_name(path)
    kind = pkgutil.resolve_name(owner)
    fields = {name for base in kind.__mro__ for name in vars(base).get("__annotations__", ())}
    return getattr(kind, member, None) if member in fields else getattr(kind, member)


def breakage(value, then):
    """Why a call that suited the parameters `then` would now fail, or mean something else."""
    defaults = {text.lstrip("*").partition("=")[0]: text.partition("=")[1:] for text in then}
    positional = [text.partition("=")[0] for text in then if not text.startswith("*")]
    now = inspect.signature(value)
    only = {name for name, each in now.parameters.items() if each.kind == each.POSITIONAL_ONLY}
    leading = [name for name in positional if name in only]
    required = [name for name, (optional, _) in defaults.items() if not optional]
    try:
        bound = now.bind_partial(*positional).arguments
        for given in (defaults, required):
            now.bind(*leading, **{name: None for name in given if name not in leading})
    except TypeError as error:
        return str(error)
    if moved := [name for name in positional if bound.get(name, name) != name]:
        return f"{moved[0]} has moved"
    for text in signature(value) or ():
        name, _, default = text.lstrip("*").partition("=")
        if (old := defaults.get(name, ("", ""))[1]) and old != default and name != "format":
            return f"the default of {name} has changed"
    return None


def test_every_name_can_be_imported_and_called_as_before(release):
    broken = {}
    for path, then in release["names"].items():
        try:
            value = resolve(path)
        except (ImportError, AttributeError) as error:
            broken[path] = str(error)
        else:
            broken[path] = None if then is None else breakage(value, then)
    assert {path: why for path, why in broken.items() if why} == {}


@pytest.mark.parametrize(
    "then", [["a", "b=1", "gone"], ["b=1", "a"], ["a", "b=2"], ["a=None", "b=1"], ["b=1"]]
)
def test_a_changed_signature_is_noticed(then):
    def function(a, b=1, *, new=0): ...

    function.__module__ = "evenhand"
    assert breakage(function, ["a", "b=1"]) is None
    assert breakage(function, then)


def test_every_command_keeps_its_flags_and_requires_no_more(release):
    now = commands()
    for name, then in release["commands"].items():
        assert then.items() <= now[name].items()
        assert "required" not in [now[name][flag] for flag in now[name].keys() - then.keys()]


def test_every_output_keeps_its_fields_and_exit_status(release):
    with warnings.catch_warnings():
        now = outputs()
    for name, then in release["outputs"].items():
        assert now[name]["status"] == then["status"], name
        assert set(then["fields"]) <= set(now[name]["fields"]), name


def test_every_new_name_is_public_or_starts_with_an_underscore():
    released = {path for file in RELEASES for path in json.loads(file.read_bytes())["names"]}
    allowed = {path.rpartition(":")[2] for path in released} | {"evenhand.extend"}
    allowed |= {name for module in (evenhand, functional, extend) for name in module.__all__}
    allowed |= {name for kind in METHODS.values() for name in (kind.__module__, kind.__name__)}
    # A new member of a class is as public or as private as the class.
    found = {path.rpartition(":")[2] for path in names() if "." not in path.partition(":")[2]}
    assert found - allowed == set()
