"""What a data set's files are read into, whichever way they are laid out."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evenhand.errors import DataError


@dataclass(frozen=True)
class Split:
    images: np.ndarray
    """uint8, N×H×W×C, or a vector of the files' paths or contents."""
    labels: np.ndarray
    """The official class indices."""


@dataclass(frozen=True)
class PublicData:
    train: Split
    test: Split
    class_names: tuple[str, ...] = ()
    """Of all the data set's classes, by official index, whichever of them were loaded."""


class Layout(NamedTuple):
    """`read` takes the files of one folder that match `file_name`. Some may be missing."""

    summary: str
    file_name: re.Pattern[str]
    read: Callable[[list[Path]], PublicData]


@contextmanager
def reading(file: Path) -> Iterator[None]:
    """Blame `file` for whatever a decoder raises. Bad bytes can provoke nearly any exception."""
    try:
        yield
    except DataError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"it is damaged ({error})"
        raise DataError(f"Cannot read {file}: {cause}. Copy or download it again.") from error
