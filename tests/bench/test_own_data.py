import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from small import photos
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from evenhand import DataError, EvenhandWarning, SettingsError
from evenhand.bench.benchmark import Benchmark
from evenhand.bench.preset import Preset
from evenhand.bench.protocol import Protocol, TaskData
from evenhand.bench.results import read_all
from evenhand.cli.app import app
from evenhand.progress import SILENT
from evenhand.report.comparability import differences

PRESET = """
methods = ["er", "simplecil"]
seeds = [0, 1]
protocol = { dataset = "own", order = "seed", first = 2, increment = 2 }
recipe = { backbone = "resnet14", image_size = 8, epochs = 1 }
"""
OWN = Protocol(dataset="own", classes=4, first=2, increment=2, order="natural")
NAMES = [f"class {n}" for n in range(4)]


@pytest.fixture
def data(tmp_path):
    photos(tmp_path / "data" / "train", {0: 3, 1: 4, 2: 5, 3: 4})
    photos(tmp_path / "data" / "test", dict.fromkeys(range(4), 2), seed=1)
    (tmp_path / "mine.toml").write_text(PRESET)
    return tmp_path / "data"


@pytest.mark.usefixtures("shallow")
def test_one_file_and_one_command_compare_methods_over_two_orders(data, tmp_path, capsys):
    line = f"bench {tmp_path}/mine.toml --data {data} --out {tmp_path}/out".split()
    app(line, standalone_mode=False)
    assert [row.split()[:3] for row in capsys.readouterr().out.splitlines()[1:]] == [
        ["er", "CNN", "2"],
        ["er", "NME", "2"],
        ["simplecil", "CNN", "2"],
    ]
    results = read_all(tmp_path / "out")
    er, simplecil = ([run["classes"] for run in runs] for runs in results.values())
    assert er == simplecil
    assert set(er[0][0]) != set(er[1][0])
    assert [sorted(first + second) for first, second in er] == [NAMES] * 2
    assert list(differences(results)) == [  # and not in class order
        "These runs differ in memory: 20 a class in er; no exemplars in simplecil."
    ]

    app([*line, "--tensorboard"], standalone_mode=False)  # finished runs get their curves too
    assert "Runs to do" not in capsys.readouterr().err
    run = tmp_path / "out" / "er" / "seed-1"
    curves = EventAccumulator(str(run / "tensorboard")).Reload()
    last = json.loads((run / "epochs.jsonl").read_text().splitlines()[-1])
    assert [each.value for each in curves.Scalars("task-2/1-main/loss")] == [
        pytest.approx(last["loss"])
    ]
    assert [each.value for each in curves.Scalars("accuracy/cnn")] == results["er"][1]["accuracy"]

    shutil.copy(data / "test/class 0/0.png", next((data / "test" / "class 1").iterdir()))
    with pytest.raises(SettingsError, match=r"other settings: data\.sha256"):
        app(line, standalone_mode=False)


@pytest.mark.parametrize("form", ["train.csv", "train.parquet", "train-00000-of-00001.parquet"])
def test_each_form_of_the_same_images_is_the_same_data(data, form):
    folders = OWN.load(data, SILENT)
    files = [folders.train_files.source.pictures[row] for row in folders.train.images]
    if form == "train.csv":
        (data / form).write_text("".join(f"{f.relative_to(data)},{f.parent.name}\n" for f in files))
    else:
        columns = {
            "image": [f.read_bytes() for f in files],
            "label": [f.parent.name for f in files],
        }
        pq.write_table(pa.table(columns), data / form)
        shutil.rmtree(data / "train")
    (data / "train").mkdir(exist_ok=True)
    (data / "train" / "unlisted.png").touch()
    loaded = OWN.load(data, SILENT)
    assert loaded.summary() == folders.summary()
    assert loaded.training(1).labels == ["class 2"] * 5 + ["class 3"] * 4


def test_a_search_needs_no_test_images(data):
    shutil.rmtree(data / "test")
    with pytest.raises(DataError, match=r"no test images.*protocol\.validation"):
        OWN.load(data, SILENT)
    loaded = OWN.but(validation=1).load(data, SILENT)
    assert (loaded.testing(0).rows, loaded.training(0).rows) == ([2, 6], [0, 1, 3, 4, 5])


def test_a_subset_names_the_classes_and_their_order(data, tmp_path):
    changes = {"protocol.subset": NAMES[:0:-1], "protocol.order": "natural"}
    benchmark = Benchmark.create(Preset.load(f"{tmp_path}/mine.toml"), overrides=changes)
    (loaded,) = benchmark.load(data, SILENT).values()
    assert [loaded.classes(task) for task in (0, 1)] == [["class 3", "class 2"], ["class 1"]]


def test_each_variant_counts_its_own_classes(data, tmp_path):
    variants = f"""
    [variants]
    all.recipe.epochs = 2
    named.protocol.subset = {NAMES[:3]}
    ordered.protocol.order = [3, 1]
    """
    (tmp_path / "mine.toml").write_text(PRESET + variants)
    benchmark = Benchmark.create(Preset.load(f"{tmp_path}/mine.toml"), ["er"], data=data)
    assert [case.protocol.classes for case in benchmark.cases] == [4, 3, 2]


@pytest.mark.filterwarnings("ignore:Skipped the class folders")
def test_a_class_folder_may_be_empty_in_test_but_not_in_train(data):
    for file in data.glob("test/class 1/*"):
        file.unlink()
    with pytest.warns(EvenhandWarning, match="no test images: class 1"):
        assert len(OWN.load(data, SILENT).test.labels) == 6
    (data / "train" / "class 4").mkdir()
    with pytest.raises(DataError, match="class 4 holds no images"):
        OWN.load(data, SILENT)


def test_an_unreadable_image_is_found_before_any_training(data):
    whole = OWN.load(data, SILENT).summary()
    (data / "test" / "class 3" / "bad.png").write_bytes(b"no image")
    with pytest.raises(DataError, match=r"bad\.png"):
        OWN.load(data, SILENT)
    with pytest.warns(EvenhandWarning, match=r"bad\.png"):
        assert OWN.load(data, SILENT, skip_unreadable=True).summary() == whole


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda d: shutil.copy(d / "train/class 0/1.png", d / "test/class 0/a.png"),
            r"too.*a\.png",
        ),
        (lambda d: shutil.rmtree(d / "test/class 1"), "no test images: class 1"),
        (lambda d: photos(d / "test", {5: 1}), "no training images: class 5"),
    ],
)
def test_test_images_that_would_mislead_are_named(data, change, message):
    change(data)
    with pytest.warns(EvenhandWarning, match=message):
        OWN.load(data, SILENT)


@pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"protocol.classes": 5}, "needs 5 classes"),
        ({"protocol.order": [0, 1, 4]}, "needs 5 classes"),
        ({"protocol.subset": ["class 0", "cat"]}, "no training images: cat"),
        ({"protocol.validation": 3}, "nothing to train on"),
        ({"protocol.increment": 1, "protocol.order": "natural"}, r"task 3 \(class 3\)"),
    ],
)
def test_a_protocol_that_the_data_cannot_serve_is_refused(data, tmp_path, changes, message):
    shutil.rmtree(data / "test" / "class 3")
    preset = Preset.load(f"{tmp_path}/mine.toml")
    with pytest.raises(DataError, match=message):
        Benchmark.create(preset, overrides=changes, data=data).load(data, SILENT)


@pytest.mark.usefixtures("data")
def test_it_asks_for_the_data(tmp_path):
    with pytest.raises(SettingsError, match="Give --data"):
        Benchmark.create(Preset.load(f"{tmp_path}/mine.toml"))


def test_a_seed_orders_the_usual_classes_and_with_all_of_them_gives_its_own_order():
    def tasks(classes, order, seed=0):
        protocol = Protocol(
            dataset="fashion-mnist-sample", classes=classes, first=2, increment=2, order=order
        )
        loaded = TaskData(protocol.tasks(), None, None, ())
        return [label for task in protocol.for_seed(loaded, seed).tasks for label in task]

    assert tasks(10, "seed", 7) == tasks(10, 7) != tasks(10, "seed", 8)
    assert len({frozenset(tasks(4, "seed", seed)[:2]) for seed in range(6)}) == 6
    assert tasks(6, "seed", 7) != tasks(6, 1993)
    assert sorted(tasks(6, "seed", 7)) == sorted(tasks(6, 1993))
