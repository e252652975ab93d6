"""No test may depend on a clock, so these give the estimate a second for each pass."""

import re
from contextlib import suppress

import pytest
import torch
from benches import bench

from evenhand.bench import estimate
from evenhand.bench.jobs import devices_for

pytestmark = pytest.mark.usefixtures("own_registry")
# Two epochs of 16 and of 24 images; then herding them, and testing on 10 and on 20.
FIRST, ER, NECA, TESTS = 32 * 3, 48 * 3, 48 * 4, 16 + 24 + 10 + 20


@pytest.fixture
def seconds(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(estimate, "_pace", lambda _: estimate.Pace(1, 0, 0))

    def said(methods, *words, **settings):
        with suppress(FileNotFoundError):  # an interrupted run has no result
            bench(tmp_path, methods, "--precision=fp32", *words, recipe__batch_size=4, **settings)
        (clock,) = re.findall(r"takes about 0:(\d+):(\d+)", capsys.readouterr().err)
        return 60 * int(clock[0]) + int(clock[1])

    return said


@pytest.mark.slow
def test_a_first_task_counts_once_and_a_finished_run_not_at_all(seconds):
    assert seconds("er neca") == FIRST + ER + NECA + 2 * TESTS
    assert seconds("er neca wa") == FIRST + NECA + TESTS  # the shared work has been deleted


def test_finished_tasks_and_epochs_do_not_count(seconds, steps):
    steps.limit = 8 + 6 + 1  # in the second task's second epoch
    seconds("er+counted")
    assert seconds("er+counted") == ER / 2 + 24 + 20


def test_a_frozen_backbones_features_count_once(seconds):
    assert seconds("er neca", recipe__unfreeze=0) == 32 + 20


def test_jobs_take_the_gpus_in_turn(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert devices_for("auto", 3) == ["cuda:0", "cuda:1", "cuda:0"]
    assert devices_for("cuda:1", 2) == ["cuda:1"] * 2
    assert devices_for("cpu", 2) == ["cpu"] * 2
