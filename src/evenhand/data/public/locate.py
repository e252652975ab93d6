"""Finding a data set's files in or under a folder, and the reader for their layout."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from evenhand.data.public import cifar, idx, parquet
from evenhand.data.public.catalog import Dataset, plain
from evenhand.data.public.stored import Stored
from evenhand.errors import DataError

_NEUTRAL_FOLDERS = ("data", "raw")
_MAX_DEPTH = 4


@dataclass(frozen=True)
class Layout:
    summary: str
    file_name: re.Pattern[str]
    read: Callable[[list[Path]], Stored]


LAYOUTS = {
    "parquet": Layout(
        "Parquet shards (train-00000-of-00001.parquet, ...)", parquet.FILE_NAME, parquet.read
    ),
    "idx": Layout("MNIST's IDX files (train-images-idx3-ubyte.gz, ...)", idx.FILE_NAME, idx.read),
    "cifar": Layout("CIFAR's python files (train, test, meta)", cifar.FILE_NAME, cifar.read),
    "cifar-archive": Layout("cifar-100-python.tar.gz", cifar.ARCHIVE_NAME, cifar.read_archive),
}


@dataclass(frozen=True)
class Copy:
    """The files of one layout in one folder. There is at least one, but some may be missing."""

    layout: Layout
    files: list[Path]

    @property
    def folder(self) -> Path:
        return self.files[0].parent

    def read(self) -> Stored:
        return self.layout.read(self.files)


def locate(dataset: Dataset, path: Path) -> Copy:
    """The copy that the user means by `path`."""
    folders = list(_folders(dataset, path))
    if copy := _first_copy(folders, dataset.layouts):
        return copy
    wanted = " or ".join(LAYOUTS[name].summary for name in dataset.layouts)
    fix = f"Point --data at a folder that holds {dataset.title} as {wanted}."
    if other := _first_copy(folders, LAYOUTS):
        raise DataError(f"{other.folder} holds {other.layout.summary}, not {dataset.title}. {fix}")
    raise DataError(f"{path} holds no files of {dataset.title}. {fix}")


def find_cached(dataset: Dataset, cache: Path) -> Copy | None:
    """All data sets share the cache, so only folders named after this one count."""
    if not cache.exists():
        return None
    named = _subfolders(cache, dataset.folder_names)
    folders = (folder for top in named for folder in _folders(dataset, top))
    return _first_copy(folders, dataset.layouts)


def _folders(dataset: Dataset, folder: Path, depth: int = _MAX_DEPTH) -> Iterator[Path]:
    """Where to look, surest first. Another data set's folder is never entered."""
    if not depth:
        return
    for named in _subfolders(folder, dataset.folder_names):
        yield from _folders(dataset, named, depth - 1)
    yield folder
    for neutral in _subfolders(folder, _NEUTRAL_FOLDERS):
        yield from _folders(dataset, neutral, depth - 1)


def _first_copy(folders: Iterable[Path], layouts: Iterable[str]) -> Copy | None:
    for folder in folders:
        entries = _entries(folder)
        for layout in (LAYOUTS[name] for name in layouts):
            named = (entry for entry in entries if layout.file_name.fullmatch(entry.name))
            if files := [entry for entry in named if not entry.is_dir()]:
                return Copy(layout, files)
    return None


def _subfolders(folder: Path, names: tuple[str, ...]) -> list[Path]:
    return [entry for entry in _entries(folder) if plain(entry.name) in names and entry.is_dir()]


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except FileNotFoundError as error:
        raise DataError(
            f"{folder} does not exist. Point --data at the data set's folder, "
            "or leave --data out to download it."
        ) from error
    except NotADirectoryError as error:
        raise DataError(f"{folder} is a file. Give the folder that holds the data set.") from error
    except OSError as error:
        raise DataError(
            f"{folder} cannot be listed: {error.strerror}. Check the path and its permissions."
        ) from error
