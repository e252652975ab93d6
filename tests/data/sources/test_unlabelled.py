import numpy as np
import pytest
import torch
from PIL import Image

from evenhand.data.sources import open_unlabelled
from evenhand.errors import DataError


def test_files_folders_and_images_are_listed_in_the_order_given(tmp_path):
    (tmp_path / "deep").mkdir()
    for name in "z.jpg", "deep/a.png", "notes.txt", "._z.jpg":
        (tmp_path / name).touch()
    source = open_unlabelled(["./first.jpg", tmp_path, Image.new("L", (2, 2))])
    assert [source.origin(i) for i in range(len(source))] == [
        "./first.jpg",
        str(tmp_path / "deep/a.png"),
        str(tmp_path / "z.jpg"),
        "image 3",
    ]
    assert not source.labels


@pytest.mark.parametrize(
    ("items", "count"),
    [
        ("a.jpg", 1),
        (np.array(["a.jpg", "b.jpg"]), 2),
        (Image.new("L", (8, 8)), 1),
        (np.zeros((8, 8)), 1),
        (np.zeros((8, 8, 3)), 1),
        (torch.zeros(3, 8, 8), 1),
        (np.zeros((5, 8, 8)), 5),
        (torch.zeros(5, 3, 8, 8), 5),
        ([np.zeros((2, 8, 8, 3)), np.zeros((8, 8, 3))], 3),
    ],
)
def test_one_image_is_told_from_many(items, count):
    assert len(open_unlabelled(items)) == count


def test_a_folder_without_images_is_refused(tmp_path):
    with pytest.raises(DataError, match="holds no images"):
        open_unlabelled(tmp_path)
