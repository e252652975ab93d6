"""Pixels in a model's folder: PNG images in Parquet files, written once and read by row."""

import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from numpy.typing import NDArray
from PIL.Image import fromarray
from PIL.PngImagePlugin import PngImageFile, PngInfo
from torch import Tensor

from evenhand.data.ids import COPY_OF, copy_of, pixel_digest
from evenhand.data.pixels import Pixels, chunks, positions_by_key, sources
from evenhand.errors import ModelError
from evenhand.store.folder import ModelFolder

FOLDER = "pixels"
FILE_BYTES = 2**25  # a file is built in memory, and ends once it has this much
ROW_GROUP_BYTES = 2**16  # of pixels. A row is read with the rest of its group

Place = tuple[str, int]  # a file, and a row of it


@dataclass(frozen=True)
class PixelFile:
    """Nothing is opened until a row is asked for. Then the file's checksum is checked, once."""

    folder: ModelFolder
    name: str
    count: int
    shape: tuple[int, ...]  # of an image

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, rows: Tensor, /) -> Tensor:
        images = np.empty((len(rows), *self.shape), np.uint8)
        if len(rows):
            per_group = self._metadata.row_group(0).num_rows
            with _opened(self.folder.file_path(self.name), self._metadata) as file:
                for group, positions in positions_by_key(rows // per_group):
                    cells = file.read_row_group(group, ["png"], use_threads=False)["png"]
                    for at, row in zip(positions.tolist(), rows[positions].tolist(), strict=True):
                        png = io.BytesIO(cells[row % per_group].as_py())
                        images[at] = np.asarray(PngImageFile(png))
        return torch.from_numpy(images)

    @cached_property
    def _metadata(self) -> Any:
        with _opened(self.folder.checked_path(self.name)) as file:
            return file.metadata


class PixelWriter:
    """Gives images their places in the folder, and writes only those that it does not yet hold."""

    def __init__(self, folder: ModelFolder) -> None:
        self.folder = folder
        self.counts: dict[str, int] = {}  # the rows of each file that a place is in
        self._waiting: dict[int, bytes] = {}  # PNG images, by the digest of their pixels
        self._whole: set[str] = set()

    def write(self, pixels: Pixels) -> list[Place]:
        places: dict[int, Place] = {}
        unplaced = [torch.arange(0)]
        for store, rows, positions in sources(pixels, torch.arange(len(pixels))):
            if isinstance(store, PixelFile) and store.folder == self.folder:
                self.counts[store.name] = store.count
                pairs = zip(positions.tolist(), rows.tolist(), strict=True)
                places |= {position: (store.name, row) for position, row in pairs}
            else:
                unplaced.append(positions)
        others = torch.cat(unplaced).sort().values
        digests = list(self._store(pixels, others))
        places |= {at: self._held[key] for at, key in zip(others.tolist(), digests, strict=True)}
        return [places[position] for position in range(len(pixels))]

    def _store(self, pixels: Pixels, rows: Tensor) -> Iterator[int]:
        """See that the folder holds these images, and give the digest of each."""
        per_group = max(1, ROW_GROUP_BYTES // pixels[rows[:0]].shape[1:].numel())
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for chunk in chunks(pixels, rows):
                images = [(pixel_digest(image), image) for image in pixels[chunk].numpy()]
                new = {key: image for key, image in images if not self._holds(key)}
                self._waiting.update(zip(new, pool.map(as_png, new.values()), strict=True))
                if sum(map(len, self._waiting.values())) >= FILE_BYTES:
                    self._flush(per_group)
                yield from (key for key, _ in images)
        self._flush(per_group)

    def _flush(self, per_group: int) -> None:
        if not self._waiting:
            return
        ids, images = pa.array(self._waiting, pa.int64()), pa.array(self._waiting.values())
        name = _write(self.folder, pa.table({"id": ids, "png": images}), per_group)
        self._held.update({key: (name, row) for row, key in enumerate(self._waiting)})
        self.counts[name], self._waiting = len(self._waiting), {}
        self._whole.add(name)

    def _holds(self, digest: int) -> bool:
        if digest in self._held and (name := self._held[digest][0]) not in self._whole:
            try:
                self.folder.checked_path(name)
            except ModelError:  # so its images are written again
                for key in [key for key, place in self._held.items() if place[0] == name]:
                    del self._held[key]
            else:
                self._whole.add(name)
        return digest in self._held or digest in self._waiting

    @cached_property
    def _held(self) -> dict[int, Place]:
        """The images of every version, since one that was rolled back may come again."""
        found: dict[int, Place] = {}
        for path in sorted((self.folder.path / FOLDER).glob("*.parquet")):
            with suppress(OSError, pa.ArrowException, KeyError), _opened(path) as file:
                ids = file.read(["id"], use_threads=False)["id"].to_pylist()
                self.counts[name := f"{FOLDER}/{path.name}"] = len(ids)
                found |= {key: (name, row) for row, key in enumerate(ids)}
        return found


def copy_rows(folder: ModelFolder, name: str, kept: NDArray[np.bool_]) -> str:
    """Write a file with only the `kept` images of the file `name`."""
    file = pq.ParquetFile(pa.BufferReader(folder.read_file(name)))
    per_group = file.metadata.row_group(0).num_rows
    return _write(folder, file.read(use_threads=False).filter(kept).combine_chunks(), per_group)


@contextmanager
def _opened(path: Path, metadata: Any = None) -> Iterator[Any]:
    with path.open("rb") as file:  # pyarrow itself opens only a path that is valid UTF-8
        yield pq.ParquetFile(file, metadata=metadata, pre_buffer=False)


def _write(folder: ModelFolder, table: Any, per_group: int) -> str:
    pq.write_table(
        table,
        content := io.BytesIO(),
        row_group_size=per_group,
        compression="none",
        use_dictionary=False,
        write_statistics=False,
    )
    return folder.write_table(FOLDER, content.getvalue())


def as_png(image: NDArray[np.uint8], original: int | None = None) -> bytes:
    """With the id of its `original`, the file stands for that picture wherever it is read."""
    text = PngInfo()
    if original is not None:
        text.add_text(COPY_OF, copy_of(original, image))
    fromarray(image).save(content := io.BytesIO(), "PNG", compress_level=1, pnginfo=text)
    return content.getvalue()
