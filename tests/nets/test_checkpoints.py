from types import SimpleNamespace

import huggingface_hub
import pytest
import torch
from tiny_backbones import save_timm, save_transformers

from evenhand.errors import EvenhandWarning, SettingsError
from evenhand.nets._pretrained_files import PretrainedFiles, misfits
from evenhand.nets.backbone import Style
from evenhand.nets.backbones import create_backbone


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty cache, and a hub that answers every request with `hub.error`."""
    hub = SimpleNamespace(error=ConnectionError("no route"))

    def fail(*args, **kwargs):
        raise hub.error

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", fail)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    return hub


@pytest.mark.parametrize("save", [save_timm, save_transformers])
def test_a_cached_model_loads_without_the_hub(save, hub, tmp_path):
    repository, commit = tmp_path / "models--owner--name", "a" * 40
    save(repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    assert create_backbone("hf:owner/name", Style()).width == 16


def test_being_offline_names_the_cause_and_the_fix(hub):
    with pytest.raises(SettingsError, match=r"no route\. Check the connection"):
        create_backbone("hf:owner/name", Style())


def test_a_model_that_the_hub_lacks_is_named(hub):
    hub.error.response = SimpleNamespace(status_code=404)
    with pytest.raises(SettingsError, match="no model owner/name"):
        create_backbone("hf:owner/name", Style())


def test_shards_are_joined(tmp_path):
    model = save_transformers(tmp_path / "whole")
    model.save_pretrained(tmp_path / "shards", max_shard_size="10KB")
    assert len(list(tmp_path.glob("shards/*.safetensors"))) > 1
    shards, whole = PretrainedFiles(tmp_path / "shards"), PretrainedFiles(tmp_path / "whole")
    torch.testing.assert_close(shards.weights(), whole.weights())


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("config.json", None, "no config.json"),
        ("config.json", "[", "not a JSON object"),
        ("model.safetensors", None, "Pickled weights are not read"),
        ("model.safetensors", "cut short", "cannot be opened"),
        ("preprocessor_config.json", '{"size": -1}', "cannot be opened"),
    ],
)
def test_a_missing_or_damaged_file_is_refused(name, content, cause, tmp_path):
    save_transformers(tmp_path)
    (tmp_path / name).unlink()
    if content:
        (tmp_path / name).write_text(content)
    with pytest.raises(SettingsError, match=cause):
        create_backbone(str(tmp_path), Style())


def test_our_own_warning_is_not_hushed_with_the_libraries(tmp_path):
    save_transformers(tmp_path)
    (tmp_path / "preprocessor_config.json").unlink()
    with pytest.warns(EvenhandWarning):
        create_backbone(str(tmp_path), Style())


def test_only_the_first_few_misfits_are_listed():
    expected = {name: torch.zeros(1) for name in "abcde"}
    assert misfits(expected, {}) == "Missing: a; b; c; and 2 more."
