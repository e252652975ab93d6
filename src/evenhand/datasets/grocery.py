"""The Grocery Store Dataset (Klasson, Zhang and Kjellström, 2019): phone photos of 81 products."""

import csv
import tarfile
from collections.abc import Collection
from pathlib import Path

import numpy as np

from evenhand.datasets.layout import PublicData, Split, reading
from evenhand.errors import DataError

N_CLASSES = 81
SCORED_ON = {"grocery": "test", "grocery-validation": "val"}  # the split, by the data set's name
LAYOUT = "classes.csv, train.txt and train/"


def load_grocery(name: str, path: Path | None, labels: Collection[int]) -> PublicData:
    """From its repository, or from a folder where each split is packed as SPLIT.tar.gz."""
    if path is None:
        raise DataError(
            "Evenhand does not download the Grocery Store Dataset. Clone "
            "https://github.com/marcusklasson/GroceryStoreDataset, and give --data that folder."
        )
    homes = (path.expanduser() / inner for inner in ("", "dataset"))
    if (root := next((home for home in homes if (home / "classes.csv").is_file()), None)) is None:
        raise DataError(f"{path} is not the Grocery Store Dataset, whose folder holds {LAYOUT}.")
    with reading(file := root / "classes.csv"):
        _, *rows = filter(None, csv.reader(file.read_text(encoding="utf-8-sig").splitlines()))
        by_number = {int(number): title for title, number, *_ in rows}
        names = tuple(by_number[number] for number in range(N_CLASSES))
    train = _split(root, "train", labels)
    if absent := set(labels).difference(train.labels.tolist()):
        raise DataError(f"{root} lists no training image of {names[min(absent)]}. Clone it again.")
    return PublicData(train, _split(root, SCORED_ON[name], labels), names)


def _split(root: Path, split: str, labels: Collection[int]) -> Split:
    listing, archive = root / f"{split}.txt", root / f"{split}.tar.gz"
    if listing.is_file() or not archive.is_file():
        with reading(listing):
            rows = _rows(listing.read_bytes(), labels)
        images: list[str | bytes] = [str(root / file) for file, _ in rows]
    else:
        with reading(archive), tarfile.open(archive) as packed:
            files = {
                each.name: file.read() for each in packed if (file := packed.extractfile(each))
            }
            rows = _rows(files[listing.name], labels)
            images = [files[file] for file, _ in rows]
    return Split(np.array(images, dtype=object), np.array([label for _, label in rows]))


def _rows(listing: bytes, labels: Collection[int]) -> list[tuple[str, int]]:
    """A line is a path, the class's number and a coarse class's number."""
    lines = csv.reader(listing.decode("utf-8-sig").splitlines())
    return [(file, int(label)) for file, label, *_ in filter(None, lines) if int(label) in labels]
