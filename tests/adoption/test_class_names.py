from types import SimpleNamespace

import numpy as np
import pytest

from evenhand import DataError

pytestmark = pytest.mark.filterwarnings("ignore:The classifier scores")


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("\ufeffdog\r\ncat, small\r\n\r\n", ["dog", "cat, small"]),
        ('["dog", "cafe\\u0301", 7]', ["dog", "café", "7"]),
        ("[none]\ndog", ["[none]", "dog"]),
        ("0 stars\n1 star\n2 stars", ["0 stars", "1 star", "2 stars"]),
        ("grade 0\ngrade 1", ["grade 0", "grade 1"]),
        ("9 mm\n12 gauge", ["9 mm", "12 gauge"]),
        ('{"0": 0, "1": 1, "10": 2, "2": 3}', ["0", "1", "10", "2"]),
        ("n01440764 tench, Tinca tinca\nn01443537 goldfish", ["n01440764", "n01443537"]),
        ("n01440764 tench, Tinca tinca\nn01443537 goldfish", ["tench", "goldfish"]),
        ("0 none\n1 mild", ["0 none", "1 mild"]),
    ],
)
def test_names_are_read_in_order_and_as_the_exemplars_have_them(adopted, tmp_path, content, names):
    (tmp_path / "names").write_bytes(content.encode())
    assert adopted(names=names, class_names=tmp_path / "names").classes == names


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("class_indices.json", '{"cat": 1, "no": 0}'),
        ("idx_to_class.json", '{"1": "cat", "0": "no"}'),
        ("index.json", '{"0": ["n01", "no"], "1": ["n02", "cat"]}'),
        ("config.json", '{"id2label": {"1": "cat", "0": "no"}, "label2id": {"x": 0}, "dim": 8}'),
        ("coco.json", '{"categories": [{"id": 1, "name": "cat"}, {"id": 0, "name": "no"}]}'),
        ("data.yaml", "nc: 2\nnames:\n  0: no\n  1: cat\n"),
        ("data.yml", "names: [no, cat]"),
        ("printed.txt", "{1: 'cat',\n 0: 'no'}"),
        ("printed.txt", "['no', 'cat']"),
        ("labels.txt", "0 no\n1 cat\n"),
        ("labels.txt", "2 cat\n1 no\n"),
        ("labels.txt", "cat: 1\nno: 0\n"),
        ("labels.txt", "no, cat"),
        ("labels.csv", "index,name\n1,cat\n0,no\n"),
    ],
)
def test_the_files_that_training_scripts_save_give_the_same_order(adopted, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert adopted(names=["cat", "no"], class_names=tmp_path / name).classes == ["no", "cat"]


def test_their_objects_give_the_same_order(adopted):
    encoder = SimpleNamespace(classes_=np.array(["no", "cat"]))
    for names in {"cat": 1, "no": 0}, {1: "cat", 0: "no"}, {"classes": ("no", "cat")}, encoder:
        assert adopted(names=["cat", "no"], class_names=names).classes == ["no", "cat"]
    with pytest.raises(DataError, match="no order"):
        adopted(class_names={"no", "cat"})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"dog\n\ncat", "line 2: A class name is empty"),
        (b"dog\ncat\ndog ", "'dog' twice, as lines 1 and 3"),
        (b'{"1": "dog", "2": "cat"}', "from 0 to 1"),
        (b'{"0": 1, "1": 2, "2": 0}', "either side could be the outputs"),
        (b'{"dog": 0, "cat": 0}', "from 0 to 1"),
        (b'["dog", ', "not valid JSON"),
        (b"caf\xe9", "Save it as UTF-8"),
        (b"\n", "no class names"),
    ],
)
def test_a_doubtful_file_of_names_is_refused(adopted, tmp_path, content, cause):
    (tmp_path / "names").write_bytes(content)
    with pytest.raises(DataError, match=cause):
        adopted(class_names=tmp_path / "names")
