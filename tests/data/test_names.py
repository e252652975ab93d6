import csv

import numpy as np
import pytest
import torch
from benches import evenhand
from PIL import Image
from small import stills

from evenhand import MAX_NAME_LENGTH, DataError, list_images


def canonical(name):
    return list_images((["a.jpg"], [name]))[0][1]


@pytest.mark.parametrize(
    ("given_name", "name"),
    [
        (" cafe\u0301\u00a0", "café"),
        ("\u1112\u1161\u11ab", "한"),
        ("Cat", "Cat"),
        ("007", "007"),
        ("x²", "x²"),
        (b"caf\xc3\xa9", "café"),
        (7, "7"),
        (7.0, "7"),
        (np.int64(7), "7"),
        (torch.tensor(7), "7"),
    ],
)
def test_a_name_is_composed_and_trimmed_and_otherwise_kept(given_name, name):
    assert canonical(given_name) == name


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (" ", "empty"),
        ("caf\udce9", "not UTF-8"),
        (b"caf\xe9", "not UTF-8"),
        ("a\x1b[2J", "control characters"),
        ("a" * (MAX_NAME_LENGTH + 1), "Shorten"),
        (None, "text or a whole number"),
        (float("nan"), "text or a whole number"),
        ([0, 1], "text or a whole number"),
    ],
)
def test_what_cannot_be_a_name_is_refused_with_the_cause(name, cause):
    with pytest.raises(DataError, match=cause):
        canonical(name)


def test_a_table_of_predictions_holds_no_formula_and_reads_back(create, tmp_path):
    formulas = ["=1+1", "+1", "-a", "@SUM(A1)", "＝2", "'=1+1", "''-a", "' =3"]
    names = [*formulas, "a=b", "t-shirt", "'tis"]
    images, _ = stills(range(len(names)), seed=0, count=1)
    (model := create(method="simplecil", settings={"recipe.reject_rate": 0})).learn((images, names))
    files = [tmp_path / f"{number}.png" for number in range(len(names))]
    for image, file in zip(images, files, strict=True):
        Image.fromarray(image).save(file)
    table = evenhand("predict", model.path, *files, "--format=csv", "--backend=torch")
    cells = [row["label"] for row in csv.DictReader(table.splitlines())]
    assert cells == [f"'{name}" if name in formulas else name for name in names]
    (tmp_path / "found.csv").write_text(table, encoding="utf-8")
    assert [label for _, label in list_images(tmp_path / "found.csv")] == names
