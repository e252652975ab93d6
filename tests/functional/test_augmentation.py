import pytest
import torch
import torch.nn.functional as F

from evenhand.functional.augmentation import AUGMENTATIONS, augment, random_crop, random_flip

IMAGE = torch.arange(1, 193, dtype=torch.uint8).view(1, 8, 8, 3)


@pytest.mark.parametrize("name", [*AUGMENTATIONS, "resized-crop"])
def test_each_image_of_a_batch_changes_in_its_own_way(name):
    found = augment(IMAGE.repeat(16, 1, 1, 1), [name], size=6 if name == "resized-crop" else 8)
    assert (found.dtype, len(found), found.shape[3]) == (torch.uint8, 16, 3)
    assert len(found.unique(dim=0)) > 1


def test_crops_are_all_the_windows_of_the_padded_image():
    padded = F.pad(IMAGE[0], (0, 0, 1, 1, 1, 1))
    windows = torch.stack([padded[y : y + 8, x : x + 8] for y in range(3) for x in range(3)])
    assert random_crop(IMAGE.repeat(200, 1, 1, 1)).unique(dim=0).equal(windows.unique(dim=0))


def test_a_flip_is_from_left_to_right():
    either = torch.cat([IMAGE, IMAGE.flip(2)])
    assert random_flip(IMAGE.repeat(20, 1, 1, 1)).unique(dim=0).equal(either)


def test_without_a_random_crop_the_centre_is_kept():
    assert augment(IMAGE, [], size=4).equal(IMAGE[:, 2:6, 2:6])
