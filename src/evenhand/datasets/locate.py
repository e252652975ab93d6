"""Finding a data set's files in or under a folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from evenhand.datasets.catalog import Dataset, plain
from evenhand.datasets.layout import Layout
from evenhand.errors import DataError
from evenhand.sources.files import children, is_folder, subfolders

NEUTRAL_FOLDERS = ("data", "raw")


class Copy(NamedTuple):
    layout: Layout
    files: list[Path]


def locate(dataset: Dataset, path: Path) -> Copy:
    """The copy that the user means by `path`."""
    if not is_folder(path):
        raise DataError(
            f"There is no folder {path}. Point --data at the one that holds {dataset.title}, "
            "or leave --data out to download it."
        )
    if copy := next(copies(dataset, path), None):
        return copy
    raise DataError(
        f"{path} holds no files of {dataset.title}. Point --data at a folder that holds it as "
        f"{' or '.join(layout.summary for layout in dataset.layouts)}."
    )


def copies(dataset: Dataset, folder: Path, depth: int = 3) -> Iterator[Copy]:
    """The surest first. Another data set's folder is never entered."""
    for named in called(dataset.folder_names, folder) if depth else ():
        yield from copies(dataset, named, depth - 1)
    present = [path for path in children(folder) if not is_folder(path)]
    for layout in dataset.layouts:
        if files := [file for file in present if layout.file_name.fullmatch(file.name)]:
            yield Copy(layout, files)
    for neutral in called(NEUTRAL_FOLDERS, folder) if depth else ():
        yield from copies(dataset, neutral, depth - 1)


def called(names: tuple[str, ...], folder: Path) -> list[Path]:
    return [path for path in subfolders(folder) if plain(path.name) in names]
