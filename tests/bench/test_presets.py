import json
import re

import pytest
from benches import RESULTS, evenhand
from update_docs import choices

from evenhand import SettingsError

PRESETS = [row["name"] for row in json.loads(evenhand("list", "presets", "--json"))]
WINNERS = choices("cifar100-mini-search")


def dry_run(preset, *words, **settings):
    """Each case's settings, as they are printed."""
    printed = evenhand("bench", preset, "--dry-run", *words, **settings)
    cases = re.findall(r"^(\S+): (protocol\..*)$", printed, re.MULTILINE)
    return {name: dict(re.findall(r"(\S+\.\S+?)=(\[.*?\]|\S+)", line)) for name, line in cases}


def published(case):
    return json.loads((RESULTS / case / "seed-0" / "result.json").read_bytes())["config"]


@pytest.fixture
def mine(tmp_path):
    def written(text):
        (tmp_path / "mine.toml").write_text(text)
        return tmp_path / "mine.toml"

    return written


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_passes_a_dry_run(name):
    assert dry_run(name, protocol__classes=2, protocol__first=1, protocol__increment=1)


@pytest.mark.parametrize(
    "case",
    [
        "neca-mnist-5/neca",
        "cifar100-fast/neca",
        "cifar100-mini/foster",
        "cifar100-mini/lwf",
        "cifar100-mini/lwf-mc",
        "cifar100-mini/podnet",
        "cifar100-mini/ssil",
        "cifar100-mini-half-long/ucir+ito",
        "cifar100-pretrained/neca",
        "grocery/ranpac",
        "grocery-recent/slca",
    ],
)
def test_a_preset_has_the_settings_of_its_published_result(case):
    preset, spec = case.split("/")
    config = published(case)
    recorded = {
        f"{group}.{key}": str(value)
        for group in ("recipe", "method")
        for key, value in config[group].items()
        if value is not None and key != "first"
    }
    recorded["recipe.whole_picture"] = "False"
    assert recorded.items() <= dry_run(preset, "--method", spec)[spec].items()


@pytest.mark.parametrize("spec", WINNERS)
def test_the_winner_of_a_search_has_a_published_result_on_the_test_images(spec):
    won = published(f"cifar100-mini-search/{WINNERS[spec].case}")["method"]
    cases = [run.parent for run in RESULTS.glob(f"cifar100-mini/**/{spec}/seed-0")]
    assert any(published(case)["method"].items() <= won.items() for case in cases)


def test_a_sweep_is_every_combination(mine):
    text = 'extends = "demo"\nmethods = ["neca"]\n[sweep]\nmethod.mu = [0.5, 2]\n'
    cases = dry_run(mine(f"{text}protocol.first = [4]"))
    assert {name: (each["method.mu"], each["protocol.first"]) for name, each in cases.items()} == {
        "mu=0.5,first=4/neca": ("0.5", "4"),
        "mu=2,first=4/neca": ("2.0", "4"),
    }


def test_a_method_can_have_a_sweep_of_its_own(mine):
    text = 'extends = "demo"\nmethods = ["er", "wa", "neca"]\n[sweeps]\nneca.method.mu = [1, 2]\n'
    assert list(dry_run(mine(text))) == ["er", "wa", "mu=1/neca", "mu=2/neca"]
    with pytest.raises(SettingsError, match=r"Unknown setting 'method\.mu'"):
        dry_run(mine(f"{text}wa.method.mu = [1]"))


def test_each_of_itos_hosts_keeps_its_own_recipe():
    specs = ("er", "podnet+ito", "ucir", "ucir+fc", "ucir+fc+wc")
    cases = dry_run("ito-imagenet100-5", *(f"--method={spec}" for spec in specs))
    assert [cases[spec]["recipe.epochs"] for spec in specs[:3]] == ["70", "160", "90"]
    assert [cases[spec]["recipe.decay"] for spec in specs[2:]] == ["step", "step", "cosine"]
    assert [cases[spec]["fc.lam"] for spec in specs[3:]] == ["0.05"] * 2


def test_a_combination_keeps_its_settings_in_any_order_and_under_more_plug_ins():
    specs = ("ucir+ito+even", "ucir+wc+fc", "ucir+fc+even", "wa+ito")
    cases = dry_run("ito-cifar100-10", *(f"--method={spec}" for spec in specs))
    assert [cases[spec]["recipe.decay"] for spec in specs] == ["cosine", "cosine", "step", "step"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cifar100-mni", "Did you mean 'cifar100-mini'"),
        ("demo --set wc.rho=0.1", "Unknown setting 'wc.rho'"),
        ("demo --set protocol.classes=11", "between first"),
        ("demo --set protocol.order=[1,1]", "each class once"),
        ("demo --set protocol.order=[Coat,Bag]", "by number, from 0 to 9"),
        ("demo --set protocol.dataset=cifar", "Did you mean 'cifar100'"),
        ("demo --set recipe.memory=9", "each of 10 classes"),
        ("demo --method lwf+fc", "keeps none"),
        ("demo --jobs 0", "Bad --jobs 0"),
        ("demo --variant V1", "no variants"),
        ("neca-mu --set method.mu=3", "varies method.mu itself"),
    ],
)
def test_a_mistake_is_refused_before_any_data_is_read(line, message):
    with pytest.raises(SettingsError, match=message):
        dry_run(*line.split())


def test_a_users_file_acts_on_its_base_as_set_would(mine):
    file = mine('extends = "ito-cifar100-5"\n[recipe]\nepochs = 16\nmemory = 500')
    case = dry_run(file, "--method=ucir")["ucir"]
    assert (case["recipe.epochs"], case["recipe.milestones"]) == ("16", "[8.0, 12.0]")
    assert "recipe.memory_per_class" not in case
