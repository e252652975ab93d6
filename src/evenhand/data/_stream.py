"""Decode a source a batch at a time, so that memory does not grow with it."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch

from evenhand.config import Preprocessing
from evenhand.data.ingest import (
    Ingested,
    _decoded,
    _digest,
    _ingested,
    _ready_tensor,
    _require_readable,
)
from evenhand.data.sources import Source


def stream(
    source: Source, preprocessing: Preprocessing, batch_size: int, skip_unreadable: bool
) -> Iterator[Ingested]:
    """What `ingest` gives, in batches. Each has the images that were skipped since the last.

    Without `skip_unreadable`, the batches end at the first such image, and the rest of the source
    is only searched for others, so that the error names them all.
    """
    ready = _ready_tensor(source, preprocessing)
    pictures, skipped, told = source.read(range(len(source))), list[str](), 0
    empty = torch.empty(0, preprocessing.size, preprocessing.size, 3, dtype=torch.uint8)
    for start in range(0, len(source), batch_size):
        if ready is None:
            images = dict(_decoded(source, islice(pictures, batch_size), preprocessing, skipped))
        else:
            images = dict(enumerate(ready[start : start + batch_size].numpy(), start))
        if images and (skip_unreadable or not skipped):
            pixels = torch.from_numpy(np.stack(list(images.values())))
            ids = {row: _digest(image) for row, image in images.items()}
            yield _ingested(source, pixels, ids, skipped[told:])
            told = len(skipped)
    if ready is None:
        next(pictures, None)  # a source may have checks to make at its end
    _require_readable(source, skipped, skip_unreadable)
    if skipped[told:]:
        yield _ingested(source, empty, {}, skipped[told:])
