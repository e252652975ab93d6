import io
import struct
import sys
import zlib

import numpy as np
import pytest
import torch
from PIL import Image, ImageCms
from torchvision import transforms

from evenhand import DataError

NOISE = np.random.default_rng(0).integers(0, 256, (16, 16, 3), dtype=np.uint8)
GREY = NOISE[..., 0]


def saved(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def distance(a, b):
    return np.abs(np.asarray(a, int) - np.asarray(b, int)).max()


def quadrants(width, height):
    colours = np.uint8([[[200, 30, 30], [30, 200, 30]], [[30, 30, 200], [220, 220, 40]]])
    return Image.fromarray(colours).resize((width, height), Image.Resampling.BILINEAR)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "BMP", "WEBP"])
def test_a_lossless_file_gives_its_pixels(see, kind):
    assert distance(see(saved(Image.fromarray(NOISE), kind, lossless=True)), NOISE) == 0


@pytest.mark.parametrize("kind", ["JPEG", "GIF"])
def test_a_lossy_file_gives_its_colour(see, kind):
    file = saved(Image.new("RGB", (20, 30), (200, 100, 50)), kind)
    assert distance(see(file), (200, 100, 50)) <= 2


def test_heic_is_read_upright_with_the_extra(see):
    heif = pytest.importorskip("pillow_heif")
    exif = Image.Exif()
    exif[0x0112] = 6
    stored = quadrants(64, 64).transpose(Image.Transpose.ROTATE_90)
    buffer = io.BytesIO()
    heif.encode("RGB", stored.size, stored.tobytes(), buffer, quality=95, exif=exif.tobytes())
    assert distance(see(buffer.getvalue()), see(quadrants(64, 64))) <= 12


def test_heic_without_the_extra_says_how_to_install_it(see, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(DataError, match=r'pip install "\.\[heic\]"'):
        see(b"\0\0\0\x18ftypheic" + bytes(20))


@pytest.mark.parametrize("size", [(37, 23), (23, 38), (9, 5), (300, 200)])
@pytest.mark.parametrize(
    ("resize", "squash", "interpolation"),
    [(19, False, "bilinear"), (19, True, "bicubic"), (13, False, "bicubic")],
)
def test_the_view_is_torchvisions(see, size, resize, squash, interpolation):
    image = Image.fromarray(NOISE).resize(size)
    mode = transforms.InterpolationMode(interpolation)
    resized = transforms.Resize((resize, resize) if squash else resize, mode)(image)
    view = {"resize": resize, "squash": squash, "interpolation": interpolation}
    assert distance(see(image, **view), transforms.CenterCrop(16)(resized)) == 0


@pytest.mark.parametrize("size", [(1, 200_000), (200_000, 1)])
def test_a_sliver_is_read(see, size):
    assert distance(see(Image.new("L", size, 90)), 90) == 0


@pytest.mark.parametrize("size", [(20, 900), (900, 20)])
def test_a_sliver_is_cropped_at_its_centre(see, size):
    image = Image.fromarray(NOISE // 2 + 64).resize(size)
    expected = transforms.Resize(16, transforms.InterpolationMode.BICUBIC)(image)
    assert distance(see(image), transforms.CenterCrop(16)(expected)) <= 1


def test_a_large_jpeg_looks_the_same_at_a_reduced_scale(see):
    photo = quadrants(400, 300)
    assert distance(see(saved(photo, "JPEG", quality=95)), see(photo)) <= 6


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("PNG", {}),
        ("WEBP", {"lossless": True}),
        ("TIFF", {}),
        ("TIFF", {"compression": "tiff_lzw"}),
    ],
)
@pytest.mark.parametrize(
    ("orientation", "stored_by"),
    [
        (2, "FLIP_LEFT_RIGHT"),
        (3, "ROTATE_180"),
        (4, "FLIP_TOP_BOTTOM"),
        (5, "TRANSPOSE"),
        (6, "ROTATE_90"),
        (7, "TRANSVERSE"),
        (8, "ROTATE_270"),
    ],
)
def test_the_orientation_tag_is_obeyed(see, kind, options, orientation, stored_by):
    upright, exif = quadrants(24, 16), Image.Exif()
    exif[0x0112] = orientation
    file = saved(upright.transpose(Image.Transpose[stored_by]), kind, exif=exif, **options)
    assert distance(see(file), see(upright)) == 0
    assert distance(see(Image.open(io.BytesIO(file))), see(upright)) == 0


def test_damaged_metadata_does_not_hide_the_picture(see):
    file = saved(Image.fromarray(NOISE), "PNG", exif=b"Exif\0\0rubbish!", icc_profile=b"rubbish")
    assert distance(see(file), NOISE) == 0


@pytest.mark.parametrize(
    ("mode", "colour", "kind", "options", "shown"),
    [
        ("1", 1, "PNG", {}, 255),
        ("L", 90, "JPEG", {}, 90),
        ("P", (200, 100, 50), "PNG", {}, (200, 100, 50)),
        ("P", (200, 100, 50), "TIFF", {}, (200, 100, 50)),
        ("P", (200, 100, 50), "TIFF", {"compression": "tiff_lzw"}, (200, 100, 50)),
        ("CMYK", (255, 0, 0, 0), "JPEG", {}, (0, 255, 255)),
        ("LAB", (255, 128, 128), "TIFF", {}, 255),
        ("RGBA", (255, 0, 0, 128), "PNG", {}, (255, 127, 127)),
        ("LA", (0, 0), "PNG", {}, 255),
        ("P", (200, 100, 50), "GIF", {"transparency": 0}, 255),
        ("P", (0, 0, 0), "PNG", {"transparency": b"\x80"}, 127),
        ("RGB", (1, 2, 3), "PNG", {"transparency": (1, 2, 3)}, 255),
        ("L", 9, "PNG", {"transparency": 9}, 255),
        ("I;16", 90 * 257, "PNG", {}, 90),
        ("I;16", 200, "PNG", {}, 200),
        ("I;16", 900, "PNG", {"transparency": 900}, 255),
        ("I;16B", 90 * 257, "TIFF", {}, 90),
        ("I", 90, "TIFF", {}, 90),
        ("I", 90 * 257, "TIFF", {}, 90),
        ("F", 0.4, "TIFF", {}, 102),
        ("F", 90.0, "TIFF", {}, 90),
    ],
)
def test_every_mode_gives_what_a_viewer_shows(see, mode, colour, kind, options, shown):
    file = saved(Image.new(mode, (16, 16), colour), kind, **options)
    assert distance(see(file), shown) <= 1


def test_values_in_no_usual_range_are_stretched(see):
    values = np.tile(np.arange(16, dtype=np.float32), (16, 1))
    file = saved(Image.fromarray(values * 100 - 700), "TIFF")
    assert distance(see(file)[..., 0], values * 17) == 0


def test_an_embedded_profile_is_converted_to_srgb(see):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_is_blue = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    file = saved(Image.new("RGB", (16, 16), (200, 100, 50)), "PNG", icc_profile=red_is_blue)
    assert distance(see(file), (50, 100, 200)) <= 1


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "TIFF"])
def test_an_animation_gives_its_first_frame(see, kind):
    red, blue = Image.new("RGB", (16, 16), "red"), Image.new("RGB", (16, 16), "blue")
    file = saved(red, kind, save_all=True, append_images=[blue], lossless=True)
    assert distance(see(file), (255, 0, 0)) == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF"])
def test_a_truncated_file_is_unreadable(see, kind):
    file = saved(Image.fromarray(NOISE).resize((64, 64)), kind)
    with pytest.raises(DataError, match="damaged"):
        see(file[: len(file) * 3 // 4])


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.jpg", b"", "empty"),
        ("a.jpg", b"<html>Not found</html>", "not a JPEG"),
        ("a.ppm", saved(Image.fromarray(NOISE), "PPM"), "convert it"),
        ("a.NEF", saved(Image.fromarray(NOISE), "TIFF"), "camera raw"),
    ],
    ids=["empty", "html", "ppm", "raw"],
)
def test_other_files_are_unreadable_with_a_reason(see, tmp_path, name, content, reason):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=reason):
        see(tmp_path / name)


def test_too_many_pixels_are_refused_from_the_header(see):
    file = saved(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + file[24:29]
    file = file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:]
    with pytest.raises(DataError, match="20,000×20,000 is over the limit"):
        see(file)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "GIF"])
def test_pillows_own_limit_is_neither_applied_nor_changed(see, monkeypatch, kind):
    file = saved(Image.new("L", (30, 30), 90), kind)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 300)
    assert distance(see(file), 90) == 0
    assert Image.MAX_IMAGE_PIXELS == 300


@pytest.mark.parametrize(
    ("array", "shown"),
    [
        (NOISE, NOISE),
        (NOISE.transpose(2, 0, 1), NOISE),
        (NOISE / 255, NOISE),
        (NOISE.astype(np.uint16) * 257, NOISE),
        (np.dstack([NOISE, np.zeros_like(GREY)]), 255),
        (GREY, GREY[..., None]),
        (GREY[None], GREY[..., None]),
        (torch.from_numpy(NOISE).permute(2, 0, 1).div(255).requires_grad_(), NOISE),
        (torch.ones(3, 4, 4, dtype=torch.bfloat16), 255),
    ],
)
def test_an_array_is_read_in_any_usual_form(see, array, shown):
    assert distance(see(array), shown) == 0


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (NOISE / 128 - 1, "not normalised"),
        (NOISE.astype(np.float32), "run from 0 to 255"),
        (np.full((8, 8), np.nan), "run from nan"),
        (NOISE.astype(np.int64), "int64"),
        (NOISE[:3], "Cannot tell the channels"),
        (NOISE[..., :2], "Cannot tell the channels"),
        (None, "An image is a path"),
    ],
)
def test_an_ambiguous_array_is_a_mistake_and_not_a_bad_file(see, array, cause):
    with pytest.raises(DataError, match=cause) as refusal:
        see(array)
    assert "--skip-unreadable" not in str(refusal.value)
