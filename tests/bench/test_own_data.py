import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from benches import evenhand, result, save
from PIL import Image
from small import Pixels, photos
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from evenhand import DataError, EvenhandWarning, SettingsError, register

PRESET = """
methods = ["simplecil"]
protocol = { dataset = "own", order = "natural", first = 2, increment = 2 }
recipe = { backbone = "pixels", image_size = 8, epochs = 1, min_steps = 0 }
"""
NAMES = [f"class {n}" for n in range(4)]


@pytest.fixture
def data(tmp_path):
    photos(tmp_path / "data" / "train", {0: 3, 1: 4, 2: 5, 3: 4})
    photos(tmp_path / "data" / "test", dict.fromkeys(range(4), 2), seed=1)
    return tmp_path / "data"


@pytest.fixture
def bench(tmp_path, own_registry):
    register(Pixels)
    (tmp_path / "mine.toml").write_text(PRESET)

    def run(*words, **settings):
        flags = ["--data", tmp_path / "data", "--out", tmp_path / "out"]
        return evenhand("bench", tmp_path / "mine.toml", *flags, *words, **settings)

    return run


@pytest.mark.slow
def test_one_file_and_one_command_compare_methods_over_two_orders(bench, data, tmp_path, capsys):
    flags = [
        "--method=er",
        "--method=simplecil",
        "--seed=0",
        "--seed=1",
        "--set=protocol.order=seed",
    ]
    assert [row.split()[:3] for row in bench(*flags).splitlines()[1:]] == [
        ["er", "CNN", "2"],
        ["er", "NME", "2"],
        ["simplecil", "CNN", "2"],
    ]
    er, simplecil = (
        [result(tmp_path / "out", spec, seed)["classes"] for seed in (0, 1)]
        for spec in ("er", "simplecil")
    )
    assert er == simplecil
    assert set(er[0][0]) != set(er[1][0])
    assert [sorted(first + second) for first, second in er] == [NAMES] * 2

    capsys.readouterr()
    bench(*flags, "--tensorboard")  # finished runs get their curves too
    assert "Runs to do" not in capsys.readouterr().err
    run = tmp_path / "out" / "er" / "seed-1"
    curves = EventAccumulator(str(run / "tensorboard")).Reload()
    last = json.loads((run / "epochs.jsonl").read_text().splitlines()[-1])
    assert [each.value for each in curves.Scalars("task-2/1-main/loss")] == [
        pytest.approx(last["loss"])
    ]
    accuracy = result(tmp_path / "out", "er", 1)["accuracy"]
    assert [each.value for each in curves.Scalars("accuracy/cnn")] == accuracy


@pytest.mark.slow
def test_each_form_of_the_same_images_is_the_same_data(bench, data):
    printed, files = bench(), sorted(data.glob("train/*/*"))
    lines = [f"{file.relative_to(data)},{file.parent.name}\n" for file in files]
    columns = {"image": [f.read_bytes() for f in files], "label": [f.parent.name for f in files]}
    (data / "train" / "unlisted.png").touch()
    for name in ("train-00000-of-00001.parquet", "train.parquet"):
        pq.write_table(pa.table(columns), data / name)
        assert bench() == printed
    with pytest.raises(DataError, match="by name"):  # they could be the file's own label numbers
        bench(protocol__order=[1, 0])
    (data / "train.csv").write_text("".join(["path,label\n", *lines]))
    assert bench() == printed
    (data / "train.csv").write_text("".join(["path,label\n", *lines[1:]]))
    with pytest.raises(SettingsError, match=r"other settings: .*data\.sha256"):
        bench()


@pytest.mark.usefixtures("data")
def test_a_users_images_are_seen_whole_and_never_mirrored(bench):
    printed = bench("--dry-run", "--method=neca")
    assert "recipe.whole_picture=True" in printed
    assert "flip" not in printed


def test_a_schedule_that_a_method_has_no_use_for_is_no_other_setting(bench, data, tmp_path):
    printed, run = bench(), result(tmp_path / "out", "simplecil")
    run["config"]["recipe"]["epochs"] = 7
    save(tmp_path / "out", "simplecil", run)
    assert bench() == printed


def test_a_search_needs_no_test_images(bench, data, tmp_path):
    shutil.rmtree(data / "test")
    with pytest.raises(DataError, match=r"no test images.*protocol\.validation"):
        bench()
    bench(protocol__validation=1)
    counts = result(tmp_path / "out", "simplecil")["config"]["data"]
    assert (counts["train_images"], counts["test_images"]) == (16 - 4, 4)


@pytest.mark.parametrize(
    ("names", "settings", "wanted"),
    [
        ("0 1 2 10", {"order": [2, 10, 0]}, "2 10 0"),
        ("0 1 2 10", {"order": [2, 1, 0]}, "2 1 0"),
        ("1 2 3 10", {"order": [3, 0, 1]}, "10 1 2"),  # with a 0 they are places
        ("01 02 03 04", {"order": [4, 2, 1]}, "04 02 01"),
        ("1 2 3 10", {"order": ["3", "1", "2"]}, "3 1 2"),
        ("1 2 3 10", {"order": 1993}, "1 3 10 2"),
        ("c1 c2 c3 c10", {"order": "natural"}, "c1 c2 c3 c10"),
        ("ant bee cat dog", {"order": [3, 1]}, "dog bee"),
        ("ant bee cat dog", {"order": ["cat", "ant"]}, "cat ant"),
        ("ant bee cat dog", {"subset": ["dog", "cat", "bee"]}, "dog cat bee"),
        ("1 2 3 10", {"order": [3, 1, 2]}, "3 could be the class '3' or '10'"),
        ("0 1 2 3", {"order": [0, 1], "subset": [3, 1, 0]}, "0 could be the class '0' or '3'"),
        ("c1 c2 c3 c10", {"order": [0, 1]}, "1 could be the class 'c10' or 'c2'"),
        ("ant bee cat dog", {"order": [0, 1, 4]}, "lists 0, 1, 4, and the classes are ant, "),
    ],
)
def test_classes_arrive_in_the_order_asked_for_or_it_is_refused(
    bench, tmp_path, names, settings, wanted
):
    for seed, split in enumerate(["train", "test"]):
        folders = dict(zip(NAMES, names.split(), strict=True))
        photos(tmp_path / "data" / split, dict.fromkeys(range(4), 2), seed, folders)
    settings = {f"protocol.{key}": value for key, value in {"increment": 4, **settings}.items()}
    if set(wanted.split()) <= set(names.split()):
        bench(**settings)
        assert " ".join(map(" ".join, result(tmp_path / "out", "simplecil")["classes"])) == wanted
    else:
        with pytest.raises(DataError, match=wanted):
            bench(**settings)


@pytest.mark.usefixtures("data")
def test_each_variant_counts_its_own_classes(bench, tmp_path):
    variants = f"""
    [variants]
    all.protocol.first = 1
    named.protocol.subset = {NAMES[:3]}
    ordered.protocol.order = [3, 1]
    """
    (tmp_path / "mine.toml").write_text(PRESET + variants)
    words = bench("--dry-run").split()
    assert [word[-1] for word in words if word.startswith("protocol.classes=")] == ["4", "3", "2"]


@pytest.mark.filterwarnings("ignore:Skipped the class folders")
def test_a_class_folder_may_be_empty_in_test_but_not_in_train(bench, data):
    for file in data.glob("test/class 1/*"):
        file.unlink()
    with pytest.warns(EvenhandWarning, match="no test images: class 1"):
        bench("--dry-run")
    (data / "train" / "class 4").mkdir()
    with pytest.raises(DataError, match="class 4 holds no images"):
        bench("--dry-run")


def test_an_unreadable_image_is_found_before_any_training(bench, data, tmp_path):
    (data / "test" / "class 3" / "bad.png").write_bytes(b"no image")
    with pytest.raises(DataError, match=r"bad\.png"):
        bench()
    assert not (tmp_path / "out").exists()
    with pytest.warns(EvenhandWarning, match=r"bad\.png"):
        bench("--skip-unreadable")
    assert result(tmp_path / "out", "simplecil")["config"]["data"]["test_images"] == 8


def test_test_images_that_would_mislead_are_named_once(bench, data, recwarn):
    Image.open(data / "train/class 0/1.png").save(data / "test/class 0/a.bmp")
    shutil.rmtree(data / "test/class 1")
    photos(data / "test", {5: 1})
    bench()
    first, second, third = (str(each.message) for each in recwarn)
    assert "no training images: class 5" in first
    assert "no test images: class 1" in second
    assert "training images too" in third
    assert "a.bmp" in third


@pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"protocol.classes": 5}, "needs 5 classes"),
        ({"protocol.subset": ["class 0", "cat"]}, "no training images: cat"),
        ({"protocol.validation": 3}, "nothing to train on"),
        ({"protocol.increment": 1}, r"task 3 \(class 3\)"),
    ],
)
def test_a_protocol_that_the_data_cannot_serve_is_refused(bench, data, changes, message):
    shutil.rmtree(data / "test" / "class 3")
    with pytest.raises(DataError, match=message):
        bench(**changes)


@pytest.mark.usefixtures("bench")
def test_it_asks_for_the_data(tmp_path):
    with pytest.raises(SettingsError, match="Give --data"):
        evenhand("bench", tmp_path / "mine.toml", "--dry-run")
