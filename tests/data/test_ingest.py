import io

import numpy as np
import pytest
from PIL import Image, ImageCms
from torchvision.datasets import ImageFolder
from torchvision.transforms import ToTensor

from evenhand import DataError, EvenhandWarning

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.integers(0, 256, (20, 8, 8, 3), dtype=np.uint8)
LABELS = [str(i % 3) for i in range(20)]


@pytest.fixture
def model(create):
    return create(method="simplecil")


@pytest.fixture
def damaged(tmp_path):
    """Four labelled files, of which the second is empty and the third is missing."""
    files = [tmp_path / f"{i}.png" for i in range(4)]
    Image.fromarray(IMAGES[0]).save(files[0])
    files[1].touch()
    Image.fromarray(IMAGES[3]).save(files[3])
    return files, list("abcd")


def pictures_among(model, forms):
    """How many different pictures the model takes `forms` for."""
    return model.learn(([*forms, IMAGES[0]], ["a"] * len(forms) + ["b"])).images - 1


def test_a_photo_has_one_id_however_it_is_given(model, tmp_path):
    (file := tmp_path / "photos/a/0.jpg").parent.mkdir(parents=True)
    exif, profile = Image.Exif(), ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
    exif[0x0112] = 6
    large = Image.fromarray(RANDOM.integers(0, 256, (300, 400, 3), dtype=np.uint8))
    large.save(file, exif=exif, icc_profile=profile.tobytes())
    pixels = np.rot90(np.asarray(Image.open(file)), -1).copy()
    tensor = ToTensor()(pixels)
    forms = [file, file.read_bytes(), Image.open(file), ImageFolder(tmp_path / "photos")[0][0]]
    forms += [pixels, pixels / 255, pixels.astype(np.uint16) * 257, tensor, tensor.half()]
    assert pictures_among(model, forms) == 1


def test_a_deep_frame_has_one_id_however_it_is_given(model):
    values = RANDOM.integers(0, 4096, (8, 8), dtype=np.uint16)
    Image.fromarray(values).save(file := io.BytesIO(), "PNG")
    forms = [file, values, values[None], values / 65535, Image.fromarray(values.astype(np.int32))]
    assert pictures_among(model, forms) == 1


def test_pictures_differ_by_any_pixel_or_by_their_shape(model):
    wide, deep = np.full((40, 400, 3), 99, np.uint8), np.full((8, 8), 1000, np.uint16)
    corner, lowest_bit = wide.copy(), deep.copy()
    corner[0, 0, 0], lowest_bit[0, 0] = 100, 1001
    assert pictures_among(model, [wide, corner, wide.reshape(400, 40, 3), deep, lowest_bit]) == 5


@pytest.mark.filterwarnings("ignore:.*look like one class")
def test_an_array_is_learned_as_its_images_are_one_by_one(model):
    backwards = IMAGES[..., ::-1]
    assert model.learn((backwards, LABELS)).images == 20
    assert model.learn((list(backwards), LABELS)).repeated == 20
    assert np.array_equal(model.embed(backwards), model.embed(list(backwards)))


def test_an_array_of_the_right_size_is_still_cropped_when_the_view_asks(see):
    image = IMAGES[:4].reshape(16, 16, 3)
    cropped = see(image, resize=19, interpolation="bilinear")
    model = see.models[str({"resize": 19, "interpolation": "bilinear"})]
    assert np.array_equal(model.embed(image[None]), model.embed([image]))
    assert not np.array_equal(cropped, image)


def test_all_unreadable_files_are_named_in_one_error(model, damaged):
    with pytest.raises(DataError, match="--skip-unreadable") as refusal:
        model.learn(damaged)
    assert [str(file) in str(refusal.value) for file in damaged[0]] == [False, True, True, False]


def test_skipping_keeps_the_rest_in_step(model, damaged):
    with pytest.warns(EvenhandWarning) as caught:
        model.learn(damaged, skip_unreadable=True)
    assert [found.label for found in model.predict(IMAGES[[0, 3]])] == ["a", "d"]
    assert {
        f"Skipped {damaged[0][1]}: the file is empty",
        f"Skipped {damaged[0][2]}: No such file or directory",
    } <= {str(each.message) for each in caught}


def test_no_readable_image_is_an_error_even_when_skipping(model, damaged):
    with pytest.raises(DataError, match="No image can be read"):
        model.learn((damaged[0][1:3], ["a", "b"]), skip_unreadable=True)


def test_normalised_arrays_are_never_skipped(model):
    with pytest.raises(DataError, match=r"image 1: .*not normalised"):
        model.learn(([IMAGES[0], IMAGES[1] / 128 - 1], ["a", "b"]), skip_unreadable=True)
