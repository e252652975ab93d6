import json
import re

import pytest
from benches import RESULTS, evenhand, result, save


def page(folder, *words):
    evenhand("report", folder, *words)
    return (folder / "report" / "paper-tables.md").read_text("utf-8")


def mnist():
    return result(RESULTS, "neca-mnist-5/neca")


def as_if(preset, case, run, classes=100):
    """`run`, with the settings of a paper's preset."""
    variant, _, spec = case.rpartition("/")
    flags = ["--method", spec, *(["--variant", variant] if variant else [])]
    (line,) = re.findall(r": (protocol\.dataset.*)", evenhand("bench", preset, "--dry-run", *flags))
    config = run["config"] | {"spec": spec, "recipe": {"first": {}, "memory_per_class": None}}
    config["data"] |= {"train_images": 500 * classes, "test_images": 100 * classes}
    for key, text in re.findall(r"(\S+?)=(\[.*?\]|\S+)", line):
        *groups, name = key.split(".")
        table = config[groups[0]] if len(groups) == 1 else config["recipe"]["first"]
        text = re.sub(r"^([a-z].*)", r'"\1"', text).replace("'", '"')
        table[name] = json.loads(text.lower())
    return run | {"config": config}


def test_ours_stand_beside_the_papers_with_seeds_and_the_command(tmp_path):
    for folder, seed, last in [("a", 0, 98.0), ("a", 1, 99.0), ("a copy", 1, 99.0)]:
        run = mnist()
        run["config"]["seed"], run["readouts"]["cnn"]["last"] = seed, last
        save(tmp_path, folder, run)
    text = page(tmp_path, "--papers")
    ours = "98.50 ± 0.71 / 99.24 ± 0.00, +0.40 (CNN, seeds 0, 1)"
    assert "| method | neca-mnist-2, not run here | neca-mnist-5 | here |" in text
    assert f"| neca | 99.21 / 99.57 | 98.10 / 99.21 | {ours} |" in text
    assert "| wa | 98.86 / 99.39 | 97.22 / 98.79 | not run |" in text
    assert "| icarl, CNN | 31.04 / 41.51 |" in text
    command = "evenhand bench neca-mnist-5 --method neca --seed 0 --seed 1 --precision bf16"
    assert f"{command} --out DIR  # AMD EPYC" in text
    assert not (tmp_path / "report.html").exists()


@pytest.mark.parametrize(
    ("group", "key"), [("recipe", "epochs"), ("data", "train_images"), ("data", "test_images")]
)
def test_a_papers_figure_stands_only_beside_its_own_protocol(tmp_path, group, key):
    run = mnist()
    run["config"][group][key] -= 1
    save(tmp_path, "neca", run)
    text = page(tmp_path, "--papers")
    assert "| neca-mnist-5, not run here |" in text
    assert "| neca | 99.21 / 99.57 | 98.10 / 99.21 |\n" in text


def test_an_unfinished_run_shows_the_tasks_that_it_has_ended(tmp_path):
    config = as_if("neca-cifar100-10", "neca", result(RESULTS, "cifar100-mini/neca"))["config"]
    tasks = [
        {"images": dict.fromkeys(right, 100), "correct": {"cnn": right}, "seconds": 1}
        for right in ({"a": 90}, {"a": 84, "b": 80})
    ]
    save(tmp_path, "neca", {"format": 1, "config": config, "tasks": tasks}, "unfinished.json")
    text = page(tmp_path)
    assert "| 54.10 / 68.16 | unfinished: 82.00 after task 2 of 10 (CNN, seed 0) |" in text
    assert "| neca | 85.0 / 81.1 | 70.9 / 77.1 |" in text
    assert "| neca, here | 84.0 / 80.0 | not run |" in text


@pytest.mark.parametrize(
    ("preset", "case", "readouts"),
    [
        ("neca-cifar100-5", "wa", ["CNN"]),
        ("neca-cifar100-5", "icarl", ["NME"]),
        ("ito-cifar100-5", "wa", ["NME"]),
        ("ito-cifar100-5", "icarl", ["NME", "CNN"]),
        ("ito-dynamic", "memory_per_class=5/der", ["CNN"]),
        ("ito-dynamic", "memory_per_class=5/foster", ["BOOSTED"]),
    ],
)
def test_ours_are_by_the_read_out_that_the_paper_used(tmp_path, preset, case, readouts):
    run = as_if(preset, case, result(RESULTS / "cifar100-mini", case.rpartition("/")[2]))
    save(tmp_path, "run", run)
    found = re.findall(r"\| ([\d.]+) / [\d.]+, \S+ \((\w+), seed 0", page(tmp_path, "--papers"))
    assert found == [(f"{run['readouts'][name.lower()]['last']:.2f}", name) for name in readouts]
