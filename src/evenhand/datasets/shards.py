"""The Hugging Face layout: numbered Parquet shards, each row an encoded image and its label."""

import re
from pathlib import Path

import numpy as np

from evenhand.datasets.layout import Layout, PublicData, Split, reading
from evenhand.errors import DataError
from evenhand.sources.table.parquet import check_whole, class_names, opened


def _read(files: list[Path]) -> PublicData:
    (train, names), (test, _) = _split(files, "train"), _split(files, "test")
    return PublicData(train, test, names)


def _split(files: list[Path], split: str) -> tuple[Split, tuple[str, ...]]:
    images, labels = [], []
    for file in _complete(files, split):
        with reading(file), opened(file) as shard:
            image = _column(file, shard.schema_arrow.names, "img", "image")
            label = _column(file, shard.schema_arrow.names, "fine_label", "label")
            columns = shard.read([image, label]).to_pydict()
            images += [(cell and cell["bytes"]) or b"" for cell in columns[image]]
            labels += columns[label]
            names = tuple(map(str, class_names(shard.schema_arrow, label) or ()))
    return Split(np.array(images, dtype=object), np.array(labels)), names


def _complete(files: list[Path], split: str) -> list[Path]:
    """The shards of one split, in order, once it is sure that all are there and none twice."""
    if not (shards := [file for file in files if file.name.startswith(split)]):
        raise DataError(f"{files[0].parent} lacks the {split} split. Copy or download it there.")
    counts = {int(PARQUET.file_name.sub(r"\g<count>", file.name) or 1) for file in shards}
    if len(counts) > 1 or len(shards) > max(counts):
        names = ", ".join(file.name for file in shards)
        raise DataError(f"{files[0].parent} mixes shards of several copies: {names}. Keep one set.")
    check_whole(shards)
    return shards


def _column(file: Path, present: list[str], *choices: str) -> str:
    if found := [name for name in choices if name in present]:
        return found[0]
    raise DataError(
        f"{file} has no column named {' or '.join(map(repr, choices))}, only "
        f"{', '.join(map(repr, present))}. Rename the column, or point --data at another copy."
    )


PARQUET = Layout(
    "Parquet shards (train-00000-of-00001.parquet, ...)",
    re.compile(r"(?:train|test)(?:-\d+-of-(?P<count>\d+)(?:-\w+)?)?\.parquet"),
    _read,
)
