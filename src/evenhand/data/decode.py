"""From a file, a PIL image or an array to the picture that a viewer shows, at a network's size.

A reader of exported files shares this module, so it imports only NumPy and Pillow.
"""

from __future__ import annotations

import io
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms
from PIL.ImageFile import ImageFile

from evenhand.data import depth
from evenhand.data.depth import Deep
from evenhand.data.formats import UnreadableError, read_header
from evenhand.data.ids import id_of_parts, original_id
from evenhand.errors import DataError
from evenhand.limits import MAX_PIXELS
from evenhand.machine.out_of_memory import is_out_of_memory

if TYPE_CHECKING:
    from evenhand.sources.source import Picture

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# Past this aspect ratio only the part that is kept is resized, which rounds a little differently.
_SLIVER = 16
_STRIP = 2**18  # pixels that are copied at a time for a digest
_LARGEST_WEBP = 16_383**2
# A caller's PIL image may be loaded lazily, and may be given twice.
_CALLERS_IMAGE = threading.Lock()


class Geometry(Protocol):
    """What decoding reads of a `Preprocessing`."""

    @property
    def size(self) -> int: ...
    @property
    def resize(self) -> int: ...
    @property
    def squash(self) -> bool: ...
    @property
    def interpolation(self) -> str: ...
    @property
    def stretch_16_bit(self) -> bool: ...
    @property
    def window(self) -> Sequence[float] | str: ...


class Loaded(NamedTuple):
    """An upright picture as its file has it, unless it is a JPEG that was `reduced`."""

    picture: Image.Image | Deep
    profile: object = None
    reduced: bool = False


def decode(picture: Picture, preprocessing: Geometry) -> NDArray[np.uint8]:
    """`picture` upright, opaque and in sRGB, resized and cropped: size×size×3.

    The steps, in order:

    1. Decode the first frame. A JPEG is decoded by libjpeg at 1/8, 1/4 or 1/2 of its size: the
       smallest of these at which both sides keep at least 2 × `resize` pixels.
    2. Turn it as its EXIF orientation says.
    3. Bring it to 8 bits, by `window`. Put white behind whatever is transparent.
    4. Scale the short side to `resize` and the long one in proportion, rounded down, or with
       `squash` both to `resize`. This is Pillow's `resize` with `interpolation`, which antialiases.
    5. Keep the central `size` square. An odd margin is halved and rounded to the even number.
    6. Convert it to sRGB by its embedded ICC profile, with the perceptual intent. Without a usable
       profile it is taken as sRGB, whatever other tags say (gAMA, cHRM, cICP, nclx, EXIF).
    7. Centre it on black, if `size` is larger than the picture.

    A bad file raises `UnreadableError`. A bad array is the caller's mistake, a plain `DataError`.
    """
    return _resized(load(picture, 2 * preprocessing.resize), preprocessing)


def decode_with_id(picture: Picture, preprocessing: Geometry) -> tuple[NDArray[np.uint8], int]:
    """What `decode` gives, and the digest of the whole picture, which no setting changes."""
    loaded = load(picture, 2 * preprocessing.resize)
    whole = load(picture) if loaded.reduced else loaded
    with _blaming_the_image():
        id_ = original_id(_id(whole.picture), getattr(whole.picture, "info", {}))
        return _resized(loaded, preprocessing), id_


def decode_whole(picture: Picture, enough: int = MAX_PIXELS) -> NDArray[np.uint8]:
    """The same picture as `decode` gives, before it is resized. See `load` for `enough`."""
    whole, profile, _ = load(picture, enough)
    with _blaming_the_image():
        image = whole.shown("auto", stretch=True) if isinstance(whole, Deep) else whole
        return np.asarray(_to_srgb(_opaque(image), profile))


def load(picture: Picture, enough: int = MAX_PIXELS) -> Loaded:
    """The first frame, at a reduced scale if the format can and `enough` pixels a side remain."""
    # Nobody holds a tensor unless torch has been imported.
    if (torch := sys.modules.get("torch")) and isinstance(picture, torch.Tensor):
        if picture.dtype == torch.bfloat16:  # which NumPy lacks
            picture = picture.half()
        picture = picture.numpy(force=True)
    if isinstance(picture, np.ndarray):
        return Loaded(_from_array(_channels_last(picture)))
    if not isinstance(picture, str | os.PathLike | bytes | Image.Image):
        raise DataError(f"An image is a path, a PIL image or an array, but got {picture!r:.60}.")
    with _blaming_the_image():
        if isinstance(picture, Image.Image):
            _refuse_oversized(picture)
            with _CALLERS_IMAGE:
                return Loaded(depth.if_grey(_upright(picture)), picture.info.get("icc_profile"))
        if isinstance(picture, bytes):
            return _load_file(io.BytesIO(picture), "", enough)
        with Path(picture).open("rb") as file:
            return _load_file(file, Path(picture).suffix, enough)


def _resized(loaded: Loaded, view: Geometry) -> NDArray[np.uint8]:
    image = loaded.picture
    if isinstance(image, Deep):
        image = image.shown(view.window, view.stretch_16_bit)
    with _blaming_the_image():
        image = _to_srgb(_fit(_opaque(image), view), loaded.profile)
    return _padded(np.asarray(image), view.size)


def _id(picture: Image.Image | Deep) -> int:
    """Of the values before any colour profile, which an array of the same picture has lost."""
    if isinstance(picture, Deep):
        values = picture.values
        if picture.is_float and 0 <= values.min() <= values.max() <= 1:
            values = (values * depth.WHITE).round().astype(np.uint16)
        if not Deep(values).was_8_bit():
            grey = (values == values[..., :1]).all()
            parts = [(values[..., :1] if grey else values).astype("<f4")]
            if picture.opacity is not None and picture.opacity.min() < 255:
                parts.append(picture.opacity)
            return id_of_parts((*values.shape[:2], int(picture.negative)), parts)
        picture = replace(picture, values=values, white=depth.WHITE).shown("auto", stretch=False)
    width, height = picture.size
    image, step = _opaque(picture), _STRIP // width + 1
    boxes = ((0, top, width, min(top + step, height)) for top in range(0, height, step))
    strips = (np.asarray(image.crop(box).convert("RGB")) for box in boxes)
    return id_of_parts((height, width), strips)


@contextmanager
def _blaming_the_image() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Decoders report damage with a dozen kinds of exception.
        if isinstance(error, Image.DecompressionBombError):
            raise UnreadableError("it has more pixels than Pillow reads; scale it down") from None
        if isinstance(error, UnreadableError) or is_out_of_memory(error):
            raise
        reason = getattr(error, "strerror", None) or f"the image is damaged ({error})"
        raise UnreadableError(reason) from error


def _load_file(file: IO[bytes], suffix: str, enough: int) -> Loaded:
    def low_bytes() -> Image.Image:
        file.seek(0)
        return _upright(depth.with_low_bytes(_open(file, suffix)))

    image = _open(file, suffix)
    size, stored = image.size, depth.raw_mode(image)
    if image.format == "JPEG":
        image.draft(None, (enough, enough))
    reduced = image.size != size
    with _unless_out_of_memory(size[0] * size[1]):
        picture = depth.restored(_upright(image), stored, low_bytes)
    return Loaded(picture, image.info.get("icc_profile"), reduced)


def _open(file: IO[bytes], suffix: str) -> ImageFile:
    with _unless_out_of_memory(_LARGEST_WEBP):  # which is allocated before its size is given
        image = read_header(file, suffix)
    _refuse_oversized(image)
    return image


@contextmanager
def _unless_out_of_memory(pixels: int) -> Iterator[None]:
    """libjpeg and libwebp fail alike on damage and for want of memory, so ask for as much."""
    try:
        yield
    except OSError as error:
        if str(error).startswith(("broken data stream", "could not create decoder")):
            np.empty((pixels, 8), np.uint8)  # no page of it is touched
        raise


def _refuse_oversized(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableError(
            f"{image.width:,}×{image.height:,} is over the limit of {MAX_PIXELS:,} pixels; "
            "scale it down"
        )


def _upright(image: Image.Image) -> Image.Image:
    image.load()
    turn = None
    with suppress(Exception):  # Viewers show a picture whose EXIF block is damaged.
        turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(turn)


def _opaque(image: Image.Image) -> Image.Image:
    """As 8-bit grey, RGB or CMYK, with white behind whatever is transparent."""
    if image.has_transparency_data:
        base = "L" if Image.getmodebase(image.mode) == "L" else "RGB"
        layer = image.convert(f"{base}A")
        image = Image.new(base, image.size, "white")
        image.paste(layer.convert(base), mask=layer.getchannel("A"))
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


def _fit(image: Image.Image, preprocessing: Geometry) -> Image.Image:
    """torchvision's `Resize` and `CenterCrop`, in bounded memory whatever the image's shape."""
    size, resize = preprocessing.size, preprocessing.resize
    resample = Image.Resampling[preprocessing.interpolation.upper()]
    width, height = (
        resize if preprocessing.squash else resize * side // min(image.size) for side in image.size
    )
    kept = min(width, size), min(height, size)
    left, top = round((width - kept[0]) / 2), round((height - kept[1]) / 2)
    right, bottom = left + kept[0], top + kept[1]
    if max(image.size) <= _SLIVER * min(image.size):
        return image.resize((width, height), resample).crop((left, top, right, bottom))
    x, y = image.width / width, image.height / height
    box = left * x, top * y, min(right * x, image.width), min(bottom * y, image.height)
    return image.resize(kept, resample, box, reducing_gap=3)


def _padded(pixels: NDArray[np.uint8], size: int) -> NDArray[np.uint8]:
    """Centred on black, where the crop is larger than the resized picture."""
    margins = [((size - side) // 2, (size - side + 1) // 2) for side in pixels.shape[:2]]
    return pixels if pixels.shape[:2] == (size, size) else np.pad(pixels, [*margins, (0, 0)])


def _to_srgb(image: Image.Image, profile: object) -> Image.Image:
    transform = _srgb_transform(profile, image.mode) if isinstance(profile, bytes) else None
    return image.convert("RGB") if transform is None else transform.apply(image)


@lru_cache(maxsize=16)
def _srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        embedded = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        return ImageCms.buildTransform(embedded, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):  # Viewers ignore a damaged or mismatched profile.
        return None


def _channels_last(array: NDArray[Any]) -> NDArray[Any]:
    if array.size and array.ndim == 2:
        return array[..., None]
    if array.size and array.ndim == 3:
        axes = [axis for axis in (0, 2) if array.shape[axis] in (1, 3, 4)]
        axes = [axis for axis in axes if array.shape[axis] == 3] or axes
        if len(axes) == 1:
            return np.moveaxis(array, axes[0], 2)
    raise DataError(
        f"Cannot tell the channels in an array of the shape {array.shape}. "
        "Give H×W×C, C×H×W or H×W with 1, 3 or 4 channels, or a PIL image."
    )


def _from_array(array: NDArray[Any]) -> Image.Image | Deep:
    if array.dtype == np.uint8:
        return depth.as_image(array)
    if array.dtype.type is np.uint16:
        opacity = (array[..., 3] / 257).round().astype(np.uint8) if array.shape[2] == 4 else None
        return Deep(array[..., :3], opacity)
    expected = "Give uint8, uint16, or floats in [0, 1] that are not normalised."
    if array.dtype.kind != "f":
        raise DataError(f"An array of {array.dtype} has no known range of brightness. {expected}")
    low, high = array.min(), array.max()
    if not -0.001 <= low <= high <= 1.001:
        raise DataError(f"The array's values run from {low:.3g} to {high:.3g}. {expected}")
    values = array.astype(np.float32)
    if array.dtype == np.float16 or array.shape[2] == 4:  # A half has no more than 8 bits to give.
        return depth.as_image((values * 255).round().astype(np.uint8))
    return Deep(values, white=1)
