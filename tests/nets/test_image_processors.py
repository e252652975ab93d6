import json

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from tiny_backbones import save_transformers

from evenhand.extend import Style, create_backbone


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    save_transformers(folder := tmp_path_factory.mktemp("backbone"), "resnet", depths=[1, 1])

    def read(settings):
        (folder / "preprocessor_config.json").write_text(json.dumps(settings))
        return create_backbone(str(folder), Style()).preprocessing

    return read


@pytest.mark.parametrize(
    ("settings", "geometry"),
    [
        ({"size": 96}, (96, 96, True)),
        ({"size": {"height": 96, "width": 96}, "crop_size": None}, (96, 96, True)),
        ({"size": 256, "crop_size": 224, "do_center_crop": True}, (224, 256, True)),
        ({"size": 256, "crop_size": 224, "do_center_crop": False}, (256, 256, True)),
        ({"size": 96, "feature_extractor_type": "CLIPFeatureExtractor"}, (96, 96, False)),
        ({"size": {"shortest_edge": 72}, "crop_size": 64, "do_center_crop": True}, (64, 72, False)),
        ({"size": 224, "crop_pct": 0.875}, (224, 256, False)),
        ({"size": 384, "crop_pct": 0.875}, (384, 384, True)),
        ({"image_processor": {"size": 96}}, (96, 96, True)),
    ],
)
def test_each_way_to_state_a_size_is_understood(read, settings, geometry):
    preprocessing = read(settings)
    assert (preprocessing.size, preprocessing.resize, preprocessing.squash) == geometry


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ViT", {}),
        ("ViT", {"do_normalize": False}),
        ("ViT", {"do_rescale": False}),
        ("CLIP", {}),
        ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5}),
    ],
)
def test_a_colour_becomes_what_the_processor_makes_of_it(read, kind, settings):
    processor = getattr(transformers, f"{kind}ImageProcessor")(**settings)
    pixels = processor(Image.new("RGB", (8, 8), (10, 100, 250)), return_tensors="pt").pixel_values
    ours = read(json.loads(processor.to_json_string()))
    colour = (np.array([10, 100, 250]) / 255 - ours.mean) / ours.std
    torch.testing.assert_close(torch.tensor(colour).float(), pixels[0, :, 0, 0])


def test_the_filter_is_the_processors(read):
    assert read({}).interpolation == "bilinear"
    assert read({"resample": 3}).interpolation == "bicubic"
