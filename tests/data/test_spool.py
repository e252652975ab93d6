import errno
import io
import os
import tempfile

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.data.spool import Spool
from evenhand.errors import DataError

IMAGES = torch.arange(5 * 48, dtype=torch.uint8).reshape(5, 4, 4, 3)


def filled(scratch=None):
    spool = Spool(4, scratch)
    for image in IMAGES.numpy():
        spool.append(image)
    return spool


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(st.lists(st.integers(-5, 4), max_size=8))
def test_a_spool_reads_like_a_tensor(rows):
    spool, rows = filled(), torch.tensor(rows, dtype=torch.int64)
    assert len(spool) == 5
    assert torch.equal(spool[rows], IMAGES[rows])


def test_a_row_past_the_end_is_an_index_error():
    with pytest.raises(IndexError):
        filled()[torch.tensor([5])]


def test_reads_and_writes_interleave_on_a_system_without_pread(monkeypatch):
    monkeypatch.delattr(os, "pread", raising=False)
    spool = filled()
    assert torch.equal(spool[torch.tensor([3, 0])], IMAGES[[3, 0]])
    spool.append(IMAGES[2].numpy())
    assert torch.equal(spool[torch.tensor([5, 1])], IMAGES[[2, 1]])


def test_no_file_is_left_behind(tmp_path):
    filled(tmp_path / "scratch")
    assert not list((tmp_path / "scratch").iterdir())


def test_a_full_disk_is_named(tmp_path, monkeypatch):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **options: Full())
    with pytest.raises(DataError, match="No space left on device") as refusal:
        filled(tmp_path)
    assert str(tmp_path) in str(refusal.value)
