import json
import shutil
from functools import partial
from statistics import fmean

import numpy as np
import pytest
from benches import SMALL, bench, evenhand, result, save, weights
from pytest import approx
from small import photos
from tiny_backbones import save_transformers
from tiny_methods import tiny

from evenhand import DataError, SettingsError

pytestmark = pytest.mark.usefixtures("own_registry")
FASHION = {"protocol.dataset": "fashion-mnist-sample", "protocol.order": "natural"}


def epochs(out, spec):
    return (out / spec / "seed-0" / "epochs.jsonl").read_text()


@pytest.mark.slow
def test_a_result_holds_the_documented_fields(tmp_path):
    icarl = bench(tmp_path, "icarl foster", protocol__classes=6, recipe__memory=12)
    (a,), (b, c), (d, e, f) = icarl["matrix"]
    assert icarl["accuracy"] == approx([a, (b + c) / 2, (d + e + f) / 3])
    assert icarl["accuracy"] == icarl["readouts"]["nme"]["accuracy"]
    assert (icarl["old"], icarl["new"]) == approx(((d + e) / 2, f))
    assert icarl["average"] == approx(fmean(icarl["accuracy"]))
    assert icarl["forgetting"] == approx((max(a, b) - d + c - e) / 2)
    assert icarl["backward_transfer"] == approx((d - a + e - c) / 2)
    assert (icarl["config"]["recipe"]["epochs"], icarl["config"]["recipe"]["hold_back"]) == (2, 0)
    rows = icarl["diagnostics"]["confusion"]
    assert [sum(row.values()) for row in rows] == [5] * 6
    assert sum(row[str(label)] for label, row in enumerate(rows)) == approx(0.3 * icarl["last"])

    foster = result(tmp_path, "foster")
    assert list(foster["readouts"]) == ["cnn", "nme", "boosted"]
    lines = [json.loads(line) for line in epochs(tmp_path, "foster").splitlines()][:6]
    stages = [(1, 1, "main"), (2, 1, "main"), (2, 2, "compress")]
    assert [tuple(line.values())[:4] for line in lines] == [(*s, n) for s in stages for n in (1, 2)]
    assert list(lines[2]["losses"]) == ["CrossEntropy", "Distillation", "AuxiliaryCrossEntropy"]
    assert sum(lines[2]["losses"].values()) == approx(lines[2]["loss"])
    # A gradient is three passes, and a teacher one. FOSTER has a second backbone, and two stages.
    first, later = 16 * 3, 2 * 32
    assert foster["operations"] / icarl["operations"] == (first + later * 10) / (first + later * 4)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["foster", "icarl"]


@pytest.mark.slow
@pytest.mark.parametrize(("optimiser", "limits"), [("sgd", (1, 2, 5)), ("muon", (5,))])
def test_a_broken_run_resumes_from_its_last_epoch(tmp_path, steps, optimiser, limits):
    spec = "neca+counted"
    run = partial(bench, methods=spec, recipe__optimiser=optimiser)
    whole = run(tmp_path / "whole")
    assert run(tmp_path / "whole") == whole
    assert len(steps) == 1 + 1 + 2 + 2
    steps.clear()
    for steps.limit in limits:
        with pytest.raises(FileNotFoundError, match=r"result\.json"):
            run(tmp_path / "broken")
    steps.limit = None
    with (tmp_path / "broken" / spec / "seed-0/epochs.jsonl").open("a") as file:
        file.write('{"task": 2, "st')  # as a kill may leave it
    assert (run(tmp_path / "broken")["matrix"], len(steps)) == (whole["matrix"], 6 + 1)
    assert weights(tmp_path / "broken", spec) == weights(tmp_path / "whole", spec)
    assert epochs(tmp_path / "broken", spec) == epochs(tmp_path / "whole", spec)


@pytest.mark.slow
def test_methods_that_start_alike_share_their_first_task(tmp_path, steps):
    bench(tmp_path / "alone", "neca+counted")
    steps.clear()
    bench(tmp_path / "both", "er+counted neca+counted")
    assert len(steps) == 2 + 4 + 4
    for read in (weights, epochs):
        assert read(tmp_path / "both", "neca+counted") == read(tmp_path / "alone", "neca+counted")


@pytest.mark.slow
def test_methods_that_differ_only_in_prediction_share_every_task(tmp_path, steps):
    bench(tmp_path, "er+fc+counted er+fc+counted+even", protocol__classes=6, recipe__memory=12)
    assert len(steps) == 2 + 4 + 4
    assert epochs(tmp_path, "er+fc+counted") == epochs(tmp_path, "er+fc+counted+even")


@pytest.mark.slow
def test_other_settings_are_never_mixed_in(tmp_path):
    run = bench(tmp_path)
    for change in ({"method__mu": 2.0}, {"protocol__test_per_class": 4}):
        with pytest.raises(SettingsError, match="holds a run with other settings"):
            bench(tmp_path, "neca", "--seed=1", **change)
    del run["config"]["method"]["mu"]  # as if the setting were newer than the file
    save(tmp_path, "neca", run)
    assert bench(tmp_path) == run
    with pytest.raises(SettingsError, match=r"method\.mu = "):
        bench(tmp_path, method__mu=2.0)


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["neca-cifar100-10", "neca-vit-m", "neca-vit-b"])
def test_each_family_of_networks_takes_real_steps(tmp_path, preset):
    changes = FASHION | {"recipe.min_steps": 0, "recipe.epochs": 1, "recipe.batch_size": 2}
    changes |= {"protocol.classes": 2, "protocol.train_per_class": 2, "protocol.test_per_class": 1}
    if preset == "neca-vit-b":  # the same architecture, narrower
        save_transformers(tmp_path / "vit", "vit")
        changes |= {"recipe.backbone": str(tmp_path / "vit"), "recipe.image_size": 32}
    run = bench(tmp_path / "out", "neca", "--seed=0", preset=preset, **changes)
    assert len(run["accuracy"]) == len(epochs(tmp_path / "out", "neca").splitlines()) == 1


@pytest.fixture
def imagenet(tmp_path):
    names = {f"class {label}": f"n0{label}" for label in range(7)}
    for seed, split in enumerate(["train", "val"]):
        photos(tmp_path / "data" / split, dict.fromkeys(range(7), 2), seed, names)
    (tmp_path / "subset.txt").write_text("n06\nn01\nn02\nn03\nn04\nn05\n")
    return tmp_path / "data"


def on_imagenet(data, **changes):
    changes |= tiny() | {"recipe.epochs": 1, "protocol.order": "natural"}
    flags = ["--seed=0", *(["--data", data] if data else [])]
    out = data.with_name("out") if data else "unused"
    return bench(out, "neca", *flags, preset="neca-imagenet100", **changes)


def test_imagenet_trains_from_its_folders_and_reports_top_5(imagenet, tmp_path):
    subset = str(tmp_path / "subset.txt")
    run = on_imagenet(imagenet, protocol__subset=subset, protocol__classes=6, protocol__first=4)
    assert run["classes"] == [["n06", "n01", "n02", "n03"], ["n04", "n05"]]
    assert run["readouts"]["top5"]["accuracy"][0] == 100
    assert run["readouts"]["top5"]["last"] > run["last"]


def test_imagenets_default_subset_is_ucirs_draw(tmp_path):
    drawn = sorted(np.random.RandomState(1993).choice(1000, 100, replace=False))
    for number in range(1000):
        (tmp_path / "data" / "train" / f"n{number:03}").mkdir(parents=True)
    names = {f"class {label}": f"n{drawn[label]:03}" for label in range(2)}
    for seed, split in enumerate(["train", "val"]):
        photos(tmp_path / "data" / split, {0: 2, 1: 2}, seed, names)
    assert on_imagenet(tmp_path / "data", protocol__classes=2)["classes"] == [[*names.values()]]


def test_an_incomplete_imagenet_is_refused(imagenet):
    with pytest.raises(DataError, match=r"image-net\.org"):
        on_imagenet(None)
    with pytest.raises(DataError, match="7 class folders, and not 100"):
        on_imagenet(imagenet)
    shutil.rmtree(imagenet / "val" / "n01")
    with pytest.raises(DataError, match="come unsorted"):
        on_imagenet(imagenet, protocol__subset=["n00", "n01"], protocol__classes=2)


def test_the_order_of_the_classes_is_the_literatures(tmp_path):
    changes = {"protocol__order": 1993, "protocol__classes": 3, "protocol__validation": 490}
    run = bench(tmp_path, "simplecil", recipe__unfreeze=0, protocol__train_per_class=99, **changes)
    assert run["classes"] == [["Coat", "Pullover"], ["Sneaker"]]  # 4, 2 and 7
    assert run["config"]["data"]["train_images"] == 3 * (500 - 490)


def test_a_search_names_each_methods_best_but_never_by_test_images(tmp_path):
    preset = tmp_path / "search.toml"
    preset.write_text('extends = "demo"\n[sweeps]\nneca.method.mu = [0.5, 1.0, 2.0]\n')
    words = ("bench", preset, "--method=neca", "--method=er", "--device=cpu", "--out")
    searched = partial(evenhand, *words, tmp_path / "a", **SMALL, **tiny(), protocol__validation=5)
    searched()
    scores = {"mu=0.5/neca": (61, 40), "mu=1.0/neca": (50, 62), "mu=2.0/neca": (60, 60)}
    for case, lasts in (scores | {"er": (30, 20)}).items():
        run = result(tmp_path / "a", case)
        for found, last in zip(run["readouts"].values(), lasts, strict=True):
            found["last"] = found["accuracy"][-1] = last
        save(tmp_path / "a", case, run)
    rows = searched().partition("best on the validation images:\n")[2].splitlines()[1:]
    assert [row.split() for row in rows] == [
        ["mu=1.0/neca", "NME", "62.00"],
        ["er", "CNN", "30.00"],
    ]
    assert "best" not in evenhand(*words, tmp_path / "b", **SMALL, **tiny())
