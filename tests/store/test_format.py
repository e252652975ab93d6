"""Each folder in `formats` was saved by the release that began that format. Never remake one."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from small import answers, damage, state_of

from evenhand import MAX_MANIFEST_BYTES, EvenhandWarning, Learner, ModelError
from evenhand.bench import table
from evenhand.bench.results import read_json
from evenhand.store.manifest import FORMAT
from evenhand.testing import swatches

FORMATS = Path(__file__).with_name("formats")
MODELS = sorted(path.parent for path in FORMATS.glob("*/*/current.json"))


def test_the_current_format_has_fixtures():
    assert str(FORMAT) in {path.parent.name for path in MODELS}


@pytest.mark.slow
@pytest.mark.parametrize("saved", MODELS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_saved_model_opens_whole(saved, tmp_path):
    model = Learner.load(shutil.copytree(saved, tmp_path / "m"), device="cpu", progress=False)
    expected = json.loads(saved.with_suffix(".json").read_text(encoding="utf-8"))
    found = model.predict(swatches({0: 1, 1: 1, 2: 1}, seed=9)[0], top=3)
    assert [dict(each.top) for each in found] == [pytest.approx(e, abs=1e-4) for e in expected]
    assert contents(model.path) == contents(saved), "reading wrote something"
    held = pictures(state_of(model))
    before = model.images()
    update = model.learn(swatches({3: 10}, seed=3))
    assert (update.version, update.old_unmeasured, model.info().format) == (3, 0, FORMAT)
    assert model.learn(swatches({2: 10}, seed=1)).status == "unchanged"
    kept = pictures(state_of(model))
    assert all(kept[key].equal(held[key]) for key in kept.keys() & held.keys())
    assert not state_of(model).statistics.loose
    assert model.rollback() == 2
    assert model.images() == before
    assert model.predict(swatches({0: 1, 1: 1, 2: 1}, seed=9)[0], top=3) == found
    assert model.rollback(to=1) == 1
    assert damage(model.path) == []


def test_an_older_default_model_knows_its_images_and_gives_them_up(tmp_path):
    model, first = (
        Learner(shutil.copytree(FORMATS / "2/lda", tmp_path / "m")),
        swatches({0: 10, 1: 10}, 0),
    )
    with pytest.warns(EvenhandWarning, match="learned"):
        assert model.evaluate(first).learned == 20
    assert (model.erase(first[0][:7]).remains, len(model.images())) == ((), 23)
    assert model.learn(first).images == 7


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ridge", "simplecil", "fecam"])
@pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
def test_an_older_solved_head_counts_each_image_once_through_every_verb(name, tmp_path):
    old = Learner(shutil.copytree(FORMATS / "2" / name, tmp_path / "m"), progress=False)
    first, second = swatches({0: 10, 1: 10}, 0), swatches({2: 10}, 1)
    assert old.erase(first[0][:7]).remains == ()
    assert old.learn((first[0][7:9], ["class 1"] * 2), relabel=True).relabelled == 2
    old.rename("class 2", "two")
    old.merge("class 1", into="two")
    old.remove("class 0")
    old.rollback(to=2)
    assert old.prune(keep=0).kept == (2,)
    originals = [*first[0], *second[0]], first[1] + second[1]
    old.rebuild(tmp_path / "new", originals, settings={"recipe.whole_picture": False})
    ours, theirs = (
        np.diff(np.log(answers(each, first[0])[:, :3])) for each in (old, Learner(tmp_path / "new"))
    )
    assert ours / ours.std() == pytest.approx(theirs / theirs.std(), abs=0.02)


def contents(folder):
    return {f.relative_to(folder): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def pictures(state):
    kept = [each for each in (state.memory, state.held_back) if each.pixels is not None]
    return {
        id_: image
        for each in kept
        for id_, image in zip(each.ids.tolist(), each.loaded().pixels, strict=True)
    }


def test_a_rollback_leaves_a_folder_in_its_own_format(model):
    Learner(model).rollback()
    assert json.loads((model / "current.json").read_bytes())["format"] == 1


@pytest.mark.parametrize("saved", sorted(FORMATS.glob("*/result.json")))
def test_a_saved_result_opens(saved):
    result = read_json(saved)
    assert table.rows({"neca": [result]})[0][3] == f"{result['last']:.2f}"


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(MODELS[0], tmp_path / "m")


def rewrite(model, change):
    """Change the current manifest, and make its checksum agree."""
    manifest, pointer = (
        json.loads((model / n).read_bytes()) for n in ("versions/2.json", "current.json")
    )
    change(manifest)
    (model / "versions/2.json").write_bytes(content := json.dumps(manifest).encode())
    pointer["versions"]["2"] = hashlib.sha256(content).hexdigest()
    (model / "current.json").write_text(json.dumps(pointer))


def test_a_newer_format_is_refused_by_number(model):
    rewrite(model, lambda manifest: manifest.update(format=FORMAT + 1, contents="anything"))
    with pytest.raises(ModelError, match=f"format {FORMAT + 1}.*up to {FORMAT}. Upgrade"):
        Learner.load(model)


def test_a_manifest_over_the_limit_is_refused_unread(model):
    with (model / "versions/2.json").open("ab") as file:
        file.truncate(MAX_MANIFEST_BYTES + 1)
    with pytest.raises(ModelError, match="over the limit of 64 MiB"):
        Learner.load(model)


def test_a_name_in_a_manifest_is_never_imported(model):
    def change(manifest):
        manifest["contents"]["networks"]["model"]["structure"]["head"]["kind"] = "torch.nn.Linear"

    rewrite(model, change)
    with pytest.raises(ModelError, match="cannot rebuild"):
        Learner.load(model)


def test_a_model_holds_only_json_safetensors_and_parquet():
    kinds = {file.suffix for model in MODELS for file in model.rglob("[!.]*") if file.is_file()}
    assert kinds == {".json", ".safetensors", ".parquet"}
