"""What every pretrained backbone promises."""

import copy
import json
import logging

import pytest
import safetensors.torch
import torch
from tiny_backbones import SIZE, TIMM, save_timm, save_transformers

from evenhand import SettingsError
from evenhand.extend import Style, create_backbone, rebuild_backbone

IMAGES = torch.randn(2, 3, SIZE, SIZE, generator=torch.Generator().manual_seed(0))


def save(folder, kind):
    (save_timm if kind in TIMM else save_transformers)(folder, kind)


@pytest.fixture(scope="module", params=["dinov2", "resnet", "swin", *TIMM])
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("backbone")
    save(folder, request.param)
    return folder


@pytest.fixture(scope="module")
def backbone(folder):
    return create_backbone(str(folder), Style())


def test_stage_maps_are_square_with_channels_first(backbone):
    features, maps = backbone(IMAGES)
    assert features.shape == (2, backbone.width)
    assert 2 <= len(maps) <= 4
    assert all(stage.shape[2] == stage.shape[3] for stage in maps)
    assert maps[-1].shape[:2] == (2, backbone.width)


def test_a_copy_has_its_own_weights_and_maps(backbone):
    before, twin = backbone(IMAGES), copy.deepcopy(backbone)
    torch.testing.assert_close(twin(IMAGES), before)
    twin.load_state_dict({key: 0 * value for key, value in twin.state_dict().items()})
    assert not twin(IMAGES)[1][-1].any()
    torch.testing.assert_close(backbone(IMAGES), before)


def test_structure_and_weights_are_enough_to_rebuild_it(folder):
    size = 2 * SIZE
    original = create_backbone(str(folder), Style(), size)
    structure = json.dumps(original.structure())
    assert folder.name not in structure
    rebuilt = rebuild_backbone(json.loads(structure), original.preprocessing)
    rebuilt.load_state_dict(safetensors.torch.load(safetensors.torch.save(original.state_dict())))
    images = torch.randn(2, 3, size, size)
    torch.testing.assert_close(rebuilt(images), original(images), rtol=0, atol=0)


def test_loading_is_silent_and_draws_no_random_numbers(folder, capfd, recwarn):
    before = torch.get_rng_state()
    create_backbone(str(folder), Style())
    assert torch.equal(torch.get_rng_state(), before)
    assert capfd.readouterr() == ("", "")
    assert not recwarn.list
    assert logging.root.manager.disable == logging.NOTSET


def test_every_parameter_trains_in_bf16_with_channels_last(backbone):
    trained = copy.deepcopy(backbone).to(memory_format=torch.channels_last).train()
    with torch.autocast("cpu", torch.bfloat16):
        features, _ = trained(IMAGES.contiguous(memory_format=torch.channels_last))
    features.float().square().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in trained.parameters())


def test_blocks_hold_everything_after_the_stem_once(backbone):
    held = [id(p) for block in backbone.blocks() for module in block for p in module.parameters()]
    everything = [id(parameter) for parameter in backbone.parameters()]
    assert 0 < len(held) < len(everything)
    assert held == everything[-len(held) :]


def test_a_missing_weight_is_named(folder, tmp_path):
    for file in folder.glob("*.json"):
        (tmp_path / file.name).write_text(file.read_text())
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    del weights[next(key for key in weights if key.endswith("weight") and ".1." in key)]
    safetensors.torch.save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(SettingsError, match=r"Missing: \S+weight\."):
        create_backbone(str(tmp_path), Style())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_it_exports_to_onnx_with_a_dynamic_batch(tmp_path):
    """BEiT interpolates its position bias. Whole models export a DINOv2 and a timm ResNet."""
    onnxruntime = pytest.importorskip("onnxruntime")
    save(tmp_path, "beit")
    backbone = create_backbone(str(tmp_path), Style(), 40)
    images, file = torch.randn(3, 3, 40, 40), tmp_path / "backbone.onnx"
    torch.onnx.export(backbone, (images[:2],), file, dynamo=True, dynamic_shapes=[{0: "batch"}])
    features = onnxruntime.InferenceSession(file).run(None, {"images": images.numpy()})[0]
    torch.testing.assert_close(torch.tensor(features), backbone(images)[0], rtol=0, atol=1e-4)
