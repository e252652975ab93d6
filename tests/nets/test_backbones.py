import json
import subprocess
import sys

import pytest

from evenhand import ModelError, SettingsError
from evenhand.extend import Preprocessing, Style, create_backbone, rebuild_backbone

AT_32 = Preprocessing(size=32, resize=32)
RESNET = {
    "kind": "resnet",
    "depth": 1,
    "widths": [8],
    "shortcut": "pad",
    "signed": False,
    "pooled": False,
}


@pytest.mark.slow
def test_neither_library_is_imported_until_it_is_needed():
    code = """
import sys
from evenhand import Learner
from evenhand.extend import Style, create_backbone
create_backbone("resnet14", Style())
assert not {"timm", "transformers", "huggingface_hub"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        ("facebook/dinov2-small", "write hf:facebook/dinov2-small"),
        ("resnet50", "write timm:resnet50"),
        ("resnet33", "Did you mean 'resnet32'"),
        ("hf:dinov2-small", "like hf:facebook/dinov2-small"),
        ("timm:local-dir:weights", "like timm:resnet18"),
        ("./models/absent", "no backbone folder"),
        ("", "Choose from"),
    ],
)
def test_an_unknown_name_is_refused_with_the_fix(name, fix):
    with pytest.raises(SettingsError, match=fix):
        create_backbone(name, Style())


def test_a_built_in_backbone_is_rebuilt_in_its_style():
    original = create_backbone("resnet14", Style("project", signed=True))
    rebuilt = rebuild_backbone(json.loads(json.dumps(original.structure())), AT_32)
    assert rebuilt.structure() == original.structure()


@pytest.mark.parametrize(
    "structure",
    [
        {},
        {"kind": "other"},
        RESNET | {"depth": 10**9},
        RESNET | {"widths": ["wide"]},
        RESNET | {"shortcut": "other"},
        {"kind": "timm", "architecture": "absent", "arguments": {}},
        {"kind": "timm", "architecture": "local-dir:weights", "arguments": {}},
        {"kind": "timm", "architecture": "resnet10t", "arguments": {"checkpoint_path": "weights"}},
        {"kind": "timm", "architecture": "resnet10t", "arguments": {"absent": 1}},
        {"kind": "transformers", "model_type": "timm_wrapper", "config": {}, "readout": "class"},
        {"kind": "transformers", "model_type": "vit", "config": {}, "readout": "other"},
        {"kind": "transformers", "model_type": "vit", "config": {}},
    ],
)
def test_a_bad_structure_is_a_model_error(structure):
    with pytest.raises(ModelError, match="cannot be rebuilt"):
        rebuild_backbone(structure, AT_32)
