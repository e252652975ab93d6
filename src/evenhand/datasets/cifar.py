"""CIFAR-100's "python version": three pickles, in a folder or still in their archive."""

import gzip
import re
import tarfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from evenhand.datasets.layout import Layout, PublicData, Split, reading
from evenhand.datasets.pickles import load_record, text


def _read(files: list[Path]) -> PublicData:
    folder, records = files[0].parent, {}
    for file in sorted({folder / "train", folder / "test", *files}):
        with reading(file), file.open("rb") as stream:
            records[file.name] = load_record(stream)
    return _joined(folder, records)


def _read_archive(files: list[Path]) -> PublicData:
    """In one pass, without unpacking anything to disk."""
    file, records = files[0], {}
    with reading(file), gzip.open(file) as unzipped, tarfile.open(fileobj=unzipped) as archive:
        for member in archive:
            name = PurePosixPath(member.name).name
            if CIFAR.file_name.fullmatch(name) and (stream := archive.extractfile(member)):
                records[name] = load_record(stream)
        unzipped.read()  # gzip compares its checksum only at the very end
    return _joined(file, records)


def _joined(place: Path, records: Mapping[str, Mapping[str, Any]]) -> PublicData:
    def split(name: str) -> Split:
        with reading(place / name):
            if not {"data", "fine_labels"} <= records.get(name, {}).keys():
                raise ValueError("it lacks CIFAR-100's entries 'data' and 'fine_labels'")
            rows = np.asarray(records[name]["data"]).astype(np.uint8, casting="no", copy=False)
            images = rows.reshape(len(rows), 3, 32, 32).transpose(0, 2, 3, 1)
            return Split(images, np.ravel(records[name]["fine_labels"]))

    with reading(place / "meta"):
        names = tuple(map(text, records.get("meta", {}).get("fine_label_names", ())))
    return PublicData(split("train"), split("test"), names)


CIFAR = Layout("its python files (train, test, meta)", re.compile("train|test|meta"), _read)
ARCHIVE = Layout("cifar-100-python.tar.gz", re.compile(r"cifar-100-python\.tar\.gz"), _read_archive)
