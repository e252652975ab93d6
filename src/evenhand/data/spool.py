"""Pixels on disk, so that memory does not grow with the number of images."""

import math
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evenhand.errors import DataError


class Spool:
    """Images of `size`×`size`×3 in an unnamed file, which even a killed process leaves no trace of.

    It is read and not mapped, because mapped pages count as the memory of the process.
    """

    def __init__(self, size: int, scratch: Path | None = None) -> None:
        self._shape = (size, size, 3)
        self._image_bytes = math.prod(self._shape)
        self._count = 0
        self._lock = threading.Lock()
        with self._writing(scratch):
            self._folder = scratch or Path(tempfile.gettempdir())
            self._folder.mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, image: NDArray[np.uint8]) -> None:
        assert image.shape == self._shape
        left = memoryview(image.tobytes())
        with self._lock, self._writing(self._folder):
            self._file.seek(self._count * self._image_bytes)
            while left:
                left = left[self._file.write(left) :]
            self._count += 1

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, rows: Tensor, /) -> Tensor:
        images = np.empty((len(rows), *self._shape), np.uint8)
        positions = range(self._count)
        for image, row in zip(images, rows.tolist(), strict=True):
            image.data.cast("B")[:] = self._read(positions[row] * self._image_bytes)
        return torch.from_numpy(images)

    def _read(self, offset: int) -> bytes:
        if hasattr(os, "pread"):  # Forked workers share the file's position, so leave it alone.
            return os.pread(self._file.fileno(), self._image_bytes, offset)
        with self._lock:
            self._file.seek(offset)
            return self._file.read(self._image_bytes)

    @contextmanager
    def _writing(self, folder: Path | None) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DataError(
                f"Cannot keep the decoded images in {folder or 'the temporary folder'}: "
                f"{error.strerror}. They need a writable disk with "
                f"{self._image_bytes / 1000:,.0f} MB free for every 1,000 images."
            ) from error
