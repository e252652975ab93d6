"""Which files are pictures, and the reader for each format that is accepted."""

import io
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import MM, OPEN_INFO, TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile

from evenhand.errors import DataError


class UnreadableError(DataError):
    """One image cannot be read, though the others may be. The message is the reason alone."""


def _suffixes(listed: str) -> set[str]:
    return {f".{suffix}" for suffix in listed.split()}


_ACCEPTED = _suffixes("jpg jpeg jpe jfif mpo png apng webp tif tiff bmp gif heic heif hif")
_CAMERA_RAW = _suffixes("3fr arw cr2 cr3 crw dng erf iiq nef nrw orf pef raf raw rw2 sr2 srw x3f")
_OTHER_PICTURES = _suffixes(
    "avif dcm dds eps exr fits hdr ico j2k jp2 jxl jxr pbm pcx pgm pnm ppm psb psd qoi svg tga xcf"
)
_PICTURES = _ACCEPTED | _CAMERA_RAW | _OTHER_PICTURES
_SIDECARS = _suffixes("aae csv json md thm tsv txt xml xmp yaml yml")

# Pillow lists 16-bit WhiteIsZero in one byte order only, and ImageJ writes the other.
OPEN_INFO.setdefault((MM, 0, (1,), 1, (16,), ()), ("I;16B", "I;16B"))


def _heic(file: IO[bytes]) -> ImageFile:
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise UnreadableError(
            'HEIC needs the heic extra: run pip install ".[heic]" in a clone of Evenhand'
        ) from None
    return HeifImageFile(file)


def _png(file: IO[bytes]) -> ImageFile:
    """Pillow refuses a text or a profile that unpacks to over 1 MB, so such chunks are left out."""
    content = memoryview(file.read())
    kept, start, tries = [content[:8]], 8, 32
    while (kind := bytes(content[start + 4 : start + 8])).isalpha():
        chunk = content[start : start + 12 + int.from_bytes(content[start : start + 4])]
        packed = kind in (b"zTXt", b"iTXt", b"iCCP")
        if not packed or ((tries := tries - 1) > 0 and not _unpacks_too_far(chunk[8:])):
            kept.append(chunk)
        start += len(chunk)
    return PngImageFile(io.BytesIO(b"".join(kept)))


def _unpacks_too_far(data: memoryview) -> bool:
    with suppress(zlib.error):
        if stream := re.search(rb"\0(\x78.*)", data, re.DOTALL):  # zlib's, after a name
            return len(zlib.decompressobj().decompress(stream[1], 2**20)) == 2**20
    return False


_READERS: dict[bytes, Callable[[IO[bytes]], ImageFile]] = {
    rb"\xff\xd8\xff": JpegImageFile,
    rb"\x89PNG": _png,
    rb"RIFF....WEBP": WebPImageFile,
    rb"II[*+]\0|MM\0[*+]": TiffImageFile,
    rb"BM.{13}\0": BmpImageFile,
    rb"GIF8[79]a": GifImageFile,
    rb"....ftyp(he[iv][cxms]|m[is]f1)": _heic,
}
_SIGNATURE_BYTES = 16


def has_picture_suffix(path: Path | str) -> bool:
    """In a URL, a query may follow it."""
    found = re.search(r"(?<=[^/\\])(\.\w+)(\?[\w.-]+=\S*)?$", str(path))
    return found is not None and found[1].lower() in _PICTURES


def is_picture(path: Path) -> bool:
    """Whether a file is meant as a picture. One that we cannot read counts, and so is reported."""
    if has_picture_suffix(path):
        return True
    if path.suffix.lower() in _SIDECARS:
        return False
    try:
        with path.open("rb") as file:
            start = file.read(_SIGNATURE_BYTES)
    except OSError:
        return True
    return any(re.match(signature, start, re.DOTALL) for signature in _READERS)


def refuse_lfs_pointer(file: IO[bytes], subject: str = "") -> None:
    if file.read(16) == b"version https://":
        raise UnreadableError(f"{subject}a Git LFS pointer; run `git lfs pull` in its clone")
    file.seek(0)


def read_header(file: IO[bytes], suffix: str = "") -> ImageFile:
    """Open an image by its content, decoding no pixels.

    This stands in for `Image.open`, whose limit on pixels refuses the largest phone photos and
    can be changed only for the whole process.
    """
    if suffix.lower() in _CAMERA_RAW:  # Many are TIFF files, of which Pillow reads the thumbnail.
        raise UnreadableError("camera raw files are not read; export it as JPEG or PNG")
    refuse_lfs_pointer(file)
    start = file.read(_SIGNATURE_BYTES)
    if not start:
        raise UnreadableError("the file is empty")
    file.seek(0)
    for signature, reader in _READERS.items():
        if re.match(signature, start, re.DOTALL):
            return reader(file)
    advice = "; convert it to one of these" if suffix.lower() in _OTHER_PICTURES else ""
    raise UnreadableError(f"not a JPEG, PNG, WebP, TIFF, BMP, GIF or HEIC image{advice}")
