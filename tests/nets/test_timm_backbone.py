import json

import pytest
import torch
from tiny_backbones import SIZE, TIMM, save_timm

from evenhand import SettingsError
from evenhand.extend import Preprocessing, Style, create_backbone


@pytest.mark.parametrize("architecture", TIMM)
def test_features_are_what_the_classifier_reads(architecture, tmp_path):
    model, images = save_timm(tmp_path, architecture), torch.randn(2, 3, SIZE, SIZE)
    features, _ = create_backbone(str(tmp_path), Style())(images)
    torch.testing.assert_close(model.get_classifier()(features), model(images))


def test_a_folder_has_its_own_preprocessing(tmp_path):
    save_timm(tmp_path)
    assert create_backbone(str(tmp_path), Style()).preprocessing == Preprocessing(
        size=32, resize=36, interpolation="bilinear", mean=(0.5, 0.4, 0.3), std=(0.2, 0.25, 0.3)
    )


@pytest.mark.parametrize(
    ("name", "nearest"), [("resnett18", "resnet18"), ("resnet18.a1_in1kk", "resnet18.a1_in1k")]
)
def test_an_unknown_name_gets_the_nearest(name, nearest):
    with pytest.raises(SettingsError, match=f"Did you mean '{nearest}'"):
        create_backbone(f"timm:{name}", Style())


def test_a_size_that_does_not_work_is_refused(tmp_path):
    save_timm(tmp_path, "convnext_atto")
    with pytest.raises(SettingsError, match=r"8 px.*--image-size"):
        create_backbone(str(tmp_path), Style(), 8)


def test_a_folder_cannot_point_timm_at_another_file(tmp_path):
    save_timm(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    config["model_args"]["checkpoint_path"] = str(tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(SettingsError, match=r"checkpoint_path .* not allowed"):
        create_backbone(str(tmp_path), Style())
