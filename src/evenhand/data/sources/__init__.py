"""Data as people have it, opened as a list of pictures that nothing has decoded yet."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from evenhand.data.names import canonical
from evenhand.data.sources.source import Source

__all__ = ["Data", "Inputs", "Source", "open_labelled", "open_unlabelled"]

Data: TypeAlias = Any
Inputs: TypeAlias = Any


def open_labelled(data: Data, classes: Sequence[str] | None = None) -> Source:
    images, labels = data
    names = [canonical(label) for label in labels]
    if classes is None:
        return Source(images, names)
    wanted = set(map(canonical, classes))
    rows = [i for i, name in enumerate(names) if name in wanted]
    return Source(images[rows], [names[i] for i in rows])


def open_unlabelled(items: Inputs) -> Source:
    return Source(items, [])
