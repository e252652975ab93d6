import os
import shutil
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pytest
import torch
from small import learner, state_of
from tiny_methods import tiny

from evenhand import Learner, ModelError, SettingsError, check_method, register
from evenhand.extend import CrossEntropy, Edit, Grow, Method, Term, Train, Views
from evenhand.methods.pass_.rotations import Rotations
from evenhand.nets.kinds import BACKBONES, MODULES
from evenhand.testing import swatches

ENTRY_POINTS = """
[project.entry-points."evenhand.methods"]
acme = "acme_methods:Acme"

[project.entry-points."evenhand.modules"]
distance = "acme_methods:DistanceHead"
gaussian = "acme_methods:Gaussian"
moments = "acme_methods:Moments"

[project.entry-points."evenhand.backbones"]
gate = "acme_methods:Gate"
shallow = "acme_methods:Shallow"
"""
SHALLOW = {"recipe.backbone": "shallow", "recipe.first.epochs": 2}
TASKS = [{0: 10, 1: 10}, {2: 10}]


@pytest.fixture
def site(install):
    code = Path(__file__).with_name("acme_methods.py").read_text(encoding="utf-8")
    return install("acme_methods", code, ENTRY_POINTS)


@pytest.fixture
def acme(site):
    return import_module("acme_methods")


@pytest.mark.slow
@pytest.mark.usefixtures("site")
def test_its_method_takes_plug_ins_and_passes_the_suite():
    check_method("acme+ito+balance", settings=SHALLOW, export=True)


@pytest.mark.usefixtures("site")
def test_its_read_out_sums_and_column_are_saved(tmp_path):
    model = learner(tmp_path / "m", "acme", TASKS, recipe__hold_back=0, **SHALLOW)
    result = model.evaluate(swatches({0: 5, 1: 5, 2: 5}, 9))
    assert (set(result.readouts), result.accuracy) == ({"cnn", "nme", "gaussian"}, 100)
    first, second = state_of(model, 1), state_of(model, 2)
    assert second.statistics.modules["moments"].counts.tolist() == [[10], [10], [10]]
    then, now = (s.memory[s.memory.labels == 0].column("logits") for s in (first, second))
    assert now[:, :2].equal(then[: len(now)])
    assert now[:, 2].isnan().all()


def test_a_package_that_is_installed_meanwhile_is_found(site, tmp_path):
    (info,) = site.glob("*.dist-info")
    info.rename(tmp_path / info.name)
    with pytest.raises(SettingsError, match="Unknown method 'acme'"):
        Learner.create(tmp_path / "m", method="acme")
    (tmp_path / info.name).rename(info)
    os.utime(site, (0, 0))  # two changes may fall within one tick of the file system's clock
    assert learner(tmp_path / "m", "acme", **SHALLOW).info().method == "acme"


def test_without_the_package_a_model_names_it(site, tmp_path):
    model = learner(tmp_path / "m", "acme", TASKS[:1], **SHALLOW)
    shutil.rmtree(site)
    for registry in (MODULES, BACKBONES):
        registry.loaded = dict(registry.own)
    with pytest.raises(ModelError, match="from the package acme-methods"):
        Learner.load(model.path)
    assert model.info().classes == ["class 0", "class 1"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "name", "value", "fault"),
    [
        ("DistanceHead", "structure", lambda self: {}, "once it is opened again"),
        ("Gaussian", "regroup", lambda *_: None, "does not follow the classes"),
        ("Moments", "regroup", lambda *_: None, "Moments does not follow the classes"),
    ],
)
def test_the_suite_finds_a_fault_in_a_module(acme, monkeypatch, kind, name, value, fault):
    monkeypatch.setattr(getattr(acme, kind), name, value)
    with pytest.raises(AssertionError, match=fault):
        check_method("acme", settings=SHALLOW)


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [("kind", "unlisted", "Register its class"), ("structure", lambda _: {"x": 1}, "`structure`")],
)
def test_a_version_that_would_not_open_is_not_saved(
    acme, monkeypatch, tmp_path, name, value, advice
):
    model = learner(tmp_path / "m", "acme", TASKS[:1], **SHALLOW)
    monkeypatch.setattr(acme.Gaussian, name, value)
    with pytest.raises(SettingsError, match=advice):
        learner(tmp_path / "new", "acme", TASKS[:1], recipe__hold_back=0, **SHALLOW)
    assert (model.version, Learner(tmp_path / "new").version) == (1, 0)


def test_our_own_kinds_cannot_be_taken(acme, monkeypatch):
    monkeypatch.setattr(acme.Gaussian, "kind", "nme")
    with pytest.raises(SettingsError, match="cannot be called 'nme'"):
        register(acme.Gaussian)


def test_a_head_that_cannot_do_an_edit_says_so(acme):
    with pytest.raises(SettingsError, match="`scale_rows`, and DistanceHead does not"):
        acme.DistanceHead(2).scale_rows(torch.ones(0))


@pytest.mark.usefixtures("own_registry")
@pytest.mark.parametrize("views", [Views(), Rotations()])
def test_a_column_reaches_the_batch_beside_its_own_images(views, tmp_path):
    agreed = []

    @dataclass(frozen=True)
    class Tag(Edit):
        def __call__(self, context):
            context.data = context.data.with_column("tag", context.data.labels.float())

    @dataclass(frozen=True)
    class Compare(Term):
        def __call__(self, batch):
            agreed.append(batch.columns["tag"].long().equal(batch.labels))
            return batch.student.logits.new_zeros(())

    @register
    class Tagged(Method):
        name = "tagged"

        def plan(self, task):
            return [Grow(), Tag(), Train(CrossEntropy(), task.schedule, (Compare(),), views=views)]

    learner(tmp_path, "tagged", [{0: 12, 1: 12}], **tiny())
    assert agreed == [True] * 4
