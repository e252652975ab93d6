"""Decode a source once, into pixels of one size."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evenhand.config import Preprocessing
from evenhand.data.pixels import Pixels
from evenhand.data.sources import Source
from evenhand.progress import SILENT, Progress


@dataclass(frozen=True)
class Ingested:
    pixels: Pixels
    ids: Tensor
    labels: list[str]
    origins: list[str]
    skipped: list[str]


def ingest(
    source: Source,
    preprocessing: Preprocessing,
    *,
    scratch: Path | None = None,
    skip_unreadable: bool = False,
    progress: Progress = SILENT,
) -> Ingested:
    pixels = torch.as_tensor(source.batch)
    assert pixels.shape[1:] == (preprocessing.size, preprocessing.size, 3)
    ids = torch.tensor([_digest(image) for image in pixels.numpy()])
    origins = [source.origin(i) for i in range(len(source))]
    return Ingested(pixels, ids, list(source.labels), origins, [])


def _digest(image: NDArray[np.uint8]) -> int:
    return int.from_bytes(hashlib.sha256(image.tobytes()).digest()[:8], signed=True)
