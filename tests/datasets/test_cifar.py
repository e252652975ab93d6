import os
import pickle
import tarfile
from functools import partial

import numpy as np
import pytest

from evenhand import DataError, load_dataset


@pytest.fixture
def archive(colour, tmp_path):
    file = tmp_path / "cifar-100-python.tar.gz"
    with tarfile.open(file, "w:gz", compresslevel=1) as tar:
        tar.add(colour.pickles(tmp_path / "unpacked"), "cifar-100-python")
    return file


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_each_protocol_is_read(colour, tmp_path, protocol):
    folder = colour.pickles(tmp_path, partial(pickle.dumps, protocol=protocol))
    assert colour.matches(load_dataset("cifar100", folder))


def test_the_official_files_were_pickled_by_python_2(tmp_path):
    planes = bytes(range(256)) * 12
    for split in "train", "test":
        (tmp_path / split).write_bytes(
            b"\x80\x02}U\x0bfine_labels]K\x07asU\x04datacnumpy.core.multiarray\n_reconstruct\n"
            b"cnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x01M\x00\x0c\x86cnumpy\ndtype\n"
            b"U\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
            b"\x89T\x00\x0c\x00\x00" + planes + b"tbs."
        )
    (image,) = load_dataset("cifar100", tmp_path, labels=[7]).train.images
    assert image.transpose(2, 0, 1).tobytes() == planes


def test_class_names_come_from_meta(colour, tmp_path):
    assert load_dataset("cifar100", colour.pickles(tmp_path)).class_names[7] == "c7"


def test_meta_may_be_absent(colour, tmp_path):
    (colour.pickles(tmp_path) / "meta").unlink()
    assert load_dataset("cifar100", tmp_path).class_names[7] == "7"


def test_the_archive_is_read_without_unpacking(colour, archive):
    assert colour.matches(load_dataset("cifar100", archive.parent))


def test_a_changed_byte_in_the_archive_is_noticed(archive):
    content = bytearray(archive.read_bytes())
    content[len(content) // 2] ^= 1
    archive.write_bytes(content)
    with pytest.raises(DataError, match=r"tar\.gz: it is damaged"):
        load_dataset("cifar100", archive.parent)


def test_a_pickle_cannot_run_code(colour, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (colour.pickles(tmp_path) / "train").write_bytes(pickle.dumps(MakesAFolder()))
    with pytest.raises(DataError, match=r"train: .*asks to run \w+\.mkdir"):
        load_dataset("cifar100", tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_missing_split_is_named(colour, tmp_path):
    (colour.pickles(tmp_path) / "test").unlink()
    with pytest.raises(DataError, match="test: No such file"):
        load_dataset("cifar100", tmp_path)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda record: pickle.dumps(record)[:-50], "train: it is damaged"),
        (lambda record: pickle.dumps(record | {"data": np.array([None])}), "train: it is damaged"),
        (lambda record: pickle.dumps(record | {"data": record["data"] / 255}), "train: it is dam"),
        (lambda record: pickle.dumps([record]), "train: it is damaged"),
        (
            lambda record: pickle.dumps({"data": record["data"]}),
            "train: .*lacks CIFAR-100's entries",
        ),
        (lambda record: pickle.dumps(record | {"data": [1]}), "train: it is damaged"),
        (lambda record: pickle.dumps(record | {"fine_labels": ["7"] * 200}), "label '7'"),
        (lambda record: pickle.dumps(record | {"fine_labels": [1]}), "200 images but 1 labels"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(colour, tmp_path, spoil, cause):
    file = colour.pickles(tmp_path) / "train"
    file.write_bytes(spoil(pickle.loads(file.read_bytes())))
    with pytest.raises(DataError, match=cause):
        load_dataset("cifar100", tmp_path)
