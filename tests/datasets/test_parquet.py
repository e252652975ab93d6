import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evenhand import DataError, load_dataset

TRAIN = "train-00000-of-00001.parquet"


def rewrite(file, column, change):
    columns = pq.read_table(file).to_pydict()
    pq.write_table(pa.table(columns | {column: change(columns[column])}), file)


def test_shards_are_joined_in_order(colour, tmp_path):
    colour.parquet(tmp_path, ("img", "fine_label"), train_shards=3)
    assert colour.matches(load_dataset("cifar100", tmp_path))


@pytest.mark.parametrize("name", [TRAIN, "train.parquet", "train-00000-of-00001-9f3a.parquet"])
def test_each_usual_file_name_is_read(grey, tmp_path, name):
    (grey.parquet(tmp_path) / TRAIN).rename(tmp_path / name)
    assert grey.matches(load_dataset("mnist", tmp_path))


def test_class_names_come_from_the_metadata(grey, tmp_path):
    data = load_dataset("mnist", grey.parquet(tmp_path, names=list("abcdefghij")))
    assert data.class_names == tuple("abcdefghij")


def test_cifar_without_metadata_names_its_classes_by_index(colour, tmp_path):
    assert load_dataset("cifar100", colour.parquet(tmp_path)).class_names[42] == "42"


@pytest.mark.parametrize("index", [0, 2, 3])
def test_a_missing_shard_is_named(grey, tmp_path, index):
    name = f"train-0000{index}-of-00004.parquet"
    (grey.parquet(tmp_path, train_shards=4) / name).unlink()
    with pytest.raises(DataError, match=f"{name} is missing"):
        load_dataset("mnist", tmp_path)


def test_a_missing_split_is_named(grey, tmp_path):
    (grey.parquet(tmp_path) / "test-00000-of-00001.parquet").unlink()
    with pytest.raises(DataError, match="the test split"):
        load_dataset("mnist", tmp_path)


@pytest.mark.parametrize(
    "extra", ["train-00001-of-00002.parquet", "train-00001-of-00001.parquet", "train.parquet"]
)
def test_shards_of_two_copies_are_not_mixed(grey, tmp_path, extra):
    shutil.copy(grey.parquet(tmp_path) / TRAIN, tmp_path / extra)
    with pytest.raises(DataError, match="mixes shards"):
        load_dataset("mnist", tmp_path)


def test_a_truncated_shard_is_named(grey, tmp_path):
    file = grey.parquet(tmp_path) / TRAIN
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(DataError, match=f"{TRAIN} as Parquet"):
        load_dataset("mnist", tmp_path)


def test_other_columns_are_refused_with_the_names_expected(grey, tmp_path):
    with pytest.raises(DataError, match="no column named 'fine_label' or 'label'"):
        load_dataset("mnist", grey.parquet(tmp_path, ("image", "digit")))


@pytest.mark.parametrize(
    ("column", "change", "cause"),
    [
        ("label", lambda labels: list(map(str, labels)), r"the label '\d'"),
        ("label", lambda labels: [*labels[:-1], None], "the label None"),
        ("image", lambda cells: ["a.png"] * len(cells), f"{TRAIN}: it is damaged"),
        ("image", lambda cells: [*cells[:-1], None], "row 19: the file is empty"),
        ("image", lambda cells: [*cells[:-1], {"path": "a.png"}], "row 19: the file is empty"),
        ("image", lambda cells: [*cells[:-1], {"bytes": b"?"}], "row 19: not a JPEG"),
        ("image", lambda cells: [*cells[:-1], {"bytes": cells[0]["bytes"][:99]}], "truncated"),
    ],
)
def test_a_bad_cell_is_refused_with_its_cause(grey, tmp_path, column, change, cause):
    rewrite(grey.parquet(tmp_path) / TRAIN, column, change)
    with pytest.raises(DataError, match=cause):
        load_dataset("mnist", tmp_path)


def test_an_image_of_another_size_is_refused(grey, tmp_path):
    odd = {"bytes": grey.png(np.zeros((1, 1), np.uint8))}
    rewrite(grey.parquet(tmp_path) / TRAIN, "image", lambda cells: [*cells[:-1], odd])
    with pytest.raises(DataError, match="has images of 1×1"):
        load_dataset("mnist", tmp_path)


def test_images_of_other_classes_are_not_decoded(grey, tmp_path):
    rewrite(grey.parquet(tmp_path) / TRAIN, "image", lambda cells: [*cells[:-1], {"bytes": b"?"}])
    others = set(range(10)) - {grey.labels["train"][-1]}
    assert len(load_dataset("mnist", tmp_path, labels=others).train.images) == 18
