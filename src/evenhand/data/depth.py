"""Pictures of more than 8 bits a channel, and the window of their values that a network sees."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image
from PIL.ImageFile import ImageFile

from evenhand.errors import warn

WHITE = 65535
# Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low one.
_OTHER_ORDER = {"16B": "16L", "16L": "16B", "16N": "16B" if sys.byteorder == "little" else "16L"}

Window = tuple[float, float]
"""The values that are shown as black and as white."""


@dataclass(frozen=True)
class Deep:
    values: NDArray[Any]  # H×W×1 or H×W×3, of uint16, int32 or float32
    opacity: NDArray[np.uint8] | None = None
    white: int | None = None  # where the file states it, as a TIFF of 12 bits does
    negative: bool = False
    high_bytes: NDArray[np.uint8] | None = None  # what Pillow made of a file of 16-bit colour

    @property
    def is_float(self) -> bool:
        return self.values.dtype.kind == "f"

    def was_8_bit(self) -> bool:
        """Widening to 16 bits multiplies each value by 257."""
        in_range = not self.is_float and 0 <= self.values.min() <= self.values.max() <= WHITE
        return bool(in_range and not (self.values % 257).any())

    def span(self) -> Window:
        """Its lowest and highest values, but for hot and dead pixels and the mark of no data."""
        values = self.values if self.opacity is None else self.values[self.opacity > 0]
        pixels = values.reshape(-1, self.values.shape[2])
        pixels = pixels[:: len(pixels) // 2**20 + 1]
        odd = max(8, len(pixels) // 1000) * pixels.shape[1]
        if not len(ordered := np.sort(pixels[pixels != WHITE])):
            return 0, WHITE
        odd = min(odd, len(ordered) // 8)
        return float(ordered[odd]), float(ordered[-1 - odd])

    def shown(self, window: Sequence[float] | str, stretch: bool) -> Image.Image:
        """In 8 bits, by the two settings of a `Preprocessing`."""
        if self.white:
            levels = _scaled(self.values, (0, self.white))
        elif window == "extremes" or not stretch:
            levels = _by_extremes(self, stretch)
        elif self.was_8_bit():
            levels = _scaled(self.values, (0, WHITE))
        elif isinstance(window, str):
            levels = _scaled(self.values, _window_of(*self.span(), self.is_float))
        else:
            _check_window(self, *window)
            levels = _scaled(self.values, (window[0], window[1]))
        levels = 255 - levels if self.negative else levels
        return as_image(levels if self.opacity is None else np.dstack([levels, self.opacity]))


def as_image(pixels: NDArray[np.uint8]) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def shared_window(spans: Sequence[Window], is_float: bool) -> Window:
    """One window for frames of these spans. A narrow one leaves room for frames yet to come."""
    low, high = min(low for low, _ in spans), max(high for _, high in spans)
    window, room = _window_of(low, high, is_float), (high - low) / 2
    return (low - room, high + room) if window == (low, high) and low != 0 else window


def _window_of(low: float, high: float, is_float: bool) -> Window:
    """The first usual range that holds these values, unless they fill under 1/16 of it."""
    if is_float and low > -1 and high < 2:  # Filters overshoot [0, 1] a little.
        return 0, 1
    if low < 0 or high > WHITE:
        return low, max(high, low + 1)
    white = next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if high < 2**bits)
    return (low, high) if (1 if is_float else 32) <= high - low < white / 16 else (0, white)


def _check_window(frame: Deep, black: float, white: float) -> None:
    low, high = frame.span()
    seen = max(0, min(high, white) - max(low, black))
    if seen < (high - low) / 2 or low > white or high - black < (white - black) / 128:
        warn(
            f"This model shows 16-bit and 32-bit values from {black:g} as black to {white:g} as "
            "white, which suits the first such images that it learned. Some of these come out "
            "mostly black or white. Scale them as those were, or learn all of them in a new model."
        )


def _by_extremes(frame: Deep, stretch: bool) -> NDArray[np.uint8]:
    """The rule of models that were saved without a `window`, which they go on seeing by."""
    values, opacity, cut = frame.values, frame.opacity, frame.high_bytes
    low, high = float(values.min()), float(values.max())
    if frame.is_float and low > -1 and high < 2:
        return _scaled(values, (0, 1))
    if values.dtype.itemsize == 4 and not (low >= 0 and 255 < high <= WHITE):
        return _scaled(values, (low, high) if low < 0 or high > WHITE else (0, 255))
    if cut is not None:
        top = int(cut.max(where=cut < 255, initial=0))
        if not stretch or (top >= 64 and top - int(cut.min()) > 16):
            return cut
    elif opacity is not None and values.shape[2] == 1 and opacity.any():
        values = values[opacity > 0]
    if not (stretch and (values % 257).any()):
        return _scaled(frame.values, (0, WHITE))
    top = int(values.max(where=values < WHITE, initial=0))
    return _scaled(frame.values, _window_of(int(values.min()), top, is_float=False))


def _scaled(values: NDArray[Any], window: Window) -> NDArray[np.uint8]:
    levels = values.astype(np.float32)
    levels -= window[0]
    levels *= 255 / (window[1] - window[0] or 1)
    return levels.round(out=levels).clip(0, 255, out=levels).astype(np.uint8)


def if_grey(image: Image.Image) -> Image.Image | Deep:
    """The values of an image in one of the modes I;16, I and F. Any other stays as it is."""
    if not image.mode.startswith(("I", "F")):
        return image
    tags, key = getattr(image, "tag_v2", {}), image.info.get("transparency")
    values = np.nan_to_num(np.asarray(image), posinf=0, neginf=0)
    return Deep(
        values[..., None],
        None if key is None else (values != key) * np.uint8(255),
        white=4095 if tags.get(ExifTags.Base.BitsPerSample) == (12,) else None,
        negative=tags.get(ExifTags.Base.PhotometricInterpretation) == 0,  # WhiteIsZero
    )


def raw_mode(image: ImageFile) -> str:
    """How the file stores a pixel, such as "RGB;16B". It is known only until the image loads."""
    arguments = image.tile[0].args if image.format in ("PNG", "TIFF") and image.tile else ""
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def with_low_bytes(image: ImageFile) -> ImageFile:
    """An unloaded image of 16-bit colour, made to give the byte that Pillow drops."""
    channels, _, order = raw_mode(image).partition(";")
    other = "RGBA" if channels == "LA" else f"{channels};{_OTHER_ORDER[order]}"  # all four bytes
    image.tile = [
        tile._replace(args=(other, *tile.args[1:]) if isinstance(tile.args, tuple) else other)
        for tile in image.tile
    ]
    return image


def restored(
    image: Image.Image, stored: str, low_bytes: Callable[[], Image.Image]
) -> Image.Image | Deep:
    """What Pillow made of a file in the raw mode `stored`, with what it lost put back."""
    channels, _, order = stored.partition(";")
    if channels not in ("LA", "RGB", "RGBA", "RGBX") or order not in _OTHER_ORDER:
        return if_grey(image)
    highs, lows = np.asarray(image), np.asarray(low_bytes())
    values = highs[..., :3].astype(np.uint16) << 8
    values |= lows[..., 1:2] if channels == "LA" else lows[..., :3]
    opacity = highs[..., 3] if image.mode == "RGBA" else None
    if (key := image.info.get("transparency")) is not None:
        opacity = (values != key).any(axis=2) * np.uint8(255)
    return Deep(values, opacity, high_bytes=highs[..., :3])
