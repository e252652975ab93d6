"""A failure at the writes, syncs, renames and deletes of every verb, and a reader at each."""

import errno
import os
import shutil
import warnings
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest
from small import damage, stills

from evenhand import DataError, Learner, ModelError

FIRST, PROBE = stills([0, 1], 0, count=4), stills(range(3), 9, count=1)[0]
VERBS = {
    "rename": lambda model: model.rename("c00", "x"),
    "merge": lambda model: model.merge("c00", "c02", into="x"),
    "remove": lambda model: model.remove("c01"),
    "relabel": lambda model: model.learn((FIRST[0][:1], ["c01"]), relabel=True),
    "erase": lambda model: model.erase(FIRST[0][0]),
    "erase a class": lambda model: model.erase(class_name="c01"),
    "prune": lambda model: model.prune(keep=1),
    "rebuild": lambda model: model.rebuild(model.path.with_name("new")),
    "extract": lambda model: model.images(class_name="c02", extract=model.path.with_name("out")),
}


@contextmanager
def watching(call):
    """`call` comes before each step that changes the disk."""

    def watched(step, changes=lambda *_, **__: True):
        def run(*arguments, **named):
            if changes(*arguments, **named):
                call()
            return step(*arguments, **named)

        return run

    with pytest.MonkeyPatch.context() as patch:
        for name in ("fsync", "replace"):
            patch.setattr(os, name, watched(getattr(os, name)))
        there = lambda path, dir_fd=None: os.access(path, os.F_OK, dir_fd=dir_fd)  # noqa: E731
        for name in ("unlink", "rmdir"):
            patch.setattr(os, name, watched(getattr(os, name), there))
        patch.setattr(Path, "open", watched(Path.open, lambda _, mode="r", **__: "w" in mode))
        yield


def seen(path):
    """All that a user can tell of a model."""
    model = Learner(path, progress=False)
    history = [(each.version, each.classes) for each in model.info().history]
    return model.version, history, model.images(), model.predict(PROBE, top=3)


def files(root):
    """Those that are named by their content."""
    found = (path.relative_to(root) for path in root.rglob("*") if path.is_file())
    return {path for path in found if path.suffix != ".json" and path.name != ".lock"}


@pytest.fixture
def start(create, tmp_path):
    settings = {"recipe.features": "last", "recipe.hold_back": 0, "method.shrinkage": 1}
    model = create("start/m", memory=6, settings=settings)
    model.learn(FIRST)
    model.learn(stills([2], 1, count=4))
    return tmp_path / "start"


@pytest.mark.slow
@pytest.mark.parametrize("verb", VERBS)
def test_it_is_always_the_old_model_or_the_new_and_the_same_command_finishes(verb, start, tmp_path):
    def run(root):
        VERBS[verb](Learner(root / "m", progress=False))

    after, steps = shutil.copytree(start, tmp_path / "after"), count()
    with watching(lambda: next(steps)):
        run(after)
    states, total = [seen(start / "m"), seen(after / "m")], next(steps)
    assert total >= 8
    # benchmarks/kills.py tries far more moments. The last few come after the pointer's change.
    for fatal in sorted({*range(0, total, 1 + total // 10), *range(total - 6, total)}):
        root, steps = shutil.copytree(start, tmp_path / str(fatal)), count()

        def fail(steps=steps, fatal=fatal):
            if next(steps) >= fatal:  # so that it cannot clean up either, as after a kill
                raise OSError(errno.ENOSPC, "No space left on device")

        with watching(fail), pytest.raises((ModelError, OSError), match="No space left"):
            run(root)
        assert seen(root / "m") in states
        assert damage(root / "m") == []
        with suppress(DataError), warnings.catch_warnings(action="ignore"):
            run(root)  # an erase that had all but ended finds nothing, since it leaves no mark
        assert (seen(root / "m"), files(root)) == (states[1], files(after))


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["erase", "erase a class", "prune"])
@pytest.mark.parametrize("reader", ["predict", "images", "info"])
def test_a_reader_that_is_overtaken_answers_from_one_whole_version(verb, reader, start, tmp_path):
    def read(path):
        model = Learner(path, progress=False)
        if reader == "info":
            return model.info().classes, damage(path)
        return model.predict(PROBE, top=3) if reader == "predict" else model.images()

    VERBS[verb](Learner(shutil.copytree(start, tmp_path / "after") / "m"))
    answers, opening = [read(start / "m"), read(tmp_path / "after" / "m")], Path.open
    for moment in count():
        path, opened = shutil.copytree(start, tmp_path / str(moment)) / "m", count()

        def overtaken(file, *arguments, path=path, opened=opened, moment=moment, **named):
            if file.name != "current.json" and next(opened) == moment:
                VERBS[verb](Learner(path))
            return opening(file, *arguments, **named)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Path, "open", overtaken)
            assert read(path) in answers
        if next(opened) <= moment or moment == 5:
            break
    assert moment > 1
