"""Decode a source once, into pixels of one size."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from evenhand.config import Preprocessing
from evenhand.data.batches import decoded, ready_array, require_readable
from evenhand.data.decode import decode, decode_with_id
from evenhand.data.examples import Examples
from evenhand.data.ids import picture_id, pixel_digest
from evenhand.data.pixels import Pixels
from evenhand.data.spool import Spool
from evenhand.machine.torch_threads import most_threads
from evenhand.progress import SILENT, Progress
from evenhand.sources import Source


@dataclass(frozen=True)
class Ingested:
    """The images that could be read, and "origin: reason" for each that was `skipped`.

    `ids` are 64-bit digests of the whole pictures. `labels` is empty for a source without labels.
    """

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
    """Resize and crop every image of `source` into a temporary file in the folder `scratch`.

    An array that is already in that form is used where it lies.
    """
    pixels: Pixels
    skipped: list[str] = []
    if (ready := ready_array(source, preprocessing)) is not None:
        with warnings.catch_warnings(action="ignore"):  # The array may be read-only. We only read.
            pixels = torch.from_numpy(ready if min(ready.strides) >= 0 else ready.copy())
        ids = dict(enumerate(map(picture_id, ready)))
    else:
        pixels, ids = Spool(preprocessing.size, scratch), {}
        with progress.track("Reading images", len(source)) as advance:
            work = partial(decode_with_id, preprocessing=preprocessing)
            for row, (image, id_) in decoded(source, work, skipped, most_threads()):
                pixels.append(image)
                ids[row] = id_
                advance()
        require_readable(source, skipped, skip_unreadable)
    labels = [source.labels[row] for row in ids] if source.labels else []
    origins = list(map(source.origin, ids))
    return Ingested(pixels, torch.tensor(list(ids.values())), labels, origins, skipped)


def pixel_digests(source: Source, preprocessing: Preprocessing) -> Tensor:
    """The ids that models of formats 1 and 2 gave to the images that can be read."""
    images = decoded(source, partial(decode, preprocessing=preprocessing), [], most_threads())
    return torch.tensor([pixel_digest(image) for _, image in images], dtype=torch.int64)


def labelled(images: Ingested, classes: Sequence[str]) -> Examples:
    index = {name: label for label, name in enumerate(classes)}
    labels = torch.tensor([index[name] for name in images.labels])
    return Examples(labels, images.ids, images.pixels)
