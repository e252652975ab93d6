"""A user's own data set: a folder that holds `train` and `test`, in any form that `learn` reads."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.config import Preprocessing
from evenhand.data.reader import Reader
from evenhand.datasets import Split
from evenhand.errors import DataError, SettingsError, warn
from evenhand.sources import Picture, Selection, Source, open_labelled

OWN = "own"

# A table comes before a folder of its name, which then holds the images that it lists.
FORMS = ("{}.csv", "{}.tsv", "{}.parquet", "{}-*.parquet", "{}")
THUMBNAIL = Preprocessing(size=8, resize=8)
NAMED = 5  # classes, images or runs, in a message


@dataclass(frozen=True)
class Images:
    """One split. Nothing is held in memory: each run decodes the images as `learn` would."""

    source: Source
    digests: dict[int, bytes]  # of the files that are used, by row
    ids: dict[str, int]  # of their pictures, by origin

    @classmethod
    def check(cls, source: Source, classes: Sequence[str], reader: Reader) -> "Images":
        """Read those of `classes` once, so that a bad file stops nothing halfway."""
        wanted = set(classes)
        rows = [row for row, name in enumerate(source.labels) if name in wanted]
        read = reader.read(Selection(source, rows), THUMBNAIL)
        ids = dict(zip(read.origins, read.ids.tolist(), strict=True))
        rows = [row for row in rows if source.origin(row) in ids]
        return cls(source, {row: _digest(picture) for row, picture in source.read(rows)}, ids)

    def split(self, names: Sequence[str]) -> Split:
        """Its images are rows of the source, and its labels are places in `names`."""
        number = {name: label for label, name in enumerate(names)}
        labels = [number[self.source.labels[row]] for row in self.digests]
        return Split(np.array(list(self.digests)), np.array(labels))


def open_split(folder: Path | None, split: str) -> Source:
    if folder is None:
        raise SettingsError(
            'protocol.dataset = "own" needs your images. Give --data a folder that holds train '
            "and test."
        )
    folder = folder.expanduser()
    for form in FORMS:
        if any(folder.glob(name := form.format(split))):
            return open_labelled(folder / name, skip_empty=split == "test")
    advice = " Or set protocol.validation, to score some training images in its place."
    raise DataError(
        f"{folder} holds no {split} images. Give --data a folder with {split}/ (a subfolder for "
        f"each class), {split}.csv or {split}.parquet in it.{advice * (split == 'test')}"
    )


def class_names(train: Source, subset: Sequence[str] | None, natural: bool) -> tuple[str, ...]:
    """The classes, in the order that `protocol.order` counts them.

    2 comes before 10 where the names are numbers, and with `natural` wherever they hold one.
    """
    present = sorted(set(train.labels))
    if missing := sorted(set(subset or ()).difference(present)):
        raise DataError(
            f"protocol.subset names classes with no training images: {some(missing)}. "
            "Correct or remove them."
        )
    by_value = natural or all(name.isdecimal() for name in present)
    return tuple(subset or (_by_value(present) if by_value else present))


def places(order: Sequence[int | str], names: Sequence[str], listed: bool, data: Path) -> list[int]:
    """Where each class of `order` is in `names`, which the user gave if they are `listed`.

    Text is a name. A number may be a name or a place, and is refused if those are two classes.
    """
    numbered = {int(name): name for name in names if name.isdecimal()}
    meanings: list[Mapping[Any, str]] = [{**{name: name for name in names}, **numbered}]
    if listed:
        meanings.append(dict(enumerate(names)))
    elif not any(data.expanduser().glob("train*.parquet")):  # whose labels have their own numbers
        meanings += [dict(enumerate(names)), dict(enumerate(_by_value(names)))]
    readings = list(
        dict.fromkeys(
            tuple(meaning[each] for each in order)
            for meaning in meanings
            if all(each in meaning for each in order)
        )
    )
    if not readings:
        raise DataError(
            f"protocol.order lists {some([str(each) for each in order])}, and the classes are "
            f"{some(names)}. List them by name, each in quotes."
        )
    if len(readings) > 1:
        one, other = next(pair for pair in zip(*readings[:2], strict=True) if len(set(pair)) > 1)
        raise DataError(
            f"In protocol.order, {order[readings[0].index(one)]} could be the class {one!r} or "
            f"{other!r}. List the classes by name, each in quotes."
        )
    return [names.index(name) for name in readings[0]]


def _by_value(names: Sequence[str]) -> list[str]:
    def key(name: str) -> list[str | int]:
        return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]

    return sorted(names, key=key)


def read_splits(
    folder: Path,
    train: Source,
    classes: Sequence[str],
    validating: bool,
    reader: Reader,
) -> tuple[Images, Images]:
    """The training and test images of `classes`. A search never opens the test images."""
    test = None if validating else _open_test(folder, train, classes)
    trained = Images.check(train, classes, reader)
    if lost := set(classes).difference(train.labels[row] for row in trained.digests):
        raise DataError(
            f"No training image of {some(sorted(lost))} can be read. Repair them, or name the "
            "other classes in protocol.subset."
        )
    if test is None:
        return trained, trained
    tested, known = Images.check(test, classes, reader), set(trained.ids.values())
    if both := [origin for origin, picture in tested.ids.items() if picture in known]:
        warn(f"Some test images are training images too, which flatters accuracy: {some(both)}.")
    return trained, tested


def _open_test(folder: Path, train: Source, classes: Sequence[str]) -> Source:
    test = open_split(folder, "test")
    tested = set(test.labels)
    if tested.isdisjoint(classes):
        raise DataError(
            f"The test images are of {some(sorted(tested))}, and the training images of "
            f"{some(classes)}. Give each class the same name in both."
        )
    if strangers := sorted(tested.difference(train.labels)):
        warn(f"Left out test classes that have no training images: {some(strangers)}.")
    if untested := [name for name in classes if name not in tested]:
        warn(f"Some classes are learned but have no test images: {some(untested)}.")
    return test


def _digest(picture: Picture | Exception) -> bytes:
    """Of the file and not its pixels, which another decoder may round otherwise."""
    assert isinstance(picture, bytes | str | Path), "files and tables hold nothing else"
    content = picture if isinstance(picture, bytes) else Path(picture).read_bytes()
    return hashlib.sha256(content).digest()


def some(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMED:,} more" if len(names) > NAMED else ""
    return ", ".join(names[:NAMED]) + more
