import shutil

import pytest
import torch
from tiny_backbones import save_transformers

from evenhand import EvenhandWarning, SettingsError
from evenhand.extend import Style, create_backbone


def test_shards_are_joined(tmp_path):
    model = save_transformers(tmp_path / "whole")
    model.save_pretrained(tmp_path / "shards", max_shard_size="10KB")
    assert len(list(tmp_path.glob("shards/*.safetensors"))) > 1
    shutil.copy(tmp_path / "whole/preprocessor_config.json", tmp_path / "shards")
    shards, whole = (create_backbone(str(tmp_path / name), Style()) for name in ("shards", "whole"))
    torch.testing.assert_close(shards.state_dict(), whole.state_dict())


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


def test_a_missing_processor_is_guessed_with_a_warning(tmp_path):
    save_transformers(tmp_path, image_size=48)
    (tmp_path / "preprocessor_config.json").unlink()
    with pytest.warns(EvenhandWarning, match="no preprocessor_config.json"):
        assert create_backbone(str(tmp_path), Style()).preprocessing.size == 48
