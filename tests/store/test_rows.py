"""Each image is written once, and read only when a step needs it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from small import learner, state_of

from evenhand import ModelError
from evenhand.data.pixels import read_all
from evenhand.store import pixel_files
from evenhand.store.folder import ModelFolder
from evenhand.store.states import load_state, save_state
from evenhand.testing import swatches

FROZEN = {"recipe__unfreeze": 0, "recipe__memory": 4000, "recipe__epochs": 1}


def sizes(model):
    return {file: file.stat().st_size for file in model.path.rglob("*") if file.is_file()}


def stored_rows(model):
    files = model.path.glob("pixels/*")
    return sum(pixel_files.pq.read_metadata(file).num_rows for file in files)


@pytest.mark.slow
def test_one_more_image_adds_that_image_and_the_head(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(1001, 8, 8, 3), dtype=np.uint8)
    model = learner(tmp_path, recipe__hold_back=0, **FROZEN)
    model.learn((images[1:], [str(number % 100) for number in range(1000)]))
    before = sizes(model)
    model.learn((images[:1], ["7"]))
    added = {file: size for file, size in sizes(model).items() if file not in before}
    head = (4 * 100 + 2 * 64) * 64 * 4  # its rows, the class means, and what measures novelty
    assert (stored_rows(model), len(state_of(model).memory)) == (1001, 1001)
    assert head < sum(added.values()) < head + 16_000


def test_an_image_that_comes_again_after_a_rollback_is_not_written_again(tmp_path):
    model, (images, labels) = learner(tmp_path, tasks=[{0: 4, 1: 4}], **FROZEN), swatches({2: 5}, 1)
    model.learn((images[:4], labels[:4]))
    model.rollback()
    model.learn((images, labels))
    assert stored_rows(model) == 13


def test_a_damaged_copy_is_not_relied_on(tmp_path):
    model, (images, labels) = learner(tmp_path, tasks=[{0: 4, 1: 4}], **FROZEN), swatches({2: 5}, 1)
    before = sizes(model)
    model.learn((images[:4], labels[:4]))
    (file,) = (file for file in sizes(model) if file not in before and "pixels" in file.parts)
    file.write_bytes(file.read_bytes().replace(b"IDAT", b"IDAX"))
    with pytest.raises(ModelError, match=f"{file.name} is damaged"):
        state_of(model).memory.loaded()
    model.rollback()
    model.learn((images, labels))
    assert len(state_of(model).memory.loaded()) == 12  # one is held back


def test_an_update_over_a_frozen_backbone_reads_no_old_pixels(tmp_path):
    model = learner(tmp_path, tasks=[{0: 10, 1: 10}], **FROZEN)
    for file in model.path.glob("pixels/*"):
        file.unlink()
    assert model.learn(swatches({0: 5, 2: 10}, 1)).old_images > 0


def test_any_rows_come_back_as_they_went_in_across_files_and_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(pixel_files, "FILE_BYTES", 1000)
    monkeypatch.setattr(pixel_files, "ROW_GROUP_BYTES", 3 * 8 * 8 * 3)
    monkeypatch.setattr("evenhand.data.pixels._BYTES_AT_ONCE", 7 * 8 * 8 * 3)
    model = learner(tmp_path, "joint", [{0: 20, 1: 20}], recipe__hold_back=0, **FROZEN)
    memory, rows = state_of(model).memory, torch.randint(40, (60,))
    assert len(list(model.path.glob("pixels/*"))) == 6
    assert memory.pixels[rows].equal(torch.from_numpy(swatches({0: 20, 1: 20}, 0)[0])[rows])


def test_pixels_that_a_method_changed_are_saved_under_their_old_ids(tmp_path):
    model = learner(tmp_path, tasks=[{0: 4, 1: 4}], **FROZEN)
    state, folder = state_of(model), ModelFolder(tmp_path)
    state.memory = coarse = replace(state.memory, pixels=read_all(state.memory.pixels) & 0xF0)
    saved = load_state(folder, save_state(folder, state)).memory
    assert read_all(saved.pixels).equal(coarse.pixels)
    assert saved.ids.equal(coarse.ids)
