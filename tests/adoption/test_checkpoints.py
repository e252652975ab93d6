import pickle
import zipfile
from argparse import Namespace
from collections import defaultdict
from copy import deepcopy
from http import HTTPStatus
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import save_file
from tiny_backbones import SIZE, TIMM, save_timm, save_transformers
from torch import nn
from torch.optim.swa_utils import AveragedModel

from evenhand import EvenhandWarning, SettingsError
from evenhand.extend import Style, create_backbone

pytestmark = pytest.mark.filterwarnings(
    "error::evenhand.EvenhandWarning", "ignore:The classifier scores"
)

PIXELS = np.random.default_rng(0).integers(256, size=(2, SIZE, SIZE, 3), dtype=np.uint8)
IMAGES = torch.from_numpy(PIXELS).permute(0, 3, 1, 2) / 255


def assert_predicts(model, logits):
    found = [[p for _, p in sorted(each.top)] for each in model.predict(PIXELS, top=3)]
    torch.testing.assert_close(torch.tensor(found).log(), logits.log_softmax(1), rtol=0, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model_type", ["clip", "dinov2", "dinov2_with_registers", "resnet", "siglip", "swin"]
)
def test_a_published_transformers_classifier_predicts_as_before(adopted, model_type, tmp_path):
    model = save_transformers(tmp_path, model_type, n_classes=3)
    file = (tmp_path / "model.safetensors").rename(tmp_path / "mine.safetensors")
    assert_predicts(adopted(file, tmp_path), model(IMAGES).logits)


@pytest.mark.parametrize("model_type", ["beit", "vit"])
def test_a_wrapped_transformers_classifier_predicts_as_before(adopted, model_type, tmp_path):
    model = save_transformers(tmp_path, model_type, n_classes=3)
    content = model.state_dict(prefix="net.") | {"criterion.weight": torch.ones(3)}
    assert_predicts(adopted(content, tmp_path), model(IMAGES).logits)


@pytest.mark.parametrize("architecture", TIMM)
def test_a_timm_classifier_predicts_as_before(adopted, architecture, tmp_path):
    model = save_timm(tmp_path, architecture)
    assert_predicts(adopted(tmp_path / "model.safetensors", tmp_path), model(IMAGES))


@pytest.mark.slow
def test_a_torchvision_resnet_gets_torchvisions_preprocessing_from_its_tag(adopted):
    model = torchvision.models.resnet18()
    model.fc = nn.Sequential(nn.Dropout(), nn.Linear(512, 3))
    theirs = torchvision.models.ResNet18_Weights.DEFAULT.transforms(crop_size=28, resize_size=32)
    ours = adopted(
        model.state_dict(), "timm:resnet18.tv_in1k", image_size=28, resize=None, settings={}
    )
    assert_predicts(ours, model.eval()(theirs(IMAGES)))


@pytest.mark.parametrize("shortcut", ["pad", "project"])
def test_a_built_in_resnet_needs_no_bias(adopted, shortcut):
    backbone, head = create_backbone("resnet14", Style(shortcut)).eval(), nn.Linear(64, 3, False)
    model = adopted(backbone.state_dict() | head.state_dict(prefix="fc."), "resnet14")
    assert_predicts(model, head(backbone(IMAGES)[0]))


def test_half_precision_weights_become_fp32(adopted, net):
    assert_predicts(adopted(net.half().state_dict()), net.float()(IMAGES))


def flat(net):
    """As timm and torchvision have it, with the head inside the backbone."""
    return net.encoder.state_dict() | net.out.state_dict(prefix="fc.")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"norm.weight": None}, r"Missing: norm\.weight\."),
        ({"norm.weight": torch.ones(2)}, r"norm\.weight is \[2\], not \[4\]"),
        ({"extra.weight": torch.ones(2, 3)}, r"Unexpected: extra\.weight\."),
        (nn.LayerNorm(16).state_dict(prefix="neck."), r"Unexpected: neck\."),
        (nn.Linear(16, 16).state_dict(prefix="neck."), r"neck\.weight.*one linear layer"),
        ({"fc.weight": None, "fc.bias": None}, "no last linear layer that reads 16 features"),
        ({"fc.bias": torch.full([3], torch.nan)}, r"Not finite: fc\.bias"),
    ],
)
def test_a_mismatch_is_named(adopted, net, changes, cause):
    with pytest.raises(SettingsError, match=cause):
        adopted(flat(net) | changes)


def test_a_transformers_mismatch_is_named(adopted, tmp_path):
    save_transformers(tmp_path, "vit")
    other = save_transformers(tmp_path / "other", "vit", n_classes=3, num_hidden_layers=3)
    with pytest.raises(SettingsError, match=r"Unexpected: \S*layers?\.2\."):
        adopted(other.state_dict(), tmp_path)


def test_weights_for_another_image_size_are_not_resized(adopted, tmp_path):
    save_timm(tmp_path, "vit_tiny_patch16_224")
    with pytest.raises(SettingsError, match=r"pos_embed.*--image-size"):
        adopted(tmp_path / "model.safetensors", tmp_path, image_size=64, resize=None)


@pytest.mark.parametrize("content", [nn.Linear(2, 2), [1, 2], {"epoch": 3}])
def test_anything_but_a_state_dict_is_refused_with_the_fix(adopted, content):
    with pytest.raises(SettingsError, match=r"torch\.save\(model\.state_dict\(\)"):
        adopted(content)


def shifted(net):
    other = deepcopy(net)
    other.out.bias.data[0] += 1
    return other


class Settings(dict):
    """Like Lightning's hyperparameters."""


class Touches:
    """Unpickling this makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_objects_beside_the_weights_are_passed_over_and_never_run(adopted, net, tmp_path):
    content = {
        "hyper_parameters": Settings(root=tmp_path, loss=nn.MSELoss(), sizes=range(3), tags={1}),
        "history": defaultdict(list, {HTTPStatus.OK: [np.float32(1), np.ones((2, 2))]}),
        "hook": Touches(tmp_path / "ran"),
        "optimizer": torch.optim.SGD(net.parameters()).state_dict(),
        "rng": torch.get_rng_state(),
        "net": net.state_dict(keep_vars=True),
    }
    assert_predicts(adopted(content), net(IMAGES))
    assert not (tmp_path / "ran").exists()


def test_the_format_of_pytorch_before_1_6_is_read(adopted, net, tmp_path):
    content = {"model": net.state_dict(), "args": Namespace(lr=0.1)}
    torch.save(content, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    assert_predicts(adopted(tmp_path / "old.pth"), net(IMAGES))


def test_a_bare_pickle_is_refused_and_never_run(adopted, tmp_path):
    (tmp_path / "w.pkl").write_bytes(pickle.dumps(Touches(tmp_path / "ran")))
    with pytest.raises(SettingsError, match=r"without running code.*torch\.save"):
        adopted(tmp_path / "w.pkl")
    assert not (tmp_path / "ran").exists()


def numbered(net):
    names = dict.fromkeys(key.partition(".")[0] for key in net.encoder.state_dict())
    layers = nn.Sequential(*(getattr(net.encoder, name) for name in names))
    return nn.Sequential(layers, nn.Flatten(), net.out).state_dict()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda net: [net.state_dict(), 12],
        lambda net: {"state_dict": net.state_dict(prefix="model."), "args": Namespace(lr=0.1)},
        lambda net: {"state": {"best": net.state_dict(prefix="task.module._orig_mod.")}},
        lambda net: net.state_dict(prefix="net.") | {"loss_fn.pos_weight": torch.ones(3)},
        lambda net: {"criterion.weight": torch.ones(3, 16)} | net.state_dict(),
        lambda net: {"features": net.encoder.state_dict(), "head": net.out.state_dict()},
        lambda net: {"model": net.state_dict(), "model_ema": None, "copy": net.state_dict()},
        lambda net: {"epoch": 3, "model": nn.DataParallel(net)},
        lambda net: net,
        numbered,
    ],
)
def test_the_weights_are_found_whatever_is_around_them(adopted, net, wrap):
    assert_predicts(adopted(wrap(net)), net(IMAGES))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_is_refused_by_name(adopted, net, tmp_path):
    torch.jit.trace(net, IMAGES, check_trace=False).save(tmp_path / "traced.pt")
    with pytest.raises(SettingsError, match=r"(?i)torchscript.*state_dict"):
        adopted(tmp_path / "traced.pt")


def test_safetensors_are_known_by_their_content(adopted, net, tmp_path):
    save_file({key: t.contiguous() for key, t in net.state_dict().items()}, tmp_path / "model.bin")
    assert_predicts(adopted(tmp_path / "model.bin"), net(IMAGES))


@pytest.mark.parametrize(
    ("wrap", "taken"),
    [
        (
            lambda a, b: {"model_ema": AveragedModel(b).state_dict(), "model": a.state_dict()},
            "under model",
        ),
        (
            lambda a, b: b.state_dict(prefix="ema.module.") | a.state_dict(prefix="model."),
            "under model",
        ),
        (lambda a, b: b.state_dict(prefix="swa_model.") | a.state_dict(), "under top"),
        (lambda a, b: {"teacher": b.state_dict(), "student": a.state_dict()}, "under student"),
        (lambda a, b: {"before": b.state_dict(), "state_dict": a.state_dict()}, "under state_dict"),
    ],
)
def test_the_choice_among_several_classifiers_is_told(adopted, net, wrap, taken):
    with pytest.warns(EvenhandWarning) as said:
        assert_predicts(adopted(wrap(net, shifted(net))), net(IMAGES))
    assert f"{taken} are taken" in str(said[0].message)


def test_a_key_after_the_path_chooses_among_them(adopted, net, tmp_path):
    averaged = shifted(net)
    content = {"state_dict": net.state_dict(), "state_dict_ema": averaged.state_dict()}
    torch.save(content, tmp_path / "best.pt")
    assert_predicts(adopted(tmp_path / "best.pt#state_dict_ema"), averaged(IMAGES))
    with pytest.raises(SettingsError, match="state_dict_ema"):
        adopted(tmp_path / "best.pt#ema")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "web page"),
        (b"Entry not found", "Entry not found"),
        (b"\x89HDF\r\n", "Keras"),
        (b"\x08\x09\x12\x07pytorch", "ONNX"),
        (b"", "is empty"),
        (b"PK\x03\x04\x00\x00", "cut short"),
    ],
)
def test_a_file_that_is_no_checkpoint_is_called_what_it_is(adopted, content, cause, tmp_path):
    for name in "model.pt", "model.safetensors":
        (tmp_path / name).write_bytes(content)
        with pytest.raises(SettingsError, match=cause):
            adopted(tmp_path / name)


def test_what_is_not_the_file_is_refused_with_the_one_to_give(adopted, tmp_path):
    torch.save({}, tmp_path / "best.pt")
    with zipfile.ZipFile(tmp_path / "run.zip", "w") as archive:
        archive.write(tmp_path / "best.pt", "best.pt")
    for path in tmp_path, tmp_path / "run.zip":
        with pytest.raises(SettingsError, match=r"best\.pt"):
            adopted(path)
    with pytest.raises(SettingsError, match=r"absent\.pt is not a file"):
        adopted(tmp_path / "absent.pt")


def under(prefix, tensors):
    return {prefix + key: tensor for key, tensor in tensors.items()}


def beside_a_kept_head(net, outputs):
    kept = nn.Linear(16, outputs).state_dict(prefix="net.fc.")
    return under("net.", flat(net)) | kept | net.out.state_dict(prefix="classifier.")


@pytest.mark.parametrize(
    ("wrap", "left_out"),
    [
        (lambda net: flat(net) | {"temperature": torch.ones(())}, "temperature"),
        (lambda net: flat(net) | {"ce.weight": torch.ones(3)}, "ce.weight"),
        (lambda net: flat(net) | {"mean": torch.ones(1, 3, 1, 1)}, "mean"),
        (lambda net: flat(net) | {"norm.total_ops": torch.ones(1)}, "norm.total_ops"),
        (lambda net: net.state_dict(prefix="net.") | {"scale.mean": torch.ones(3)}, "scale.mean"),
        (lambda net: beside_a_kept_head(net, 1000), "net.fc.weight; net.fc.bias"),
        (lambda net: beside_a_kept_head(net, 3), "net.fc.weight; net.fc.bias"),
        (
            lambda net: under("net.", flat(net)) | nn.Linear(16, 8).state_dict(prefix="project."),
            "project.weight",
        ),
    ],
)
def test_what_is_no_part_of_the_classifier_is_left_out_and_told(adopted, net, wrap, left_out):
    with pytest.warns(EvenhandWarning) as said:
        assert_predicts(adopted(wrap(net)), net(IMAGES))
    assert any(f"Left out: {left_out}" in str(each.message) for each in said)
