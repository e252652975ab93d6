"""MNIST's format: a file of images and one of labels for each split, gzipped or not."""

import gzip
import re
import struct
from pathlib import Path

import numpy as np

from evenhand.datasets.layout import Layout, PublicData, Split, reading

_GZIP_MAGIC = b"\x1f\x8b"
_UNSIGNED_BYTES = b"\x00\x00\x08"


def _read(files: list[Path]) -> PublicData:
    return PublicData(_split(files, "train"), _split(files, "t10k"))


def _split(files: list[Path], prefix: str) -> Split:
    images = _array(files, f"{prefix}-images", 3)
    return Split(images[..., None], _array(files, f"{prefix}-labels", 1))


def _array(files: list[Path], stem: str, rank: int) -> np.ndarray:
    usual = files[0].with_name(f"{stem}-idx{rank}-ubyte.gz")
    with reading(file := next((file for file in files if file.name.startswith(stem)), usual)):
        content = file.read_bytes()
        # The content decides, since a browser may unpack a download and keep its name.
        if content.startswith(_GZIP_MAGIC):
            content = gzip.decompress(content)
        if not content.startswith(_UNSIGNED_BYTES + bytes([rank])):
            raise ValueError(f"it does not begin as an idx{rank}-ubyte file does")
        shape = struct.unpack_from(f">{rank}I", content, 4)
        return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape)


IDX = Layout(
    "IDX files (train-images-idx3-ubyte.gz, ...)",
    # Some archive tools unpack `train-images-idx3-ubyte.gz` as `train-images.idx3-ubyte`.
    re.compile(r"(train|t10k)-(images[-.]idx3|labels[-.]idx1)-ubyte(\.gz)?"),
    _read,
)
