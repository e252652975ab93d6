"""A source decoded by a pool of threads, with NumPy and Pillow alone."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from evenhand.data.decode import Geometry, decode, decode_with_id
from evenhand.data.formats import UnreadableError
from evenhand.data.ids import picture_id
from evenhand.errors import DataError
from evenhand.machine.out_of_memory import explaining_memory
from evenhand.sources.source import Picture, Source, Stream

T = TypeVar("T")

MAX_THREADS = 8  # Each may hold a whole photo.
_FEWER_THREADS = (
    "The image is not at fault. Each thread holds a whole photo, so lower OMP_NUM_THREADS, "
    "or scale the largest photos down."
)


@dataclass(frozen=True)
class Batch:
    images: dict[int, NDArray[np.uint8]]  # by their rows in the source
    skipped: list[str]  # "origin: reason" for each that was skipped since the last batch
    ids: dict[int, int]  # by row, if they were asked for


def batches(
    source: Source,
    preprocessing: Geometry,
    batch_size: int,
    skip_unreadable: bool,
    threads: int,
    ids: bool = False,
) -> Iterator[Batch]:
    """Only the last may have no images. The `ids` cost a large JPEG a second decoding, in full.

    Without `skip_unreadable`, the batches end at the first such image, and the rest of the source
    is only searched for others, so that the error names them all.
    """

    def work(picture: Picture) -> tuple[NDArray[np.uint8], int]:
        if ids:
            return decode_with_id(picture, preprocessing)
        return decode(picture, preprocessing), 0

    if (ready := ready_array(source, preprocessing)) is not None:
        for start in range(0, len(ready), batch_size):
            images = dict(enumerate(ready[start : start + batch_size], start))
            yield Batch(images, [], {row: picture_id(images[row]) for row in images if ids})
        return
    pictures, skipped, told = source.read(range(len(source))), list[str](), 0
    for _ in range(0, len(source), batch_size):
        found = dict(decoded(source, work, skipped, threads, islice(pictures, batch_size)))
        if found and (skip_unreadable or not skipped):
            images = {row: image for row, (image, _) in found.items()}
            yield Batch(images, skipped[told:], {row: found[row][1] for row in found if ids})
            told = len(skipped)
    next(pictures, None)  # a source may have checks to make at its end
    require_readable(source, skipped, skip_unreadable)
    if skipped[told:]:
        yield Batch({}, skipped[told:], {})


def ready_array(source: Source, preprocessing: Geometry) -> NDArray[np.uint8] | None:
    """The source's own array, if decoding would change nothing in it."""
    size = preprocessing.size
    array = source.as_array() if preprocessing.resize == size else None
    if array is None or not len(array) or array.shape[1:] != (size, size, 3):
        return None
    if not str(array.dtype).endswith("uint8"):  # NumPy's or torch's
        return None
    return array if isinstance(array, np.ndarray) else array.numpy(force=True)


def require_readable(source: Source, skipped: list[str], skip_unreadable: bool) -> None:
    listing = "".join(f"\n  {line}" for line in skipped)
    if not len(source):
        raise DataError("There are no images to read.")
    if len(skipped) == len(source):
        raise DataError(f"No image can be read, so --skip-unreadable would leave none:{listing}")
    if skipped and not skip_unreadable:
        raise DataError(
            f"{len(skipped):,} of {len(source):,} images cannot be read:{listing}\n"
            "Repair or remove them, or go on without them with --skip-unreadable."
        )


def decoded(
    source: Source,
    work: Callable[[Picture], T],
    skipped: list[str],
    threads: int,
    pictures: Stream | None = None,
) -> Iterator[tuple[int, T]]:
    """Each row, in order, with what `work` makes of its picture. Unreadable ones go in `skipped`.

    `pictures` is a part of what the source reads, if not all is wanted.
    """

    def run(picture: Picture | UnreadableError) -> T:
        if isinstance(picture, DataError):
            raise picture
        return work(picture)

    threads, pictures = min(threads, MAX_THREADS), pictures or source.read(range(len(source)))
    with warnings.catch_warnings(), ThreadPoolExecutor(threads) as pool:
        warnings.filterwarnings("ignore", module=r"PIL\.")  # About metadata, and naming no file.
        started = ((row, pool.submit(run, picture)) for row, picture in pictures)
        ahead = deque(islice(started, 2 * threads))
        while ahead:
            ahead.extend(islice(started, 1))
            row, decoding = ahead.popleft()
            try:
                with explaining_memory(f"decoding {source.origin(row)}", _FEWER_THREADS):
                    image = decoding.result()
            except UnreadableError as error:
                skipped.append(f"{source.origin(row)}: {error}")
            except DataError as error:
                raise DataError(f"{source.origin(row)}: {error}") from None
            else:
                yield row, image
