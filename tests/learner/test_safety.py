"""Whatever happens to an update, the last version stays whole."""

import errno
import multiprocessing
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from small import contents, damage, learner, stills

from evenhand import EpochEnded, EvenhandWarning, Learner, ModelError
from evenhand.testing import swatches

pytestmark = pytest.mark.usefixtures("shallow")

UPDATE = swatches({2: 20, 3: 20}, seed=1)
PROBE = swatches({0: 2, 2: 2}, seed=2)[0]


def update(path):
    return Learner(path, device="cpu", progress=False).learn(UPDATE)


def files(path):
    """Those that are named by their content."""
    return sorted(file.name for file in path.glob("[!.]*/*") if file.suffix != ".json")


class Moments:
    """Counts the calls that Evenhand's own code makes, and kills the process at one of them."""

    def __init__(self, fatal=None):
        self.count, self.fatal, self.saving = 0, fatal, None

    def __call__(self, frame, event, _):
        if frame.f_globals.get("__name__", "").startswith("evenhand"):
            self.count += 1
            if frame.f_code.co_name == "save_state":
                self.saving = self.saving or self.count
            if self.count == self.fatal:
                os.kill(os.getpid(), signal.SIGKILL)

    def watch(self, path):
        sys.setprofile(self)
        try:
            update(path)
        finally:
            sys.setprofile(None)


@pytest.fixture(scope="module")
def models(tmp_path_factory, shallow):
    root = tmp_path_factory.mktemp("models")
    learner(root / "before", "podnet+ito", [{0: 20, 1: 20}])
    return watched(root)


@pytest.fixture(scope="module")
def migration(tmp_path_factory):
    """The same, of a model in format 1 whose update is its first in the current format."""
    root = tmp_path_factory.mktemp("migration")
    shutil.copytree(Path(__file__).parents[1] / "store/formats/1/neca", root / "before")
    return watched(root)


def watched(root):
    """A model before an update, the same after it, and the moments of that update."""
    update(shutil.copytree(root / "before", root / "warm"))  # a first call does some things once
    (moments := Moments()).watch(shutil.copytree(root / "before", root / "after"))
    return root / "before", root / "after", moments


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it forks")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["models", "migration"])
def test_after_a_kill_the_same_command_ends_as_an_unbroken_one(kind, seed, tmp_path, request):
    before, after, moments = request.getfixturevalue(kind)
    path, last = shutil.copytree(before, tmp_path / "m"), Learner(before).version
    moment = random.Random(seed).randrange(moments.saving if seed % 4 else 1, moments.count)
    victim = multiprocessing.get_context("fork").Process(target=Moments(moment).watch, args=[path])
    victim.start()
    victim.join()
    assert victim.exitcode == -signal.SIGKILL

    survivor = Learner.load(path, device="cpu", progress=False)
    whole = Learner.load(after if survivor.version > last else before, device="cpu", progress=False)
    assert survivor.predict(PROBE) == whole.predict(PROBE)
    update(path)
    assert damage(path) == []
    assert contents(path) == contents(after)
    assert (survivor.version, files(path)) == (last + 1, files(after))
    assert not (path / ".pending").exists()


@pytest.mark.parametrize("writes", [0, 9, 17, 23])
def test_after_a_full_disk_it_does_too(models, writes, tmp_path, monkeypatch):
    before, after, _ = models
    path, room = shutil.copytree(before, tmp_path / "m"), iter(range(writes))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(ModelError, match=r"No space left.*intact"):
            update(path)
    assert damage(path) == []
    update(path)
    assert contents(path) == contents(after)


def test_a_second_writer_is_refused_and_a_reader_is_not(models, tmp_path):
    path = shutil.copytree(models[1], tmp_path / "m")
    with FileLock(path / ".lock"):
        for change in (update, lambda path: Learner(path).rollback()):
            with pytest.raises(ModelError, match="Another process is writing"):
                change(path)
        assert len(Learner.load(path).predict(PROBE)) == 4


@pytest.mark.parametrize("spoil", [lambda b: b[: len(b) // 2], lambda b: b[:-2] + b"!!", None])
def test_every_damaged_file_is_named(models, spoil, tmp_path):
    path = shutil.copytree(models[0], tmp_path / "m")
    for file in [file for file in path.rglob("[!.]*.*") if file.name != "0.json"]:
        content = file.read_bytes()
        file.write_bytes(spoil(content)) if spoil else file.unlink()
        with pytest.raises(ModelError, match=f"{file.name} is damaged"):
            update(path)
        file.write_bytes(content)


def test_a_damaged_version_can_be_rolled_back_from(models, tmp_path):
    path = shutil.copytree(models[1], tmp_path / "m")
    (path / "versions" / "2.json").write_text("{")
    assert Learner(path).rollback(to=1) == 1
    with pytest.warns(EvenhandWarning, match=r"2\.json is damaged"):
        assert Learner.load(path).info().classes == ["class 0", "class 1"]


def test_a_folder_of_other_things_is_not_written_to(tmp_path):
    (tmp_path / "pending").mkdir()
    with pytest.raises(ModelError, match="is not a model"):
        update(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["pending"]


def test_a_lost_pointer_is_made_again_by_rollback(models, tmp_path):
    path = shutil.copytree(models[1], tmp_path / "m")
    (path / "current.json").unlink()
    Learner(path).rollback(to=2)
    assert Learner(path).info().history == Learner(models[1]).info().history
    assert contents(path) == contents(models[1])


def test_changed_line_ends_are_no_damage(models, tmp_path):
    path = shutil.copytree(models[1], tmp_path / "m")
    for file in path.rglob("*.json"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert damage(path) == []
    for folder in ("tensors", "pixels"):
        min(path.glob(f"{folder}/*")).unlink()
    assert len(damage(path)) == 2


def stop(event):
    if isinstance(event, EpochEnded):
        raise KeyboardInterrupt


def test_checkpoints_stay_while_they_can_be_resumed_and_no_longer(models, tmp_path):
    model = Learner(shutil.copytree(models[1], tmp_path / "m"), progress=False)
    with pytest.raises(KeyboardInterrupt):
        model.learn(swatches({4: 10}, 0), callbacks=[stop])
    assert model.learn(UPDATE).status == "unchanged"
    assert any(model.path.glob(".pending/*/*.safetensors"))
    model.rollback()
    assert not (model.path / ".pending").exists()


def test_what_a_kill_left_after_the_commit_goes_with_the_next_command(models, tmp_path):
    path = shutil.copytree(models[0], tmp_path / "m")
    with pytest.raises(KeyboardInterrupt):
        Learner(path, progress=False).learn(UPDATE, callbacks=[stop])
    left = shutil.copytree(path / ".pending", tmp_path / "left")
    update(path)
    left.rename(path / ".pending")
    assert update(path).status == "unchanged"
    assert not (path / ".pending").exists()


@pytest.mark.skipif(os.name != "posix", reason="Windows has no flock")
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_flock_still_has_one_writer(create, code, monkeypatch):
    def lacking(*_):
        raise OSError(code, os.strerror(code))

    def second_writer(_):
        with pytest.raises(ModelError, match="Another process is writing"):
            Learner(model.path).rename("c00", "x")
        tried.append(True)

    model, tried = create(method="er", settings={"recipe.epochs": 1, "recipe.min_steps": 0}), []
    model.learn(stills([0, 1], 0))  # which leaves an empty lock file
    monkeypatch.setattr("fcntl.flock", lacking)
    assert model.learn(stills([2], 1), callbacks=[second_writer]).version == 2
    assert (any(tried), model.rollback()) == (True, 1)


def test_a_passing_read_error_is_not_called_damage(create, monkeypatch):
    def failing(path):
        if path.suffix == ".safetensors":
            raise OSError(errno.EMFILE, "Too many open files")
        return read_bytes(path)

    (model := create()).learn(stills([0, 1], 0))
    read_bytes = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", failing)
    with pytest.raises(ModelError, match=r"^Cannot read .*Too many open files. Mend that"):
        model.remove("c00")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_folder_whose_name_is_not_utf8_will_do(create):
    (model := create(os.fsdecode(b"caf\xe9"))).learn(stills([0, 1], 0))
    cached = Learner(model.path, feature_cache=model.path / "cache", progress=False)
    assert cached.learn(stills([2], 1)).old_after == 100
    assert model.picture(first := model.images()[0].id).size == (8, 8)
    assert (model.erase(first).images, [*model.path.glob("cache/*.safetensors")]) == (1, [])
