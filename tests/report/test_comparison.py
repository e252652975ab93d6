import pytest
from benches import RESULTS, evenhand, result, save

from evenhand import DataError
from evenhand.report.comparability import differences

MINI = RESULTS / "cifar100-mini"


@pytest.mark.parametrize(
    ("aspect", "change"),
    [
        ("data", lambda run: run["config"]["data"].update(sha256="other")),
        ("class order", lambda run: run["classes"].reverse()),
        ("memory", lambda run: run["config"]["recipe"].update(memory=7)),
        ("backbone", lambda run: run["config"]["recipe"].update(backbone="resnet32")),
        ("backbone", lambda run: run["config"]["recipe"].update(features="stages")),
        ("backbone", lambda run: run["config"]["recipe"].update(crop_pct=0.9)),
        ("backbone", lambda run: run["config"]["recipe"].update(whole_picture=True)),
        ("epochs", lambda run: run["config"]["recipe"].update(epochs=16)),
        ("epochs", lambda run: run["config"]["recipe"]["first"].update(epochs=16)),
        ("epochs", lambda run: run["config"]["recipe"].update(min_steps=900)),
        ("augmentation", lambda run: run["config"]["recipe"]["augment"].pop()),
        ("precision", lambda run: run["config"]["runtime"].update(precision="fp32")),
    ],
)
def test_each_unfair_difference_is_named(aspect, change):
    er, neca = result(MINI, "er"), result(MINI, "neca")
    change(neca)
    (warning,) = differences({"er": [er], "neca": [neca]})
    assert f"differ in {aspect}" in warning


def test_what_a_method_really_does_counts_and_not_what_its_recipe_says():
    runs = {spec: [result(MINI, spec)] for spec in ("er", "joint", "lwf")}
    for (run,) in runs.values():
        run["config"]["recipe"]["first"]["epochs"] = 30
    memory, epochs, _ = differences(runs)
    assert memory.endswith("200 in all in er; every image in joint; no exemplars in lwf.")
    assert epochs.endswith("30 first and then 15 a task in er, lwf; 30 a task in joint.")
    runs = {spec: [result(RESULTS / "grocery", spec)] for spec in ("fecam", "derpp", "ranpac")}
    runs["derpp"][0]["config"]["spec"] = "not-installed"
    said = "These runs differ in augmentation: none in fecam, derpp; crop + flip in ranpac."
    assert said in differences(runs)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda run: run.pop("matrix"), "no 'matrix'"),
        (lambda run: run["config"]["recipe"].update(lr=9), "recipe.lr"),
    ],
)
def test_a_file_that_does_not_belong_is_named(tmp_path, change, message):
    save(tmp_path, "wa", result(MINI, "wa"))
    change(run := result(MINI, "wa", 1))
    save(tmp_path, "wa", run)
    with pytest.raises(DataError, match=f"seed-1.*{message}"):
        evenhand("report", tmp_path)


def test_a_folder_without_runs_is_refused(tmp_path):
    with pytest.raises(DataError, match="no run"):
        evenhand("report", tmp_path / "absent")
    assert not (tmp_path / "absent").exists()
