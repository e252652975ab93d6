"""Pillow cannot write these files, so they are put together from the formats' specifications."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from evenhand import DataError, EvenhandWarning, Learner

RAMP = np.arange(256).reshape(16, 16, 1)
COLOUR = np.dstack([RAMP, 255 - RAMP, RAMP // 2])


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(values, bits=16, before=b"", after=b""):
    rows = values.astype(f">u{bits // 8}").reshape(16, -1)
    header = struct.pack(">IIBB3x", 16, 16, bits, {1: 0, 2: 4, 3: 2, 4: 6}[values.shape[2]])
    data = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + before + data + after + chunk(b"IEND", b"")
    )


def tiff(values, order="<", deflate=False, photometric=None):
    data, channels = values.astype(f"{order}u2").tobytes(), values.shape[2]
    data = zlib.compress(data) if deflate else data
    photometric = {1: 1, 3: 2}[channels] if photometric is None else photometric
    tags = {256: 16, 257: 16, 258: 16, 259: 8 if deflate else 1, 262: photometric, 273: 256}
    tags |= {277: channels, 278: 16, 279: len(data)}
    head = struct.pack(f"{order}2sHIH", b"II" if order == "<" else b"MM", 42, 8, len(tags))
    entries = (struct.pack(f"{order}HHIH2x", tag, 3, 1, value) for tag, value in tags.items())
    return (head + b"".join(entries)).ljust(256, b"\0") + data


FORMS = {
    "png": png,
    "tiff": tiff,
    "big-endian tiff": lambda values: tiff(values, ">"),
    "deflated tiff": lambda values: tiff(values, ">", deflate=True),
    "array": np.uint16,
}


@pytest.fixture
def distance(see):
    return lambda picture, shown, **view: np.abs(see(picture, **view) - shown).max()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shown", [RAMP, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("bits", [8, 12, 16])
def test_fewer_bits_look_as_they_would_in_eight(distance, form, shown, bits):
    shown = 40 + shown * 2 // 3  # neither black nor white, which stretching would make them
    assert distance(FORMS[form](shown * (2**bits - 1) // 255), shown) <= 1


@pytest.mark.parametrize("form", ["png", "array"])
@pytest.mark.parametrize("shown", [RAMP, COLOUR], ids=["grey", "colour"])
class TestSixteenBits:
    def test_a_narrow_band_is_stretched(self, distance, form, shown):
        assert distance(FORMS[form](29_000 + 3 * shown), shown, window="extremes") == 0
        assert distance(FORMS[form](29_000 + 3 * shown), shown) <= 12

    def test_a_dark_picture_that_was_widened_from_eight_bits_stays_dark(
        self, distance, form, shown
    ):
        assert distance(FORMS[form](shown // 8 * 257), shown // 8) == 0

    def test_without_the_setting_white_is_the_top_of_sixteen_bits(self, distance, form, shown):
        assert distance(FORMS[form](shown * 16), shown // 16, stretch_16_bit=False) <= 1


@pytest.mark.parametrize("form", [png, np.uint16])
def test_full_opacity_has_no_say_in_the_range(distance, form):
    assert distance(form(np.dstack([COLOUR * 4, 0 * RAMP + 65535])), COLOUR) <= 1


def test_a_transparent_value_has_no_say_in_the_range(distance):
    file = png(np.where(RAMP == 9, 65535, RAMP * 4), before=chunk(b"tRNS", b"\xff\xff"))
    assert distance(file, np.where(RAMP == 9, 255, RAMP)) <= 1


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("deflate", [False, True])
@pytest.mark.parametrize("scale", [257, 16])
def test_white_is_zero_is_no_negative(distance, order, deflate, scale):
    assert distance(tiff(RAMP * scale, order, deflate, photometric=0), 255 - RAMP) <= 1


def test_deep_colour_is_transparent_only_where_all_sixteen_bits_match(distance):
    values, shown = COLOUR * 257, COLOUR.copy()
    values[0, :2] = (0x1234, 0x5678, 0x0009), (0x1235, 0x5678, 0x0009)
    shown[0, :2] = (255, 255, 255), (0x12, 0x56, 0)
    file = png(values, before=chunk(b"tRNS", bytes.fromhex("123456780009")))
    assert distance(file, shown) == 0


@pytest.mark.parametrize("where", ["before", "after"])
@pytest.mark.parametrize(
    ("kind", "head"),
    [(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0"), (b"zTXt", b"note\0\0"), (b"iCCP", b"name\0\0")],
)
def test_large_metadata_is_no_damage(distance, where, kind, head):
    file = png(RAMP, 8, **{where: chunk(kind, head + zlib.compress(b" " * 2**21))})
    assert distance(file, RAMP) == 0
    with pytest.raises(DataError, match="damaged"):
        distance(file[: file.index(b"IDAT") + 20], 0)


@pytest.mark.parametrize("shown", [RAMP, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("hot", [4000, 65535])
def test_hot_pixels_have_no_say_in_the_range(distance, shown, hot):
    values, shown = shown * 1023 // 255, shown.copy()
    values[3, 3:7], shown[3, 3:7] = hot, 255
    assert distance(png(values), shown) <= 1


def test_a_narrow_range_is_found_beside_alpha(distance):
    assert distance(png(np.dstack([RAMP * 1023 // 255, np.full_like(RAMP, 65535)])), RAMP) <= 1


def frame(level, kind="u2", odd=None, seed=0):
    values = np.random.default_rng(seed).normal(level, 30, (16, 16)).astype(kind)
    if odd is not None:
        values[0, :3] = odd
    return Image.fromarray(values)


def camera(see, path, levels, kind="u2"):
    """A model that has learned two frames of each level."""
    model = see.create(path)
    frames = [frame(level, kind, seed=seed) for level in levels for seed in (1, 2)]
    model.learn((frames, np.repeat(levels, 2)))
    return Learner.load(path, progress=False, precision="fp32")


@pytest.mark.parametrize(
    ("levels", "kind", "odd"),
    [
        ([120, 480, 1900], "u2", 60_000),
        ([29_000, 29_300, 29_600], "u2", 0),
        ([-900, -300, 300], "i4", -(2**31)),
        ([120, 480, 1900], "f4", 1e30),
    ],
)
def test_one_window_keeps_the_brightness_of_a_cameras_frames(see, tmp_path, levels, kind, odd):
    model = camera(see, tmp_path / "model", levels, kind)
    dark, middle, bright = (see(frame(level, kind), model).mean() for level in levels)
    slope = (bright - dark) / (levels[2] - levels[0])
    assert bright - dark > 100
    assert middle == pytest.approx(dark + slope * (levels[1] - levels[0]), abs=1)
    spoiled = see(frame(levels[1], kind, odd), model)
    assert np.array_equal(spoiled[1:], see(frame(levels[1], kind), model)[1:])


def test_a_frame_outside_the_window_is_warned_of(see, tmp_path):
    model = camera(see, tmp_path / "model", [200, 800])
    with pytest.warns(EvenhandWarning, match="from 0 as black to 1023 as white"):
        model.predict(frame(3000))


def test_a_model_that_was_saved_without_a_window_scales_by_the_extremes(see):
    dim, hot = (see(frame(800, odd=odd), stretch_16_bit=True)[1:].mean() for odd in (None, 4000))
    assert (dim, hot) == pytest.approx((800 / 1023 * 255, 800 / 4095 * 255), abs=2)
