"""ImageNet from its usual folders. Only the names of its files are held in memory."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from evenhand.datasets.layout import PublicData, Split
from evenhand.errors import DataError
from evenhand.sources.files import is_folder, pictures_in, subfolders

SIZES = {"imagenet100": 100, "imagenet1000": 1000}
SUBSET_SEED = 1993
LAYOUT = "train/ and val/, each with a folder per class such as n01440764"


def load_imagenet(
    name: str, path: Path | None, labels: Collection[int], subset: Sequence[str] | None = None
) -> PublicData:
    """Classes are numbered by their place in `subset`, or else by their folders' sorted names."""
    if path is None:
        raise DataError(
            "ImageNet's licence does not let Evenhand download it. Fetch ILSVRC 2012 from "
            f"image-net.org, and give --data the folder that holds {LAYOUT}."
        )
    root = _root(path.expanduser())
    names = tuple(subset or _default_subset(root / "train", SIZES[name]))
    return PublicData(
        _split(root / "train", names, labels), _split(root / "val", names, labels), names
    )


def _root(path: Path) -> Path:
    for root in (path, path / "Data" / "CLS-LOC", path / "ILSVRC" / "Data" / "CLS-LOC"):
        if is_folder(root / "train") and is_folder(root / "val"):
            return root
    raise DataError(f"{path} is not ImageNet. Give --data the folder that holds {LAYOUT}.")


def _default_subset(train: Path, size: int) -> list[str]:
    """Every class of a copy that has just `size`, and else UCIR's draw from the thousand."""
    names = [folder.name for folder in subfolders(train)]
    names.sort(key=lambda name: (len(name) if name.isdecimal() else 0, name))
    if len(names) == size:
        return names
    if len(names) != 1000:
        raise DataError(
            f"{train} has {len(names):,} class folders, and not {size:,}. Unpack the rest, "
            "or list the classes to use in protocol.subset."
        )
    return sorted(names[i] for i in np.random.RandomState(SUBSET_SEED).permutation(1000)[:size])


def _split(folder: Path, names: Sequence[str], labels: Collection[int]) -> Split:
    files: list[str] = []
    numbers: list[int] = []
    for label in sorted(labels):
        home = folder / names[label]
        if not (found := list(pictures_in(home)) if is_folder(home) else []):
            raise DataError(
                f"There are no images in {home}. ImageNet needs {LAYOUT}; "
                "its validation images come unsorted, and must be moved into theirs."
            )
        files += map(str, found)
        numbers += [label] * len(found)
    return Split(np.array(files, dtype=object), np.array(numbers, dtype=np.int64))
