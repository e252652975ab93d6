import json
import re

import pytest
import safetensors.torch
import torch
from tiny_backbones import SIZE, TRANSFORMERS, save_transformers
from torch import nn

from evenhand import SettingsError
from evenhand.extend import Style, create_backbone, rebuild_backbone

IMAGES = torch.randn(2, 3, SIZE, SIZE, generator=torch.Generator().manual_seed(0))
POOLED = ["clip", "dinov2", "dinov2_with_registers", "dinov3_convnext", "dinov3_vit", "siglip"]


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))


@pytest.mark.parametrize("model_type", POOLED)
def test_features_are_the_pooled_output_of_the_vision_model(model_type, tmp_path):
    model = save_transformers(tmp_path, model_type)
    expected = getattr(model, "vision_model", model)(IMAGES).pooler_output.flatten(1)
    torch.testing.assert_close(create_backbone(str(tmp_path), Style())(IMAGES)[0], expected)


@pytest.mark.slow
@pytest.mark.parametrize("model_type", [name for name in TRANSFORMERS if name not in POOLED])
def test_other_features_are_what_the_classifier_reads(model_type, tmp_path):
    model = save_transformers(tmp_path, model_type, n_classes=3)
    features, _ = create_backbone(str(tmp_path), Style())(IMAGES)
    torch.testing.assert_close(model.classifier(features), model(IMAGES).logits)


def test_maps_hold_the_patches_without_class_and_register_tokens(tmp_path):
    model = save_transformers(tmp_path, "dinov2_with_registers", patch_size=16)
    tokens = model(IMAGES, output_hidden_states=True).hidden_states[1]
    _, maps = create_backbone(str(tmp_path), Style())(IMAGES)
    torch.testing.assert_close(maps[0].flatten(2).transpose(1, 2), tokens[:, 5:])


def test_position_embeddings_are_interpolated_for_another_size(tmp_path):
    model, images = save_transformers(tmp_path, "vit"), torch.randn(2, 3, 48, 48)
    expected = model(images, interpolate_pos_encoding=True).last_hidden_state[:, 0]
    torch.testing.assert_close(create_backbone(str(tmp_path), Style(), 48)(images)[0], expected)


def test_saved_weights_have_the_published_names_inside_any_network(tmp_path):
    save_transformers(tmp_path)
    network = nn.ModuleDict({"backbone": create_backbone(str(tmp_path), Style())})
    saved = network.state_dict()
    published = set(safetensors.torch.load_file(tmp_path / "model.safetensors"))
    assert set(saved) == {f"backbone.net.{key}" for key in published - {"embeddings.mask_token"}}
    assert "backbone.net.encoder.layer.0.attention.attention.query.weight" in saved
    network.load_state_dict(saved)


def test_weights_load_under_a_transformers_that_cannot_give_the_published_names(
    tmp_path, monkeypatch
):
    save_transformers(tmp_path, "vit")
    usual = create_backbone(str(tmp_path), Style())
    monkeypatch.delattr("transformers.core_model_loading.revert_weight_conversion")
    without = rebuild_backbone(usual.structure(), usual.preprocessing)
    expected = usual(IMAGES)[0]
    for source, target in (usual, without), (without, usual):
        target.load_state_dict(source.state_dict())
        assert target(IMAGES)[0].equal(expected)


def test_half_precision_weights_become_fp32(tmp_path):
    save_transformers(tmp_path).half().save_pretrained(tmp_path)
    assert create_backbone(str(tmp_path), Style())(IMAGES)[0].dtype == torch.float32


def test_weights_of_another_shape_are_refused(tmp_path):
    save_transformers(tmp_path)
    edit_config(tmp_path, hidden_size=8)
    with pytest.raises(SettingsError, match=r"cls_token is \[1, 1, 16\], not \[1, 1, 8\]"):
        create_backbone(str(tmp_path), Style())


def test_code_and_kernels_named_by_a_folder_are_ignored(tmp_path):
    save_transformers(tmp_path)
    plain = create_backbone(str(tmp_path), Style()).structure()
    (tmp_path / "custom.py").write_text("raise SystemExit")
    edit_config(tmp_path, auto_map={"AutoModel": "custom.Model"}, attn_implementation="custom")
    assert create_backbone(str(tmp_path), Style()).structure() == plain


def test_a_text_model_is_refused_from_its_config_alone(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(SettingsError, match="'bert', which is not one of the image") as said:
        create_backbone(str(tmp_path), Style())
    offered = re.search(r"reads: (.*?)\.", str(said.value))[1].replace("_vision_model", "")
    assert set(offered.split(", ")) == set(TRANSFORMERS)  # so each is tested


@pytest.mark.parametrize("model_type", ["data2vec-vision", "beit"])
def test_without_a_pooler_the_features_are_the_mean_patch(model_type, tmp_path):
    model = save_transformers(tmp_path, model_type)
    model.pooler = None
    model.save_pretrained(tmp_path)
    expected = model(IMAGES).last_hidden_state[:, 1:].mean(1)
    torch.testing.assert_close(create_backbone(str(tmp_path), Style())(IMAGES)[0], expected)
