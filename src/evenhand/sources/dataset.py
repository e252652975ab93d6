"""A PyTorch or Hugging Face data set, map-style or iterable. What it gives is the truth.

An item is `(image, label)`, a longer tuple or a dict. A whole number is named by the data set that
gave it, which is found through any `Subset`, `ConcatDataset` or `ChainDataset`:

1. by its `classes`, or the `ClassLabel` in its `features`, or else by its digits;
2. a `target_transform` that only renumbers changes no name. One that joins classes is refused.
"""

import os
from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from PIL.Image import Image
from torch.utils.data import (
    ChainDataset,
    ConcatDataset,
    DataLoader,
    Dataset,
    IterableDataset,
    Subset,
)

from evenhand.data.formats import UnreadableError, has_picture_suffix
from evenhand.data.names import canonical_at
from evenhand.errors import DataError, warn
from evenhand.sources.arrays import as_picture, is_content
from evenhand.sources.source import Listed, Picture, Source, Stream
from evenhand.sources.table.rows import IMAGE, LABEL, headed

_IMAGE_KEYS = (*IMAGE[:2], ("pixelvalues", "images", "x", "input", "inputs", "data", "jpg", "png"))
_LABEL_KEYS = (LABEL[0], [*(key for group in LABEL for key in group), "targets", "cls"])
# torchvision's `__getitem__`s that do no more than look a label up, and the list that each reads.
_LISTS = {
    "torchvision.datasets.folder.DatasetFolder.__getitem__": "samples",
    "torchvision.datasets.cifar.CIFAR10.__getitem__": "targets",
    "torchvision.datasets.mnist.MNIST.__getitem__": "targets",
}
_SAY_NAMES = "Give a target_transform that returns each class's name."


class Item(NamedTuple):
    image: Any
    label: Any
    key: str | int | None = None  # where the label was, if the item is more than a pair
    namer: Any = None  # the data set whose numbering the label is in


def open_dataset(dataset: Any) -> Source:
    """In general a data set gives labels only with images, so this reads it through once."""
    if isinstance(dataset, DataLoader) and dataset.batch_sampler is not None:
        raise DataError("A DataLoader gives batches. Give its data set: loader.dataset.")
    if isinstance(dataset, Mapping) and dataset and all(isinstance(key, str) for key in dataset):
        raise DataError(
            f"The data is a dict of {', '.join(list(dataset)[:10])}. If those are splits, give "
            f"one, as in data[{next(iter(dataset))!r}]. If they are columns, give (images, labels)."
        )
    if hasattr(dataset, "iterrows"):
        raise DataError('For a data frame give two columns, as in (frame["path"], frame["label"]).')
    indexed = hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
    if indexed and not isinstance(dataset, IterableDataset):
        return Indexed(dataset)
    if not isinstance(dataset, Iterable):
        raise DataError(
            "Data is a folder, a table, a Dataset of (image, label) or (images, labels), "
            f"but got {type(dataset).__name__}."
        )
    if hasattr(dataset, "__next__"):  # An iterator cannot be read again, so its images are held.
        items = [item._replace(image=as_picture(item.image)) for item in _stream(dataset)]
        return Listed([item.image for item in items], _labels(items))
    return Streamed(dataset)


class Indexed(Source):
    def __init__(self, dataset: Any) -> None:
        self.dataset, self.items = dataset, []
        for row in range(len(dataset)):
            try:
                self.items.append(_without_pixels(dataset, row))
            except (OSError, IndexError) as error:
                raise DataError(
                    f"Item {row} of the data set's {len(dataset):,} cannot be read, and so its "
                    f"label is not known: {error}. Repair it, or leave it out with a Subset."
                ) from error
        self.labels = _labels(self.items)

    def origin(self, i: int) -> str:
        return os.fspath(self.items[i].image or super().origin(i))

    def read(self, rows: Sequence[int]) -> Stream:
        return ((row, self.items[row].image or self._picture(row)) for row in rows)

    def _picture(self, row: int) -> Picture | UnreadableError:
        try:
            item = _unpack(row, self.dataset[row])
        except OSError as error:
            return UnreadableError(str(error))
        if item.label != self.items[row].label:
            raise DataError(f"Item {row} of the data set changed its label. Make it repeatable.")
        return as_picture(item.image)


class Streamed(Source):
    def __init__(self, dataset: Iterable[Any]) -> None:
        self.dataset = dataset
        items = [item._replace(image=None) for item in _stream(dataset)]
        self.labels = _labels(items)
        self._names = dict(zip(((id(i.namer), i.label) for i in items), self.labels, strict=True))

    def read(self, rows: Sequence[int]) -> Stream:
        # A stream may be shuffled anew, so each picture takes the next free row of its own class.
        free: dict[str | None, deque[int]] = defaultdict(deque)
        for row in rows:
            free[self.labels[row]].append(row)
        seen: Counter[str | None] = Counter()
        for item in _stream(self.dataset):
            label = self._names.get((id(item.namer), item.label))
            seen[label] += 1
            if free[label]:
                yield free[label].popleft(), as_picture(item.image)
        if seen != Counter(self.labels):
            raise DataError(
                "The data set gave other items when it was read a second time. "
                "Make it repeatable, or give list(dataset)."
            )


def _stream(dataset: Any) -> Iterator[Item]:
    chained = getattr(type(dataset), "__iter__", None) is ChainDataset.__iter__
    if chained and not hasattr(dataset, "classes"):
        for part in dataset.datasets:
            yield from _stream(part)
    else:
        yield from (_unpack(i, item)._replace(namer=dataset) for i, item in enumerate(dataset))


def _without_pixels(dataset: Any, row: int) -> Item:
    """Its image is a path where the data set would only open that file, and otherwise None."""
    getitem = type(dataset).__getitem__
    plain = getitem in (Subset.__getitem__, ConcatDataset.__getitem__)
    if plain or (isinstance(dataset, Subset | ConcatDataset) and not hasattr(dataset, "classes")):
        if isinstance(dataset, Subset):
            item = _without_pixels(dataset.dataset, int(dataset.indices[row]))
        else:
            part = bisect_right(ends := dataset.cumulative_sizes, at := row % len(dataset))
            item = _without_pixels(dataset.datasets[part], at - (part and ends[part - 1]))
        if not plain and (own := _unpack(row, dataset[row])).label != item.label:
            if not (isinstance(own.label, Integral) and _classes(item.namer, item.key)):
                return own._replace(image=None, namer=dataset)
            raise DataError(
                f"{type(dataset).__name__} changes the labels of the data set that it wraps. "
                "Set `classes` on it, to the names in the order of its own labels."
            )
        if hasattr(dataset, "classes") and not hasattr(item.namer, "classes"):
            item = item._replace(namer=dataset)
        return item if plain else item._replace(image=None)

    owner = f"{getattr(getitem, '__module__', '')}.{getattr(getitem, '__qualname__', '')}"
    if (listed := _LISTS.get(owner)) is None:
        item = _unpack(row, dataset[row])
        path = item.image if isinstance(item.image, str | os.PathLike) else None
        return item._replace(image=path, namer=dataset)
    entry = getattr(dataset, listed)[row]
    path, label = (None, _plain(entry)) if listed == "targets" else entry
    loader = getattr(getattr(dataset, "loader", None), "__name__", None)
    as_on_disk = loader in ("default_loader", "pil_loader") and dataset.transform is None
    label = label if dataset.target_transform is None else dataset.target_transform(label)
    return Item(path if as_on_disk else None, _plain(label), namer=dataset)


def _unpack(i: int, item: Any) -> Item:
    """torchvision's pair, a longer tuple like Avalanche's, or Hugging Face's dict."""
    if len(fields := getattr(item, "_fields", ())) > 2 and headed(fields, _LABEL_KEYS):
        item = item._asdict()
    if isinstance(item, Mapping):
        return _from_dict(i, item)
    if isinstance(item, tuple | list) and len(item) == 2:
        return Item(item[0], _plain(item[1]))
    if isinstance(item, tuple | list):
        # What else comes along is an index before the image, or a task, path or view after it.
        pixels = [place for place, value in enumerate(item) if _holds_pixels(value)]
        first = min(pixels, default=int(bool(item) and isinstance(item[0], int)))
        for place, value in list(enumerate(item))[first + 1 :]:
            is_path = isinstance(value, Path) or (
                isinstance(value, str) and has_picture_suffix(value)
            )
            if place not in pixels and not is_path:
                return Item(item[first], _plain(value), place)
    raise DataError(
        f"Item {i} of the data set is not a pair (image, label), nor a longer tuple or a dict "
        f"with both, but {item!r:.60}. Data without labels can only be predicted."
    )


def _from_dict(i: int, item: Mapping[Any, Any]) -> Item:
    def named(keys: list[str], groups: Sequence[Sequence[str]]) -> list[str]:
        return [keys[place] for place in headed(keys, groups)]

    keys = [key for key in item if isinstance(key, str)]
    pixels = [key for key in keys if _holds_pixels(item[key])]
    images = named(pixels, _IMAGE_KEYS) or pixels or named(keys, IMAGE[:2])
    labels = named(keys, _LABEL_KEYS)
    for name, found in ("image", images), ("label", labels):
        if len(found) != 1:
            raise DataError(
                f"Item {i} of the data set has {'several' if found else 'no'} {name} keys among "
                f"{', '.join(keys)}. Name exactly one of them {name!r}."
            )
    image = item[images[0]]
    if isinstance(image, Mapping):  # Hugging Face's image that is not decoded
        image = image.get("bytes") or image.get("path")
    return Item(image, _plain(item[labels[0]]), labels[0])


def _holds_pixels(value: Any) -> bool:
    if isinstance(value, Mapping):
        return "bytes" in value
    return isinstance(value, Image) or is_content(value) or getattr(value, "ndim", 0) > 1


def _plain(label: Any) -> Any:
    label = label.item() if getattr(label, "shape", None) in ((), (1,)) else label
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _labels(items: Sequence[Item]) -> list[str]:
    """Each item's class. Every data set that was joined has its own numbering."""
    groups: dict[int, list[int]] = defaultdict(list)
    for row, item in enumerate(items):
        if isinstance(item.label, Integral):
            groups[id(item.namer)].append(row)
    labels, named, unnamed = [item.label for item in items], set[int](), set[int]()
    for rows in groups.values():
        used = {labels[row] for row in rows}
        names = _names(items[rows[0]].namer, items[rows[0]].key, used)
        (named if names else unnamed).update(used)
        for row in rows if names else ():
            labels[row] = names[labels[row]]
    if shared := named & unnamed:
        raise DataError(
            f"One part of the data set names the label {min(shared)}, and another does not. "
            "Set `classes` on each part, to the names in the order of its labels."
        )
    found = [canonical_at(f"Item {i} of the data set", label) for i, label in enumerate(labels)]
    if items and isinstance(items[0].key, int) and len(found) == len(set(found)) > 2:
        warn(
            f"The label is taken from position {items[0].key} of each item, and no two items have "
            "the same. If that is an index or an id, give items that start with (image, label)."
        )
    return found


def _names(dataset: Any, key: object, used: set[int]) -> Mapping[int, Any]:
    """The names for the labels that `dataset` gave. With none, they stay numbers."""
    if not (names := _classes(dataset, key)):
        if any(hasattr(inner, "classes") for inner in _wrapped(dataset)):
            warn(
                f"{type(dataset).__name__} has no `classes`, so its classes are named by their "
                "numbers, and equal numbers are one class. To use the names of what it wraps, set "
                "`classes` on it."
            )
        return {}
    names = _after_transform(dataset, names, used)
    if used <= names.keys():
        return names
    if used <= {name for name in names.values() if isinstance(name, Integral)}:
        return {}  # `classes` lists the labels themselves
    raise DataError(
        f"The data set gives the label {min(used)}, which names no class, so this is data without "
        "labels. Give a split that is labelled."
        if min(used) < 0
        else f"The data set gives the label {min(used - names.keys())}, but its `classes` has only "
        f"{len(names)} names. Number the labels from 0, in the order of `classes`."
    )


def _classes(dataset: Any, key: object) -> Mapping[int, Any]:
    binary = getattr(dataset, "_target_types", None) == ["binary-category"]  # OxfordIIITPet's
    classes = getattr(dataset, "bin_classes" if binary else "classes", None)
    if classes is None and isinstance(features := getattr(dataset, "features", None), Mapping):
        if key not in features and len(found := headed(list(features), LABEL)) == 1:
            key = list(features)[found[0]]  # a transform has renamed it, as to "labels"
        feature = features.get(key)  # A list of labels holds its own.
        classes = getattr(getattr(feature, "feature", feature), "names", None)
    if isinstance(classes, Mapping):
        numbered = all(isinstance(number, Integral) for number in classes)
        return classes if numbered else {number: name for name, number in classes.items()}
    if classes is None or not hasattr(classes, "__getitem__"):  # such as their count
        return {}
    # ImageNet has a tuple of synonyms for each class.
    listed = [", ".join(n) if isinstance(n, tuple | list) else _plain(n) for n in classes]
    return _as_filed(dataset, listed) or dict(enumerate(listed))


def _as_filed(dataset: Any, classes: list[Any]) -> dict[int, Any]:
    """By an `ImageFolder`'s folders or by `class_to_idx`, unless `classes` are the user's own."""
    known = getattr(dataset, "class_to_idx", None)
    if not isinstance(known, Mapping) or set(known) != set(classes):
        return {}
    with suppress(AttributeError, TypeError, ValueError):
        root = os.fspath(dataset.root).rstrip(os.sep) + os.sep
        filed = {(n, str(p).removeprefix(root).partition(os.sep)[0]) for p, n in dataset.samples}
        folders = {folder for _, folder in filed}
        if len(dict(filed)) == len(folders) == len(filed) and folders <= known.keys():
            return dict(filed)
    untouched = [known[name] for name in sorted(known)] == list(range(len(known)))
    untouched &= getattr(dataset, "target_transform", None) is None
    return {} if untouched else {known[name]: name for name in reversed(classes)}


def _after_transform(dataset: Any, names: Mapping[int, Any], used: set[int]) -> Mapping[int, Any]:
    """`classes` count before the `target_transform`, unless the user has replaced torchvision's."""
    transform = getattr(dataset, "target_transform", None)
    known = set(getattr(dataset, "class_to_idx", None) or ())
    if transform is None or (known and _spelled_out(getattr(dataset, "classes", ())) != known):
        return names
    given: dict[Any, list[Any]] = defaultdict(list)
    for number, name in sorted(names.items()):
        with suppress(LookupError, ValueError):  # It may know only the classes of one task.
            given[_plain(transform(number))].append(name)
    if joined := [number for number in sorted(used) if len(given[number]) > 1]:
        raise DataError(
            f"The target_transform gives {' and '.join(map(repr, given[joined[0]][:3]))} "
            f"the one label {joined[0]}, which has no name. {_SAY_NAMES}"
        )
    after = {number: each[0] for number, each in given.items() if each}
    ours = known or type(dataset).__module__.startswith("torchvision.")
    if not ours and any(after.get(number) != names.get(number) for number in used):
        raise DataError(
            "The data set's target_transform changes its labels, and its `classes` may be in the "
            f"order before or after that. {_SAY_NAMES}"
        )
    return after


def _spelled_out(classes: Iterable[Any]) -> set[Any]:
    return {name for each in classes for name in (each if isinstance(each, tuple) else [each])}


def _wrapped(dataset: Any, depth: int = 4) -> Iterator[Any]:
    parts = dataset.datasets if isinstance(dataset, ConcatDataset) else None
    for inner in parts or getattr(dataset, "__dict__", {}).values():
        if depth and isinstance(inner, Dataset):
            yield from (inner, *_wrapped(inner, depth - 1))
