import shutil
import sys
import unicodedata

import numpy as np
import pytest
import torch
from small import QUICK, contents, learner, photos, state_of, stills
from tiny_backbones import save_timm

from evenhand import DataError, DivergenceError, EvenhandWarning, Learner, ModelError, SettingsError
from evenhand.testing import swatches

pytestmark = pytest.mark.usefixtures("shallow")

FIRST, SECOND = {0: 30, 1: 30}, {2: 30}


def test_the_first_call_needs_no_create_and_later_ones_keep_its_settings(tmp_path):
    model = Learner(tmp_path / "m", progress=False)
    model.learn(swatches(FIRST, 0), method="wa", settings=QUICK)
    model.learn(swatches(SECOND, 0), settings={"method.temperature": 3.0})
    settings = Learner.load(model.path).info().settings
    assert (settings["spec"], settings["recipe"]["memory"]) == ("wa", 24)
    assert settings["method"]["temperature"] == 3
    assert (model.version, model.classes) == (2, ["class 0", "class 1", "class 2"])


def test_another_seed_gives_another_model(tmp_path):
    a, b = (state_of(learner(tmp_path / str(s), tasks=[FIRST], seed=s)) for s in (0, 1))
    assert not a.model.head.weight.equal(b.model.head.weight)


def test_the_callers_random_stream_is_left_alone(tmp_path):
    before = torch.get_rng_state()
    learner(tmp_path / "m", tasks=[FIRST, SECOND]).predict(swatches(FIRST, 9)[0])
    assert torch.get_rng_state().equal(before)


def test_the_report_is_the_accuracy_on_images_never_trained_on(tmp_path):
    model = learner(tmp_path / "m", "joint", [FIRST])
    held = state_of(model).held_back.loaded()
    old = held.pixels, [model.classes[label] for label in held.labels]
    before = model.evaluate(old).accuracy
    update = model.learn(swatches({0: 30, 2: 30}, 5))
    assert (update.old_before, update.old_after) == (before, model.evaluate(old).accuracy)
    assert (update.old_images, update.new_images, update.images) == (10, 5, 55)
    state = state_of(model)
    assert len(state.memory.without(state.held_back)) == len(state.memory) == 105


@pytest.mark.slow
def test_max_drop_keeps_the_current_version(tmp_path):
    model = learner(tmp_path / "m", "finetune", [FIRST], recipe__min_steps=40)
    swapped = swatches(FIRST, 1)[0], ["x"] * 30 + ["class 0"] * 30
    update = model.learn(swapped, max_drop=10)
    assert (update.status, model.version, model.classes) == ("rejected", 1, ["class 0", "class 1"])
    assert update.drop > 10
    assert update.lost_most[0].after < update.lost_most[0].before
    assert model.learn(swapped, max_drop=update.drop).status == "learned"


def test_max_drop_needs_held_back_images(tmp_path):
    model = learner(tmp_path / "m", tasks=[FIRST], recipe__hold_back=0)
    with pytest.raises(SettingsError, match="has none"):
        model.learn(swatches(SECOND, 0), max_drop=5)


def test_images_that_were_learned_before_are_left_out(tmp_path):
    model = learner(tmp_path / "m")
    model.learn(folder := photos(tmp_path / "a", FIRST))
    again = model.learn(shutil.copytree(folder, tmp_path / "copy"))
    assert (again.status, again.repeated, model.version) == ("unchanged", 60, 1)
    grown = model.learn(photos(folder, SECOND))
    assert (grown.repeated, grown.new_classes, grown.images) == (60, ("class 2",), 25)


def test_a_name_typed_on_another_system_is_the_same_class(tmp_path):
    model = learner(tmp_path / "m")
    for seed, form in enumerate(["NFD", "NFC"]):
        names = {"class 0": unicodedata.normalize(form, "café")}
        model.learn(photos(tmp_path / form, FIRST, seed, names))
    assert model.classes == ["café", "class 1"]


def test_a_memory_too_small_is_refused_before_any_image_is_read(tmp_path):
    model = learner(tmp_path / "m", recipe__memory=2)
    with pytest.raises(SettingsError, match="cannot hold one of each of 3 classes"):
        model.learn((["absent.png"] * 3, ["a", "b", "c"]))


def test_test_data_needs_known_labels(tmp_path):
    model = learner(tmp_path / "m", tasks=[FIRST])
    with pytest.raises(DataError, match="without labels"):
        model.evaluate(photos(tmp_path / "test", FIRST) / "class 0")
    with pytest.raises(DataError, match="knows none"):
        model.evaluate(swatches(SECOND, 0))
    with pytest.warns(EvenhandWarning, match="class 2"):
        assert model.evaluate(swatches({0: 3, 2: 3}, 0)).images == {"class 0": 3}


def test_evaluate_counts_what_predict_says(tmp_path):
    model, (images, labels) = (
        learner(tmp_path / "m", tasks=[dict.fromkeys(range(8), 6)]),
        swatches(dict.fromkeys(range(8), 5), 3),
    )
    ranks = [
        [guess.label for guess in found.top].index(label)
        for found, label in zip(model.predict(images, top=99), labels, strict=True)
    ]
    result = model.evaluate((images, labels))
    assert result.accuracy == pytest.approx(100 * np.mean(np.array(ranks) < 1))
    assert result.top5.accuracy == pytest.approx(100 * np.mean(np.array(ranks) < 5))


def test_divergence_saves_nothing(tmp_path):
    model = learner(tmp_path / "m", tasks=[FIRST])
    with pytest.raises(DivergenceError, match="Lower the learning rate"):
        model.learn(swatches(SECOND, 0), settings={"recipe.lr": 1e30})
    assert (model.version, model.info().settings["recipe"]["lr"]) == (1, 0.05)


def test_rollback_deletes_nothing_and_follows_the_parents(tmp_path):
    model, probe = learner(tmp_path / "m", tasks=[FIRST, SECOND]), swatches(SECOND, 7)[0]
    second = model.predict(probe)
    assert model.rollback() == 1
    assert model.learn(swatches({3: 10}, 0)).version == 3
    assert model.rollback() == 1
    with pytest.raises(ModelError, match="no version before its first"):
        model.rollback()
    model.rollback(to=2)
    assert model.predict(probe) == second


def test_create_does_not_replace_a_model(tmp_path):
    model = learner(tmp_path / "m", tasks=[FIRST])
    with pytest.raises(ModelError, match="already a model"):
        Learner.create(model.path)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["neca", "ridge", "simplecil", "lda"])
def test_a_frozen_backbone_sees_each_image_once_and_is_stored_once(tmp_path, method):
    save_timm(tmp_path / "net")
    quick = {"epochs": 2} if method == "neca" else {}
    model, seen = (
        Learner.create(tmp_path / "m", method=method, backbone=tmp_path / "net", **quick),
        [],
    )

    def count(module, inputs):
        if isinstance(module, torch.nn.Conv2d) and module.in_channels == 3:
            seen.append(len(inputs[0]))

    model.learn(swatches(FIRST, 0))
    shutil.rmtree(tmp_path / "net")
    with torch.nn.modules.module.register_module_forward_pre_hook(count):
        model.learn(swatches({2: 31}, 0))
    assert sum(seen) - 31 in (0, 1, 2)  # rebuilding a backbone tries it on a blank image
    versions = [contents(model.path, n)["networks"]["model"] for n in (1, 2)]
    assert versions[0]["files"][0] == versions[1]["files"][0]
    assert model.info().holds_images == (method in ("neca", "lda"))
    assert model.evaluate(swatches({0: 5, 1: 5, 2: 5}, 8)).accuracy > 90


@pytest.mark.slow
def test_a_backbone_can_be_unfrozen_and_frozen_again(tmp_path):
    save_timm(tmp_path / "net")
    model = Learner.create(
        tmp_path / "m",
        method="neca",
        backbone=tmp_path / "net",
        epochs=1,
        settings={"recipe.min_steps": 4},
    )
    backbones = []
    for number, unfreeze in enumerate([0, 1, 0]):
        model.learn(swatches({number: 10}, 0), settings={"recipe.unfreeze": unfreeze})
        backbones.append(contents(model.path)["networks"]["model"]["files"][0])
    assert backbones[0] != backbones[1] == backbones[2]
    state = state_of(model)
    fresh = state.model.backbone(state.model.normalise(state.memory.loaded().pixels))[0]
    torch.testing.assert_close(state.memory.features, fresh, atol=0.05, rtol=0.05)


def test_a_renamed_class_is_refused_and_a_stray_double_is_named(tmp_path):
    model, (images, _) = learner(tmp_path / "m", tasks=[FIRST]), swatches(FIRST, 0)
    with pytest.raises(
        DataError, match="30 of the 30 images of 'x' were learned before as 'class 0'"
    ):
        model.learn((images[:30], ["x"] * 30))
    held = state_of(model).held_back.loaded().pixels[:1].numpy()
    more = np.concatenate([held, swatches(SECOND, 0)[0][:3]])
    with pytest.warns(EvenhandWarning) as caught:
        update = model.learn((more, ["Class 0"] * 4))
    assert "image 0, which is 'Class 0' and also 'class 0'" in str(caught[0].message)
    assert "differ only in case" in str(caught[1].message)
    assert update.old_images == 9


def test_settings_that_come_with_nothing_new_are_said_to_be_dropped(tmp_path):
    model = learner(tmp_path / "m", tasks=[FIRST])
    with pytest.warns(EvenhandWarning, match="not applied"):
        model.learn(swatches(FIRST, 0), epochs=9)


def test_the_first_learn_fixes_the_image_size(tmp_path):
    model = learner(tmp_path / "m")
    model.learn(swatches(FIRST, 0), image_size=12)
    with pytest.raises(SettingsError, match="fixed as 12"):
        model.learn(swatches(SECOND, 0), image_size=8)


def test_a_model_inside_its_data_is_refused(tmp_path):
    with pytest.raises(DataError, match="inside the data"):
        Learner(tmp_path / "m").learn(photos(tmp_path, FIRST), settings=QUICK)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_an_unreadable_file_may_have_any_name(tmp_path):
    model, folder = learner(tmp_path / "m"), photos(tmp_path / "a", FIRST)
    (folder / "class 0" / "caf\udce9.jpg").touch()
    with pytest.warns(EvenhandWarning, match="Skipped"):
        model.learn(folder, skip_unreadable=True)
    assert model.info().history[0].report["unreadable"] == 1


def test_a_warning_points_at_the_callers_line(create):
    (model := create()).learn(stills([0, 1], 0))
    with pytest.warns(EvenhandWarning, match="has learned") as caught:
        model.evaluate(stills([0, 1], 0))
    assert caught[0].filename == __file__
