"""images, erase, prune and rebuild."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch.nn.functional as F
from PIL import Image
from pytest import approx
from small import answers, bursts, damage, id_of, learner, state_of, stills
from traces import everything_in, traces_of

from evenhand import DataError, EvenhandWarning, Learner, ModelError, SettingsError
from evenhand.store.folder import ModelFolder
from evenhand.testing import swatches

FORMAT_1 = Path(__file__).parents[1] / "store" / "formats" / "1"
FIRST, SECOND, PROBE = stills([0, 1], 0), stills([2], 1), stills(range(3), 9, count=2)


def size(model):
    return sum(file.stat().st_size for file in model.path.rglob("*") if file.is_file())


def every_version(model, look):
    current = model.version
    found = {
        each.version: (model.rollback(to=each.version), look())[1] for each in model.info().history
    }
    model.rollback(to=current)
    return found


@pytest.fixture
def model(create):
    made = create()
    made.learn(FIRST)
    made.learn(SECOND)
    return made


def test_each_image_is_listed_with_the_version_that_brought_it(create):
    model = create(memory_per_class=4)
    model.learn(FIRST)
    model.rename("c00", "a")
    model.learn(SECOND, validate=stills([2], 5, count=1))
    model.prune(keep=1)
    found = [(each.label, each.role, each.version) for each in model.images()]
    old, new = (
        [("exemplar", 4), ("features only", 6)],
        [("exemplar", 4), ("validation", 1), ("features only", 6)],
    )
    assert found == [
        (label, role, version)
        for label, roles, version in [("a", old, 1), ("c01", old, 1), ("c02", new, 3)]
        for role, count in roles
        for _ in range(count)
    ]


def test_extracted_folders_read_back_under_any_name(create, tmp_path):
    names = [
        "a/b",
        "a:b",
        "A:B",
        "..",
        "@eaDir",
        "con",
        "日本 語",
        "n" * 300,
        "__MACOSX",
        "train",
        "test",
    ]
    model, (images, _) = create(), stills(range(len(names)), 0, count=1)
    model.learn((images, names))
    for _ in range(2):  # as after an interruption
        model.images(extract=tmp_path / "out" / "here")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["here"]
    assert model.learn(tmp_path / "out" / "here").repeated == len(names)
    for place, message in (tmp_path / "out", "already holds"), (model.path / "x", "inside"):
        with pytest.raises(DataError, match=message):
            model.images(extract=place)


def test_a_model_without_pixels_has_nothing_to_extract_or_rebuild_from(create, tmp_path):
    (model := create(method="ridge")).learn(FIRST)
    with pytest.raises(ModelError, match="holds no pixels"):
        model.images(extract=tmp_path / "out")
    with pytest.raises(ModelError, match="holds no images"):
        model.rebuild(tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.parametrize("given", ["file", "id", "extracted"])
def test_an_erased_image_is_in_no_file_and_no_cache(model, given, tmp_path):
    cached = Learner(model.path, feature_cache=tmp_path / "cache", progress=False)
    Image.fromarray(FIRST[0][3]).save(photo := tmp_path / "photo.png")
    cached.learn(([photo], ["c01"]), relabel=True)  # which puts its features in the cache
    model.rollback()
    shutil.copytree(tmp_path / "cache", model.path / ".pending" / "2")
    model.images(extract=tmp_path / "out")
    copy = tmp_path / "out" / "c00" / f"{id_of(FIRST[0][3])}.png"
    traces, before = traces_of(state_of(model), copy.stem), every_version(model, model.images)
    target = {"file": photo, "id": copy.stem, "extracted": copy}[given]

    rehearsal = model.erase(target, dry_run=True)
    assert [trace in everything_in(model.path) for trace in traces] == [True] * 3
    assert (receipt := model.erase(target)) == rehearsal
    assert (receipt.ids, receipt.versions, receipt.remains) == ((copy.stem,), (1, 2, 3), ())
    assert receipt.date.startswith("20")
    assert not any(trace in everything_in(model.path) for trace in traces)
    assert not any(tmp_path.glob("cache/*.safetensors"))
    assert every_version(model, model.images) == {
        version: [each for each in held if each.id != copy.stem] for version, held in before.items()
    }


def test_after_an_erase_the_folder_is_that_of_a_model_that_never_had_the_image(create):
    erased, fresh = create("erased"), create("fresh")
    erased.learn(FIRST)
    erased.erase(FIRST[0][0])
    fresh.learn((FIRST[0][1:], FIRST[1][1:]))
    ours, theirs = (state_of(model).model.state_dict() for model in (erased, fresh))
    assert all(ours[name].equal(theirs[name]) for name in theirs)
    ours, theirs = (model.info().history[0].report for model in (erased, fresh))
    assert [ours[key] for key in ours if "new_" in key] == [theirs[k] for k in ours if "new_" in k]


def test_erase_touches_no_file_that_is_not_its_own(model, tmp_path):
    names = [
        ".cache/notes.txt",
        ".pending/notes.txt",
        "tensors/mine.safetensors",
        "versions/a.json",
    ]
    mine = [model.path / name for name in (*names, ".draft.partial", "docs/.a.1234abcd.partial")]
    mine.append(tmp_path / "cache" / f"{'0' * 64}.safetensors")
    for file in mine:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    Learner(model.path, feature_cache=tmp_path / "cache").erase(FIRST[0][0])
    model.prune(keep=1)
    assert [file for file in mine if not file.exists()] == []


def test_an_erased_name_or_picture_is_answered_like_any_stranger(model):
    model.erase(class_name="c02")
    assert b"erased" not in (model.path / "current.json").read_bytes()
    for name in ("c02", "c09"):
        with pytest.raises(DataError, match="Unknown class"):
            model.erase(class_name=name, dry_run=True)
    with pytest.raises(DataError, match="No version"):
        model.erase(SECOND[0][0])


def test_for_an_edited_copy_it_names_the_nearest_image(model):
    edited = FIRST[0][4].copy()
    edited[0, 0] ^= 1
    with pytest.raises(DataError, match=f"nearest that it holds is {id_of(FIRST[0][4])}, of 'c00'"):
        model.erase(edited)


@pytest.mark.parametrize("method", ["lda", "ridge", "simplecil"])
def test_an_image_in_the_running_sums_needs_its_file_to_leave_them(create, method):
    images, labels = stills([0, 1], 0, count=120)
    own = {"lda": {"method.shrinkage": 1}, "ridge": {"method.lam": 5}}.get(method, {})
    settings = own | {"recipe.hold_back": 0, "recipe.features": "last"}
    model, fresh = (create(name, method=method, memory=4, settings=settings) for name in "ab")
    model.learn((images, labels))
    held = {each.id for each in model.images()}
    summed = [row for row, image in enumerate(images) if id_of(image) not in held]
    rehearsal = model.erase(id_of(images[summed[0]]), dry_run=True)
    assert "running sums stays: 1." in rehearsal.remains[0]
    assert model.erase(images[summed[:30]]).remains == ()
    rest = np.setdiff1d(range(240), summed[:30])
    fresh.learn((images[rest], np.array(labels)[rest]))
    assert answers(model, PROBE[0]) == approx(answers(fresh, PROBE[0]), abs=2e-3)


def test_a_trained_model_says_what_remains_and_keeps_no_mean_that_gives_the_image_back(create):
    model = create(method="icarl", settings={"recipe.min_steps": 4, "recipe.epochs": 1})
    model.learn(FIRST)
    gone = next(each.id for each in model.images() if each.role == "exemplar")
    assert "stays in the head's weights" in model.erase(gone).remains[0]
    state = state_of(model)
    units = F.normalize(state.memory.features[state.memory.labels == 0])
    assert state.model.nme.means[0].allclose(F.normalize(units.sum(dim=0), dim=0), atol=1e-6)


def test_an_extracted_file_is_its_image_only_while_its_pixels_are(tmp_path, create):
    large = np.repeat(np.repeat(FIRST[0], 3, axis=1), 2, axis=2)
    (model := create()).learn((large, FIRST[1]), validate=stills([0, 1], 5, count=2))
    model.images(extract=tmp_path / "out")
    assert model.learn(tmp_path / "out").repeated == 24
    other = create("other").learn(tmp_path / "out")
    assert (other.images, other.validation_added) == (20, 4)
    Image.fromarray(SECOND[0][0]).save(file := tmp_path / "out" / "c00" / f"{id_of(large[0])}.png")
    with pytest.raises(DataError, match="No version"):
        model.erase(file)
    assert model.learn(tmp_path / "out").images == 1


def test_a_rebuild_from_the_originals_has_every_image_under_its_present_label(create, tmp_path):
    model, fresh = create(memory_per_class=3), create("fresh")
    model.learn(data := bursts(range(3), 0, light=2))
    model.merge("c00", into="c01")
    model.erase(data[0][0])
    fewer = model.rebuild(tmp_path / "fewer")
    assert (fewer.images, fewer.expected_loss is None) == ({"c01": 3, "c02": 3}, False)
    with pytest.warns(EvenhandWarning, match="has since dropped: 1, such as image 0"):
        whole = model.rebuild(tmp_path / "whole", data)
    assert (whole.images, whole.expected_loss) == ({"c01": 59, "c02": 30}, None)
    fresh.learn((data[0][1:], ["c01"] * 59 + ["c02"] * 30))
    assert answers(Learner(tmp_path / "whole"), PROBE[0]) == approx(
        answers(fresh, PROBE[0]), abs=2e-3
    )


def test_nothing_is_erased_if_one_image_is_unknown(model):
    known = model.images()[0].id
    for stranger in ("0" * 16, PROBE[0][0]):
        with pytest.raises(DataError, match=r"No version .* holds .* nothing was erased"):
            model.erase([known, stranger])
    with pytest.raises(DataError, match="neither a file nor an id"):
        model.erase([known, "typo.jpg"])
    with pytest.raises(DataError, match="Name the images"):
        model.erase()
    with pytest.raises(DataError, match="all that the model knows"):
        model.erase([each.id for each in model.images()])
    assert len(model.images()) == 30


def test_an_image_that_only_a_turned_down_update_saw_is_erased_too(model):
    images, _ = stills([0], 4)
    assert model.learn((images, ["twin"] * 10), max_drop=0).status == "rejected"
    assert any(model.path.glob(".pending/*/*"))
    with pytest.warns(EvenhandWarning, match="no version holds"):
        model.erase(images[0])
    assert not (model.path / ".pending").exists()


@pytest.mark.slow
def test_a_class_is_erased_under_every_name_that_it_had(create):
    model = create()
    model.learn(stills([0], 0))
    model.learn(stills([1, 2, 3], 1))
    for old, new in ("c00", "spare"), ("c01", "c00"), ("spare", "secret"):
        model.rename(old, new)
    model.merge("secret", "c02", into="secret")
    model.remove("secret")
    found = model.erase(class_name="secret")
    assert (found.images, found.classes, found.dropped) == (20, ("secret",), (1,))
    assert (
        list(every_version(model, lambda: model.classes).values())
        == [["c01", "c03"]] * 2 + [["c00", "c03"]] * 4
    )
    assert set(
        every_version(model, lambda: len(model.predict(PROBE[0]) + model.images())).values()
    ) == {26}
    assert not any(name in everything_in(model.path) for name in (b"secret", b"spare", b'"c02"'))


def test_a_class_that_took_the_same_id_after_a_rollback_is_not_erased(model):
    model.rollback()
    model.learn(stills([3], 2))
    model.erase(class_name="c03")
    assert [each.classes for each in model.info().history] == [2, 3, 2]


@pytest.mark.slow
def test_a_class_goes_with_its_last_image_and_a_mean_with_its_last_exemplar(create):
    model = create(method="icarl", memory_per_class=1, settings={"recipe.min_steps": 4})
    model.learn(FIRST)
    model.learn(stills([2], 1, count=1))
    only = {each.label: each.id for each in model.images() if each.role == "exemplar"}
    found = model.erase([only["c00"], only["c02"]])
    assert (found.classes, model.classes) == (("c02",), ["c00", "c01"])
    assert "'c00' has no exemplar left" in found.remains[-1]
    for version in (1, 2):
        network = state_of(model, version).model
        assert network.nme.means.any(dim=1).tolist() == [False, True]
    with pytest.raises(DataError, match=r"'c00' has no exemplar left.*remove"):
        model.learn(stills([3], 2))
    assert model.learn(stills([0, 3], 2)).status == "learned"


@pytest.mark.slow
def test_prune_frees_what_it_says_and_keeps_the_current_version(create):
    model = create(method="er", memory=12, settings={"recipe.min_steps": 4, "recipe.epochs": 1})
    for number in range(4):
        model.learn(stills([number], number, count=15))
    model.rollback(to=2)
    dropped = {each.id for each in model.images()}
    before, found_before = size(model), model.predict(PROBE[0])
    rehearsal = model.prune(keep=1, dry_run=True)
    assert size(model) == before == sum(model.info().sizes.values())
    found = model.prune(keep=1)
    assert (found.pruned, found.kept, found.freed) == ((1, 3), (2, 4), before - size(model))
    assert rehearsal.freed == pytest.approx(found.freed, rel=0.02)
    assert model.predict(PROBE[0]) == found_before
    with pytest.raises(ModelError, match=r"no version 1, which was pruned.* It has: 2, 4"):
        model.rollback()

    state = state_of(model)
    model.rollback(to=4)
    dropped -= {each.id for each in model.images()}
    traces = [trace for id_ in dropped for trace in traces_of(state, id_)[1:]]
    model.prune(keep=0)
    assert traces and not any(trace in everything_in(model.path) for trace in traces)  # noqa: PT018
    with pytest.raises(SettingsError, match="Bad --keep"):
        model.prune(keep=-1)


def test_a_pruned_number_is_never_given_again(model):
    model.rollback()
    model.prune(keep=0)
    assert model.learn(SECOND).version == 3


def test_prune_is_the_way_past_a_damaged_version(model):
    (model.path / "versions" / "1.json").write_text("{")
    with pytest.raises(ModelError, match=r"(?s)1\.json is damaged.*prune"):
        model.erase(FIRST[0][0])
    model.prune(keep=1)
    assert model.erase(FIRST[0][0]).images == 1


def test_a_lost_pointer_is_made_again_after_an_erase(model):
    model.erase(FIRST[0][0])
    (model.path / "current.json").unlink()
    assert (model.rollback(to=2), len(model.images())) == (2, 29)


@pytest.mark.slow
def test_a_rebuilt_model_is_one_that_learned_what_the_old_one_holds(model, create, tmp_path):
    model.learn(SECOND, validate=PROBE)
    model.rename("c00", "z")
    model.erase(FIRST[0][0])
    found = model.rebuild(tmp_path / "new", method="ridge")
    assert found.images == {"z": 9, "c01": 10, "c02": 10}
    assert (found.old.method, found.new.method, found.new.measured_images) == ("lda", "ridge", 6)
    assert model.rebuild(tmp_path / "new", method="ridge") == found
    with pytest.raises(ModelError, match="already a model"):
        model.rebuild(tmp_path / "new")

    new, direct = Learner(tmp_path / "new", progress=False), create("direct", method="ridge")
    direct.learn(([*FIRST[0][1:], *SECOND[0]], ["z"] * 9 + FIRST[1][10:] + SECOND[1]))
    for ours, theirs in zip(new.predict(PROBE[0]), direct.predict(PROBE[0]), strict=True):
        assert (ours.label, ours.probability) == (theirs.label, pytest.approx(theirs.probability))
    assert new.classes == model.classes
    with pytest.raises(DataError, match="'c00' is now 'z'"):
        new.learn(FIRST)


def test_the_crop_is_fixed_and_a_rebuild_keeps_it_unless_told_otherwise(create, tmp_path):
    model = create("cropped", settings={"recipe.crop_pct": 0.8})
    model.learn(FIRST)
    with pytest.raises(SettingsError, match=r"crop_pct was fixed as 0\.8"):
        model.learn(SECOND, settings={"recipe.crop_pct": 1.0})
    model.rebuild(tmp_path / "same")
    model.rebuild(tmp_path / "own", settings={"recipe.whole_picture": True})
    views = [
        state_of(Learner(tmp_path / n)).model.preprocessing for n in ("cropped", "same", "own")
    ]
    assert [(view.size, view.resize) for view in views] == [(8, 10), (8, 10), (8, 8)]


def test_at_another_size_it_still_knows_the_original_photos(tmp_path, shallow):
    old = learner(tmp_path / "old", "er", [{0: 6, 1: 6}], method__selection="random", seed=5)
    with pytest.warns(EvenhandWarning, match="kept at 8 px, and are enlarged to 12"):
        old.rebuild(tmp_path / "new", image_size=12)
    new = Learner(tmp_path / "new", progress=False)
    settings = old.info().settings
    assert new.info().settings == settings | {"recipe": settings["recipe"] | {"image_size": 12}}
    photos = swatches({0: 6, 1: 6}, seed=0)
    assert new.learn(photos).status == "unchanged"
    assert new.erase(photos[0][0]).images == 1
    new.images(extract=tmp_path / "out")
    assert new.learn(tmp_path / "out").status == "unchanged"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["foster", "icarl+balance", "neca", "pass", "ridge"])
def test_every_verb_works_on_format_1(name, tmp_path):
    model = Learner(shutil.copytree(FORMAT_1 / name, tmp_path / "m"), device="cpu", progress=False)
    held, before = model.images(), model.predict(PROBE[0], top=3)
    assert {(each.label, each.version) for each in held} == {
        ("class 0", 1),
        ("class 1", 1),
        ("class 2", 2),
    }
    model.rename("class 2", "two")
    assert [each.probability for each in model.predict(PROBE[0])] == [
        each.probability for each in before
    ]
    if name == "foster":  # which trained a backbone whose folder is gone
        with pytest.raises(SettingsError, match=r"has trained.*original"):
            model.rebuild(tmp_path / "new")
    elif model.info().exemplars:
        assert model.rebuild(tmp_path / "new").new.classes == 3
    model.merge("class 0", "two", into="both")
    model.rollback()
    model.remove("class 1")
    model.rollback(to=2)
    assert model.learn((swatches({2: 10}, 1)[0][:1], ["class 0"]), relabel=True).relabelled == 1
    gone = next(each.id for each in held if each.role == "held back")
    traces = traces_of(state_of(model, 2), gone)
    model.erase(gone)
    assert not any(trace in everything_in(model.path) for trace in traces)
    model.rollback(to=2)
    assert [each.label for each in model.predict(PROBE[0])] == [each.label for each in before]
    assert model.images() == [each for each in held if each.id != gone]
    assert model.prune(keep=1).kept == (2, 6)
    assert damage(model.path) == []


@pytest.mark.parametrize(
    "undone",
    [
        lambda model: model.merge("c00", "c01", into="c00"),
        lambda model: (model.remove("c00"), model.rename("c01", "c00")),
    ],
)
def test_a_change_that_was_rolled_back_takes_no_other_class_along(model, undone):
    undone(model)
    model.rollback(to=2)
    assert model.erase(class_name="c00").images == 10
    assert set(every_version(model, lambda: len(model.images())).values()) == {10, 20}
    assert model.classes == ["c01", "c02"]


def test_a_class_erased_by_its_first_name_loses_its_later_ones(model):
    model.rename("c00", "Alice")
    model.remove("Alice")
    model.erase(class_name="c00")
    assert b"Alice" not in everything_in(model.path)


def test_an_image_that_an_interrupted_prune_left_in_a_file_is_erased(model):
    model.remove("c00")
    ModelFolder(model.path).revise(dropped=[1, 2])
    with pytest.warns(EvenhandWarning, match="no version holds"):
        model.erase(FIRST[0][0])
    assert FIRST[0][0].tobytes() not in everything_in(model.path)


def test_erase_reaches_a_review_before_the_model_has_learned_anything(create, tmp_path):
    (tmp_path / "pile").mkdir()
    for number, image in enumerate(FIRST[0]):
        Image.fromarray(image).save(tmp_path / "pile" / f"{number}.png")
    model = create()
    with model.review(tmp_path / "pile") as review:
        first, *rest = review.next().images
        review.label([each.id for each in rest], "Jane Doe")
    assert model.erase(first.path).ids == (first.id,)
    assert b"Jane Doe" in everything_in(model.path)
    model.erase(class_name="Jane Doe")
    assert b"Jane Doe" not in everything_in(model.path)


def test_an_extracted_copy_stands_for_its_original_after_the_model_has_dropped_that(
    create, tmp_path
):
    large = np.repeat(FIRST[0], 3, axis=1)
    (model := create()).learn((large, FIRST[1]))
    model.images(extract=tmp_path / "out")
    model.remove("c00")
    assert model.learn(tmp_path / "out").images == 10
    assert model.erase(large[0]).versions == (1, 3)
    assert len(model.images(class_name="c00")) == 9


@pytest.mark.parametrize(("method", "stays"), [("ridge", True), ("simplecil", False)])
def test_the_receipt_tells_of_a_removed_class_that_is_still_in_the_sums(create, method, stays):
    (model := create(method=method, settings={"recipe.hold_back": 0})).learn(stills(range(3), 0))
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.remove("c00")
    assert (bool(caught), bool(model.erase(class_name="c00").remains)) == (stays, stays)


@pytest.mark.parametrize(
    "history",
    [
        lambda model: (model.remove("Alice"), model.prune(keep=1), model.erase(class_name="Alice")),
        lambda model: (model.rename("Alice", "Alice B"), model.erase(SECOND[0])),
        lambda model: (
            model.merge("Alice", "c01", into="Alice"),
            model.rollback(),
            model.erase(class_name="Alice"),
        ),
    ],
)
def test_no_history_keeps_an_erased_name(create, history):
    (model := create()).learn(FIRST)
    model.learn((SECOND[0], ["Alice"] * 10))
    history(model)
    assert b"Alice" not in everything_in(model.path)
    assert model.classes == ["c00", "c01"]


def test_the_receipt_leaves_out_an_image_that_has_moved_to_another_class(model):
    model.relabel(moved := id_of(FIRST[0][0]), "c01")
    receipt = model.erase(class_name="c00")
    assert (receipt.images, moved in receipt.ids) == (9, False)
    assert receipt.remains == ("Images of the class that are now in another, and stay there: 1.",)


def test_a_version_whose_parent_was_pruned_keeps_its_figures(model):
    model.prune(keep=1)
    model.erase(FIRST[0][0])
    report = model.info().history[0].report
    assert (report["old_before"], report["old_after"], report["old_images"]) == (None, 100, 19)


def test_erase_finds_the_cache_of_an_evaluation(model, tmp_path):
    with pytest.warns(EvenhandWarning, match="learned"):
        Learner(model.path, feature_cache=tmp_path / "cache").evaluate(FIRST)
    assert any(tmp_path.glob("cache/*.safetensors"))
    model.erase(FIRST[0][0])
    assert not any(tmp_path.glob("cache/*.safetensors"))


def test_a_rebuild_from_other_photos_is_not_taken_for_done(create, tmp_path):
    (model := create(memory_per_class=2)).learn(FIRST)
    model.rebuild(tmp_path / "new", (FIRST[0][::2], FIRST[1][::2]))
    with pytest.raises(ModelError, match="already a model"):
        model.rebuild(tmp_path / "new", FIRST)


def test_validation_images_alone_make_no_class(model):
    model.learn(SECOND, validate=PROBE)
    with pytest.raises(DataError, match="no class 'new'"):
        model.relabel(id_of(PROBE[0][0]), "new")
