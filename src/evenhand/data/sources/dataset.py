"""A PyTorch data set of (image, label), map-style or iterable."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

from torch.utils.data import IterableDataset, Subset

from evenhand.data.names import canonical_at
from evenhand.data.sources.formats import UnreadableError
from evenhand.data.sources.source import Listed, Picture, Source, Stream
from evenhand.errors import DataError


def open_dataset(dataset: Any) -> Source:
    """In general a data set gives labels only with images, so this reads it through once."""
    indexed = hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
    if indexed and not isinstance(dataset, IterableDataset):
        return Indexed(dataset)
    if not isinstance(dataset, Iterable):
        raise DataError(
            "Data is a folder, a CSV or Parquet file, a Dataset of (image, label) or "
            f"(images, labels), but got {type(dataset).__name__}."
        )
    if hasattr(dataset, "__next__"):  # An iterator cannot be read again, so its images are held.
        pairs = [_pair(dataset, i, item) for i, item in enumerate(dataset)]
        return Listed([picture for picture, _ in pairs], [label for _, label in pairs])
    return Streamed(dataset)


class Indexed(Source):
    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset
        if (targets := _targets(dataset)) is not None:
            self.labels = [_name(dataset, i, target) for i, target in enumerate(targets)]
        else:
            self.labels = [_pair(dataset, i, dataset[i])[1] for i in range(len(dataset))]

    def read(self, rows: Sequence[int]) -> Stream:
        return ((row, self._picture(row)) for row in rows)

    def _picture(self, row: int) -> Picture | UnreadableError:
        try:
            picture, label = _pair(self.dataset, row, self.dataset[row])
        except OSError as error:
            return UnreadableError(str(error))
        if label != self.labels[row]:
            raise DataError(f"Item {row} of the data set changed its label. Make it repeatable.")
        return picture


class Streamed(Source):
    def __init__(self, dataset: Iterable[Any]) -> None:
        self.dataset = dataset
        self.labels = [_pair(dataset, i, item)[1] for i, item in enumerate(dataset)]

    def read(self, rows: Sequence[int]) -> Stream:
        # A stream may be shuffled anew, so each picture takes the next free row of its own class.
        free: dict[str, deque[int]] = defaultdict(deque)
        for row in rows:
            free[self.labels[row]].append(row)
        seen: Counter[str] = Counter()
        for i, item in enumerate(self.dataset):
            picture, label = _pair(self.dataset, i, item)
            seen[label] += 1
            if free[label]:
                yield free[label].popleft(), picture
        if seen != Counter(self.labels):
            raise DataError(
                "The data set gave other items when it was read a second time. "
                "Make it repeatable, or give list(dataset)."
            )


def _pair(dataset: Any, i: int, item: Any) -> tuple[Picture, str]:
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise DataError(
            f"Item {i} of the data set is not a pair (image, label), but {item!r:.60}. "
            "Data without labels can only be predicted."
        )
    return item[0], _name(dataset, i, item[1])


def _name(dataset: Any, i: int, label: Any) -> str:
    while isinstance(dataset, Subset):
        dataset = dataset.dataset
    classes = getattr(dataset, "classes", None)
    if getattr(label, "shape", None) in ((), (1,)):
        label = label.item()
    if classes is not None and isinstance(label, Integral):
        if int(label) not in range(len(classes)):
            raise DataError(
                f"Item {i} has the label {label}, but the data set's `classes` has only "
                f"{len(classes)} names. Number the labels from 0, in the order of `classes`."
            )
        label = classes[int(label)]
    return canonical_at(f"Item {i} of the data set", label)


def _targets(dataset: Any) -> Sequence[Any] | None:
    """The labels that torchvision's own data sets list, which saves decoding their images twice."""
    if type(dataset) is Subset:
        targets = _targets(dataset.dataset)
        return None if targets is None else [targets[i] for i in dataset.indices]
    listed = type(dataset).__module__.startswith("torchvision.") and hasattr(dataset, "targets")
    return dataset.targets if listed and dataset.target_transform is None else None
