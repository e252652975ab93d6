"""rename, merge, remove, --relabel, and the warnings that point to them."""

import warnings

import numpy as np
import pytest
import torch
from pytest import approx
from small import Pixels, bursts, learner, state_of, stills
from tiny_methods import settings_for

from evenhand import DataError, EvenhandWarning, Learner
from evenhand.methods import METHODS
from evenhand.testing import swatches

PROBE = stills(range(4), 9, count=3)
QUICK = {"recipe.min_steps": 40, "recipe.epochs": 2}


def probabilities(model, images=PROBE[0]):
    found = [dict(each.top) for each in model.predict(images, top=99)]
    return np.array([[each[name] for name in sorted(each)] for each in found])


def renamed(data, names):
    return data[0], [names.get(label, label) for label in data[1]]


def moved(data, rows, to):
    return data[0], [to if row in rows else label for row, label in enumerate(data[1])]


@pytest.fixture
def model(create):
    (made := create()).learn(stills(range(4), 0))
    return made


def test_a_new_name_changes_nothing_else(model):
    before, files = probabilities(model), set(model.path.rglob("*"))
    assert model.rename("c01", " c01b ").version == 2
    assert model.classes == ["c00", "c01b", "c02", "c03"]
    assert (probabilities(model) == before).all()
    assert set(model.path.rglob("*")) ^ files == {model.path / "versions" / "2.json"}
    assert model.info().history[-1].change == "rename c01 to c01b"
    assert model.learn(renamed(stills([1], 1), {"c01": "c01b"})).new_classes == ()
    assert (model.rollback(to=1), model.classes[1]) == (1, "c01")


def test_a_former_name_points_to_the_present_one(model):
    model.rename("c01", "x")
    model.merge("x", "c02", into="y")
    for use in (
        lambda: model.learn(stills([1], 1)),
        lambda: model.remove("c01"),
        lambda: model.rename("c01", "z"),
        lambda: model.images(class_name="c01"),
        lambda: model.erase(class_name="c01"),
    ):
        with pytest.raises(DataError, match="'c01' is now 'y'"):
            use()
    with pytest.warns(EvenhandWarning, match="'c01' as 'y', 'c02' as 'y'"):
        assert model.evaluate(PROBE).images == {"c00": 3, "y": 6, "c03": 3}
    model.rename("c00", "c01")  # a former name is free to be given
    assert model.learn(renamed(stills([0], 1), {"c00": "c01"})).new_classes == ()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda m: m.rename("c00", "c01"), "already a class 'c01'.*merge"),
        (lambda m: m.rename("c0", "x"), "Did you mean"),
        (lambda m: m.rename("c00", " "), "empty"),
        (lambda m: m.merge(["c00"], into="x"), "two classes or more.*rename"),
        (lambda m: m.remove(m.classes), "leave at least one"),
        (lambda m: m.remove([]), "at least one class"),
        (lambda m: m.learn((stills(range(4), 0)[0], ["x"] * 40), relabel=True), "rename"),
    ],
)
def test_a_mistake_changes_nothing(model, mistake, message):
    with pytest.raises(DataError, match=message):
        mistake(model)
    assert len(model.info().history) == 1


# 90 images a class overflow the kept features, so that some lie in running sums alone.
@pytest.mark.parametrize("count", [10, 90])
@pytest.mark.parametrize("method", ["lda", "ridge", "simplecil"])
def test_a_solved_head_ends_as_if_it_had_always_been_so(create, method, count):
    settings = {"lda": {"method.shrinkage": 1}, "ridge": {"method.lam": 5}}.get(method, {})
    changed, direct = (
        create(name, method=method, settings=settings | {"recipe.hold_back": 0}, memory=30)
        for name in "ab"
    )
    data = stills(range(4), 0, count)
    wrong = moved(data, range(count - 6, count), "c03")
    changed.learn(wrong)
    assert changed.learn(data, relabel=True).relabelled == 6
    changed.merge(["c01", "c02"], into="c01")
    direct.learn(renamed(data, {"c02": "c01"}))
    ours, theirs = (np.diff(np.log(probabilities(each))) for each in (changed, direct))
    assert ours / ours.std() == approx(theirs / theirs.std(), abs=1e-4)  # whatever the temperature


@pytest.mark.parametrize("method", ["lda", "ridge", "simplecil"])
def test_a_removed_class_leaves_no_trace_while_its_features_are_kept(create, method):
    changed, direct = create("a", method=method), create("b", method=method)
    changed.learn(data := stills(range(4), 0))
    changed.remove("c00")
    direct.learn(data, classes=["c01", "c02", "c03"])
    assert probabilities(changed) == approx(probabilities(direct), abs=1e-4)


@pytest.mark.parametrize("method", ["lda", "neca", "ucir", "bic"])
def test_unlike_classes_that_are_merged_keep_their_images_and_no_others(
    create, method, monkeypatch
):
    model = create(method=method, memory_per_class=12, settings=QUICK if method != "lda" else {})
    model.learn(stills(range(8), 0, 16))
    with monkeypatch.context() as patch:
        patch.setattr(Pixels, "forward", lambda *_: pytest.fail("the backbone ran"))
        model.rename("c07", "last")
        model.merge(["c00", "c01", "c02", "c03"], into="many")
        model.remove("c04")
    assert state_of(model).memory.counts(4).tolist() == [12] * 4
    names = dict.fromkeys(["c00", "c01", "c02", "c03"], "many") | {"c07": "last"}
    found = model.evaluate(renamed(bursts([0, 1, 2, 3, 5, 6, 7], 1, 20, 1, light=1.5), names))
    assert min(found.per_class.values()) >= 90


def test_a_removed_class_gives_up_its_memory_and_can_come_again(create):
    model = create(method="neca", memory=12, settings=QUICK)
    model.learn(first := stills([0, 1], 0))
    model.learn(stills([2], 1))
    model.remove(["c00", "c01"])
    model.learn(stills([2], 2))
    assert (model.classes, model.info().exemplars) == (["c02"], 12)
    assert model.learn(first).new_classes == ("c00", "c01")
    assert model.evaluate(stills(range(3), 9)).accuracy == 100


@pytest.mark.slow
@pytest.mark.parametrize("method", [*METHODS, "er+balance", "podnet+dde"])
def test_every_method_goes_on_after_its_first_task_is_gone(method, tmp_path, shallow):
    tasks = [{0: 6}, {1: 6, 2: 6, 3: 6}]
    settings = {"recipe.epochs": 1, "recipe.first.epochs": 1} | settings_for(method, tmp_path)
    model = learner(tmp_path / "m", method, tasks, **settings)
    model.remove("class 0")
    model.merge("class 1", into="class 3")
    images, _ = swatches({1: 6, 2: 6, 3: 6}, seed=1)
    update = model.learn((images[:2], ["class 2", "new"]), relabel=True)
    assert (update.relabelled, model.classes) == (2, ["class 3", "class 2", "new"])
    assert probabilities(model, images).sum(axis=1) == approx(1, abs=1e-4)


def test_a_trained_head_unlearns_a_wrong_label(create):
    model = create(method="neca", settings=QUICK | {"recipe.hold_back": 0})
    data = bursts(range(8), 0, count=10, length=1, light=2)
    model.learn(moved(data, [0], "c01"))
    assert model.predict(data[0][:1])[0].label == "c01"
    model.learn((data[0][:1], ["c00"]), relabel=True)
    assert model.evaluate(data).accuracy == 100
    assert model.learn(data, relabel=True).status == "unchanged"


def test_relabelling_settles_an_image_under_two_labels_and_drops_an_empty_class(model):
    images, _ = stills(range(4), 0)
    with pytest.warns(EvenhandWarning, match="two labels.*--relabel"):
        model.learn((images[9:13], ["c01"] * 4))
    assert model.learn((images[9:10], ["c01"]), relabel=True).status == "learned"
    assert len(model.images(class_name="c00")) == 9
    with pytest.warns(EvenhandWarning, match="lost every image: c02"):
        model.learn((images[20:30], ["c03"] * 10), relabel=True)
    assert model.classes == ["c00", "c01", "c03"]


def test_a_relabelled_validation_image_stays_one(model):
    model.learn(stills([0], 1), validate=moved(PROBE, [0], "c03"))
    update = model.learn(stills([0], 1), validate=PROBE, relabel=True)
    assert (update.relabelled, update.old_after, model.info().validation) == (1, 100, 12)


@pytest.mark.parametrize("method", ["lda", "er"])
def test_learn_points_at_wrong_labels_and_twin_classes(create, method):
    model = create(method=method, settings=QUICK if method != "lda" else {})
    with warnings.catch_warnings(action="error"):
        model.learn(stills(range(3), 0, 20))
    with pytest.warns(EvenhandWarning, match=r"(?s)image 2 is 'c03'.*like 'c00'.*--relabel"):
        update = model.learn(moved(stills([0, 3], 1, 20), [2], "c03"))
    assert ([each.path for each in update.mislabelled], update.duplicates) == (["image 2"], ())
    assert model.info().history[-1].report["mislabelled"] == 1  # and no path
    with pytest.warns(EvenhandWarning, match="evenhand merge MODEL c01 'my twin' --into c01"):
        update = model.learn(renamed(stills([1], 2, 20), {"c01": "my twin"}))
    assert (update.mislabelled, update.duplicates) == ((), (("c01", "my twin"),))


def test_a_memory_bounds_the_pixels_and_the_sample_of_features(create, tmp_path, shallow):
    frozen = create(method="neca", memory=8, settings=QUICK)
    frozen.learn(stills(range(4), 0, 30))
    assert frozen.learn(stills([4], 1, 30)).old_images == 20
    frozen.images(extract=tmp_path / "out")
    assert len([*tmp_path.glob("out/*/*")]) == 5

    solved = create("solved", method="ridge", memory=8)
    solved.learn(stills(range(4), 0, 30))
    assert solved.info().features_only == 4 * 5

    trained = learner(tmp_path / "t", "er", [{0: 30, 1: 30}, {2: 30}], recipe__memory=6)
    assert (trained.info().exemplars, trained.info().held_back) == (6, 6)


def test_a_backbone_can_still_unfreeze_once_held_back_images_lost_their_pixels(tmp_path, shallow):
    settings = {"recipe.memory": 4, "recipe.unfreeze": 0}
    model = learner(tmp_path / "m", "er", [{0: 10, 1: 10}], **settings)
    assert state_of(model).held_back.pixels is None
    update = Learner(model.path).learn(swatches({2: 10}, 1), settings={"recipe.unfreeze": "all"})
    assert (update.old_unmeasured, update.new_images) == (2, 1)
    assert torch.equal(state_of(model).held_back.labels, torch.tensor([2]))


@pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
@pytest.mark.parametrize("hold_back", [0, 5])
def test_an_image_under_two_labels_counts_once_after_a_merge(create, hold_back):
    settings, (images, labels) = {"recipe.hold_back": hold_back}, stills(range(3), 0)
    model, fresh = (create(name, method="lda", settings=settings) for name in "ab")
    model.learn((images, labels))
    model.learn(([*images[:2], *images[10:20]], ["c01"] * 12))
    model.merge("c00", into="c01")
    fresh.learn(renamed((images, labels), {"c00": "c01"}))
    assert probabilities(model) == approx(probabilities(fresh), abs=1e-4)
