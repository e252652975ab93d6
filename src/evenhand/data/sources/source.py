"""What every kind of data is opened as."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Source:
    batch: Any
    labels: Sequence[str]

    def __len__(self) -> int:
        return len(self.batch)

    def origin(self, i: int) -> str:
        return f"image {i}"
