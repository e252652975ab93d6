"""Refusing a copy that is another data set, or that cannot supply the classes asked for."""

from collections.abc import Collection, Iterator
from pathlib import Path

from evenhand.datasets.catalog import DATASETS, Dataset, plain
from evenhand.datasets.layout import PublicData, Split
from evenhand.datasets.locate import NEUTRAL_FOLDERS
from evenhand.errors import DataError


def check_identity(dataset: Dataset, found: PublicData, folder: Path) -> None:
    fix = f"Point --data at a copy of {dataset.title}."
    if len(found.class_names) not in (0, len(dataset.class_names)):
        raise DataError(
            f"{folder} holds another data set: it names {len(found.class_names)} classes, "
            f"and {dataset.title} has {len(dataset.class_names)}. {fix}"
        )
    lookalikes = [other for other in DATASETS.values() if other.side == dataset.side]
    title, evidence = next(_clues(lookalikes, found, folder.absolute()), (dataset.title, ""))
    if title != dataset.title:
        raise DataError(f"{folder} holds {title}, not {dataset.title}, going by {evidence}. {fix}")


def _clues(candidates: list[Dataset], found: PublicData, folder: Path) -> Iterator[tuple[str, str]]:
    """Which data set this is and why, surest first. The MNISTs share a shape and file names."""
    for dataset in candidates:
        first = dataset.first_labels
        if first and tuple(found.train.labels[: len(first)].tolist()) == first:
            yield dataset.title, "its first labels"

    names = list(map(plain, found.class_names))
    by_names = [
        (dataset.title, "its class names")
        for dataset in candidates
        if names == list(map(plain, dataset.class_names))
    ]
    home = folder.parent if plain(folder.name) in NEUTRAL_FOLDERS else folder
    by_folder = [
        (dataset.title, f"the name {home.name!r} (rename that folder if it misleads)")
        for dataset in candidates
        if plain(home.name) in dataset.folder_names
    ]
    # Digits may be bare indices rather than MNIST's names, so they say less than a folder does.
    yield from by_folder + by_names if all(map(str.isdigit, names)) else by_names + by_folder


def check_labels(dataset: Dataset, split: Split, where: str, wanted: Collection[int]) -> None:
    labels, classes = split.labels.tolist(), range(len(dataset.class_names))
    if len(labels) != len(split.images):
        problem = f"{len(split.images)} images but {len(labels)} labels"
    elif outside := [label for label in labels if label not in classes]:
        problem = f"the label {outside[0]!r}, and the official ones run from 0 to {classes[-1]}"
    elif absent := set(wanted).difference(labels):
        problem = f"no images of class {min(absent)}, which is needed in both splits"
    else:
        return
    raise DataError(f"{where} has {problem}. Use another copy of {dataset.title}.")
