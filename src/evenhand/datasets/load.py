"""From a data set's name to its images in memory."""

import os
from collections.abc import Collection
from pathlib import Path

import numpy as np

from evenhand.data.decode import decode_whole
from evenhand.data.formats import UnreadableError
from evenhand.datasets.catalog import DATASETS, Dataset
from evenhand.datasets.checks import check_identity, check_labels
from evenhand.datasets.download import cached_copy
from evenhand.datasets.layout import PublicData, Split
from evenhand.datasets.locate import locate
from evenhand.errors import DataError, SettingsError, unknown
from evenhand.progress import SILENT, Progress


def load_dataset(
    name: str,
    path: str | os.PathLike[str] | None = None,
    *,
    labels: Collection[int] | None = None,
    progress: Progress = SILENT,
) -> PublicData:
    """A public data set as arrays: `.train` and `.test`, each with `.images` and `.labels`.

    The images are uint8, N×H×W×3, in the order of their files, with grey repeated in the three
    channels. A label is an int64 index into `.class_names`.

    Args:
        name: "cifar100", "mnist", "fashion-mnist", or the bundled "fashion-mnist-sample".
        path: A folder that holds a copy. Without it, the data set is downloaded once, to the cache.
        labels: Read only the images of these classes.
        progress: What shows how far it has got.

    Examples:
        >>> data = load_dataset("fashion-mnist-sample", labels=[1, 8])
        >>> data.test.images.shape, data.class_names[8]
        ((200, 28, 28, 3), 'Bag')
    """
    if (dataset := DATASETS.get(name)) is None:
        raise SettingsError(unknown("data set", name, DATASETS))
    classes = range(len(dataset.class_names))
    wanted = list(classes if labels is None else labels)
    if outside := [label for label in wanted if label not in classes]:
        raise SettingsError(
            f"{dataset.title} has no class {outside[0]}. Choose from 0 to {classes[-1]}."
        )

    path = path or dataset.bundled
    layout, files = (
        locate(dataset, Path(path).expanduser()) if path else cached_copy(name, dataset, progress)
    )
    found, folder = layout.read(files), files[0].parent
    check_identity(dataset, found, folder)
    splits = {
        f"The training split in {folder}": found.train,
        f"The test split in {folder}": found.test,
    }
    for where, split in splits.items():
        check_labels(dataset, split, where, wanted)
    train, test = (_rgb(dataset, split, where, wanted, progress) for where, split in splits.items())
    return PublicData(train, test, found.class_names or dataset.class_names)


def _rgb(
    dataset: Dataset, split: Split, where: str, wanted: list[int], progress: Progress
) -> Split:
    """Only the `wanted` classes are decoded."""
    rows, side = np.flatnonzero(np.isin(split.labels, wanted)), dataset.side
    images = np.empty((len(rows), side, side, 3), np.uint8)
    with progress.track(f"Reading {dataset.title}", len(rows)) as advance:
        for image, row in zip(images, rows, strict=True):
            stored = split.images[row]
            try:
                pixels = decode_whole(stored) if isinstance(stored, bytes) else stored
            except UnreadableError as error:
                raise DataError(f"{where}, row {row}: {error}. Use another copy.") from error
            if pixels.shape[:2] != (side, side):
                raise DataError(
                    f"{where} has images of {pixels.shape[0]}×{pixels.shape[1]}, and "
                    f"{dataset.title}'s are {side}×{side}. Point --data at a copy of that."
                )
            image[:] = pixels
            advance()
    return Split(images, split.labels[rows].astype(np.int64))
