"""How a data set is cut into tasks."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeInt, PositiveInt, field_validator, model_validator

from evenhand.bench.own_data import OWN, Images, class_names, open_split, places, read_splits
from evenhand.config import Settings
from evenhand.data.class_lists import class_list
from evenhand.data.names import canonical
from evenhand.data.reader import Reader
from evenhand.datasets import DATASETS, Split, grocery, imagenet, load_dataset, n_classes
from evenhand.errors import DataError, SettingsError, unknown
from evenhand.progress import Progress
from evenhand.sources import Data, Selection

Labelled = tuple[NDArray[np.uint8], list[str]]
Listed = tuple[NonNegativeInt | str, ...]

_USUAL_ORDER = 1993
_DISTINCT_SEEDS, _DRAWS = 100, 20

# Training and test images of a mean class. ImageNet's have up to 1,300, so its figure is a floor.
WHOLE = {"mnist": (6000, 1000), "cifar100": (500, 100)} | dict.fromkeys(imagenet.SIZES, (1200, 50))


class Protocol(Settings):
    """The first `classes` classes of `order`: `first` of them, then `increment` at a time.

    `order` is a seed for NumPy's legacy generator, as in the literature, or a list of a public
    set's class numbers or of a user's own classes. With "seed", each run's seed shuffles the
    classes of the usual order.
    With `validation`, that many training images of each class are set aside and scored instead of
    the test set, which is what tuning must use. `subset` names the classes of ImageNet or of a
    user's own data, as a list or as a file with one on each line.
    """

    dataset: str
    classes: PositiveInt
    first: PositiveInt
    increment: PositiveInt
    order: NonNegativeInt | Literal["natural", "seed"] | Listed = _USUAL_ORDER
    train_per_class: PositiveInt | None = None
    test_per_class: PositiveInt | None = None
    validation: NonNegativeInt = 0
    subset: tuple[str, ...] | None = None

    @field_validator("subset", mode="before")
    @classmethod
    def _read_subset(cls, names: object) -> object:
        return tuple(class_list(names)) if isinstance(names, str | list) else names

    @model_validator(mode="after")
    def _fits_the_data_set(self) -> Self:
        if self.dataset not in (known := [*DATASETS, *imagenet.SIZES, *grocery.SCORED_ON, OWN]):
            raise SettingsError(unknown("data set", self.dataset, known))
        if self.subset and not (self.is_imagenet or self.dataset == OWN):
            raise ValueError(
                "subset is for ImageNet and your own data; list other classes by number in order"
            )
        if isinstance(self.order, int) and self.order >= 2**32:
            raise ValueError("a seed for the order must be below 2**32")
        listed, available = self._listed(), self._available()
        if len(set(map(str, listed))) < len(listed):
            raise ValueError("order must list each class once")
        if self.dataset != OWN and not set(listed) <= set(range(available)):
            raise ValueError(f"order must list classes by number, from 0 to {available - 1}")
        if not self.first <= self.classes <= (most := len(self._order())):
            raise ValueError(f"classes must be between first ({self.first}) and {most}")
        return self

    @property
    def is_imagenet(self) -> bool:
        return self.dataset in imagenet.SIZES

    def is_whole(self, summary: Mapping[str, Any]) -> bool:
        """False if it asks for a whole data set, and a `TaskData.summary` is of a reduced copy."""
        caps = (self.train_per_class, self.test_per_class, self.validation)
        if any(caps) or self.classes < self._available() or self.dataset not in WHOLE:
            return True
        train, test = (self.classes * count for count in WHOLE[self.dataset])
        return summary["train_images"] >= train and summary["test_images"] >= test

    def tasks(self) -> list[list[int]]:
        """The data set's own class numbers, task by task, before any seed shuffles them.

        For a user's own data only their sizes count, until it is opened.
        """
        return self._divided(self._order())

    def _divided(self, order: list[int]) -> list[list[int]]:
        ends = [0, *range(self.first, self.classes, self.increment), self.classes]
        return [order[start:end] for start, end in pairwise(ends)]

    def load(
        self, path: Path | None, progress: Progress, skip_unreadable: bool = False
    ) -> "TaskData":
        if self.dataset == OWN:
            return self._load_own(path, progress, skip_unreadable)
        wanted = [label for task in self.tasks() for label in task]
        if self.is_imagenet:
            data = imagenet.load_imagenet(self.dataset, path, wanted, self.subset)
        elif self.dataset in grocery.SCORED_ON:
            data = grocery.load_grocery(self.dataset, path, wanted)
        else:
            data = load_dataset(self.dataset, path, labels=wanted, progress=progress)
        return TaskData(self.tasks(), *self._cut(data.train, data.test, wanted), data.class_names)

    def for_seed(self, data: "TaskData", seed: int) -> "TaskData":
        """`data`, with its classes in the order in which that seed's runs meet them."""
        return replace(data, tasks=_shuffled(data.tasks, seed)) if self.order == "seed" else data

    def _load_own(self, path: Path | None, progress: Progress, skip_unreadable: bool) -> "TaskData":
        source = open_split(path, "train")
        names = class_names(source, self.subset, self.order == "natural")
        assert path is not None
        if self.classes > len(names):
            raise DataError(
                f"The protocol needs {self.classes} classes, and {path} has {len(names)}. "
                "Lower protocol.classes or leave it out."
            )
        if listed := self._listed():
            order = places(listed, names, bool(self.subset), path)[: self.classes]
        else:
            order = self.but(subset=names)._order()[: self.classes]
        reader, wanted = Reader(path, progress, skip_unreadable), [names[each] for each in order]
        train, test = read_splits(path, source, wanted, bool(self.validation), reader)
        splits = self._cut(train.split(names), test.split(names), order)
        return _OwnTaskData(self._divided(order), *splits, names, train, test)

    def _cut(self, train: Split, test: Split, wanted: list[int]) -> tuple[Split, Split]:
        """The images to train on, and those to score."""
        if self.validation:
            if np.bincount(train.labels)[wanted].min() <= self.validation:
                raise DataError(
                    f"protocol.validation = {self.validation} leaves a class nothing to train on. "
                    "Lower it."
                )
            test = _of_each_class(train, slice(-self.validation, None))
            train = _of_each_class(train, slice(-self.validation))
        return (
            _of_each_class(train, slice(self.train_per_class)),
            _of_each_class(test, slice(self.test_per_class)),
        )

    def _available(self) -> int:
        if self.subset:
            return len(self.subset)
        if self.dataset == OWN:  # the fewest that it needs, until the data is opened
            return self.classes
        if self.is_imagenet:
            return imagenet.SIZES[self.dataset]
        return grocery.N_CLASSES if self.dataset in grocery.SCORED_ON else n_classes(self.dataset)

    def _listed(self) -> list[int | str]:
        listed = self.order if isinstance(self.order, tuple) else ()
        return [each if isinstance(each, int) else canonical(each) for each in listed]

    def _order(self) -> list[int]:
        if isinstance(self.order, tuple):
            return list(range(len(self.order)) if self.dataset == OWN else map(int, self.order))
        if self.order == "natural":
            return list(range(self._available()))
        seed = _USUAL_ORDER if self.order == "seed" else self.order
        return np.random.RandomState(seed).permutation(self._available()).tolist()


@dataclass(frozen=True)
class TaskData:
    """A protocol's images. Tasks are counted from zero."""

    tasks: list[list[int]]
    train: Split
    test: Split
    names: tuple[str, ...]

    def classes(self, task: int) -> list[str]:
        return [self.names[label] for label in self.tasks[task]]

    def training(self, task: int) -> Data:
        return self._labelled(self.train, self.tasks[task])

    def testing(self, task: int) -> Data:
        """The test images of every class up to and including `task`."""
        return self._labelled(self.test, [c for labels in self.tasks[: task + 1] for c in labels])

    def summary(self) -> dict[str, int | str]:
        """Enough to tell whether two runs had the same data."""
        digest = hashlib.sha256()
        for split in (self.train, self.test):
            digest.update(self._content(split))
            digest.update(split.labels.data)
        sizes = {"train_images": len(self.train.labels), "test_images": len(self.test.labels)}
        return {**sizes, "sha256": digest.hexdigest()}

    def _content(self, split: Split) -> bytes | memoryview:
        if split.images.dtype == object:  # paths: files count as the same wherever they lie
            return repr([_name_or_size(file) for file in split.images]).encode()
        return split.images.data

    def _labelled(self, split: Split, labels: list[int]) -> Data:
        rows = np.isin(split.labels, labels)
        return split.images[rows], [self.names[label] for label in split.labels[rows]]


@dataclass(frozen=True)
class _OwnTaskData(TaskData):
    """A split's images are row numbers in its files."""

    train_files: Images
    test_files: Images

    def _content(self, split: Split) -> bytes:
        files = self.train_files if split is self.train else self.test_files
        digests = [files.digests[row] for row in split.images.tolist()]
        return b"".join([repr(self.names).encode(), *digests])

    def _labelled(self, split: Split, labels: list[int]) -> Data:
        files = self.train_files if split is self.train else self.test_files
        return Selection(files.source, split.images[np.isin(split.labels, labels)].tolist())


def _shuffled(tasks: list[list[int]], seed: int) -> list[list[int]]:
    """Few classes often fall into the same tasks, so a small seed avoids the smaller seeds'."""
    labels, taken = sorted(label for task in tasks for label in task), []
    for each in range(seed + 1) if seed < _DISTINCT_SEEDS else [seed % 2**32]:
        generator = np.random.RandomState(each)
        for _ in range(_DRAWS):
            order = iter(generator.permutation(labels).tolist())
            drawn = [list(islice(order, len(task))) for task in tasks]
            if (sets := list(map(set, drawn))) not in taken:
                break
        taken.append(sets)
    return drawn


def _of_each_class(split: Split, part: slice) -> Split:
    rows = [np.flatnonzero(split.labels == label)[part] for label in np.unique(split.labels)]
    kept = np.sort(np.concatenate(rows))
    return Split(split.images[kept], split.labels[kept])


def _name_or_size(file: str | bytes) -> str | int:
    return len(file) if isinstance(file, bytes) else Path(file).name
