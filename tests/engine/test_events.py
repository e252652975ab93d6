from itertools import count
from types import SimpleNamespace

import pytest
import torch
from pytest import approx
from small import learner
from tiny_methods import tiny

from evenhand import EpochEnded, Learner, StageStarted, StepEnded
from evenhand.engine.events import progress_bar
from evenhand.progress import Progress
from evenhand.testing import swatches

pytestmark = pytest.mark.usefixtures("own_registry")
SECOND = swatches({2: 10}, 1)


def test_each_stage_step_and_epoch_is_reported_with_the_parts_of_its_loss(tmp_path):
    model, events = learner(tmp_path, "neca+wc", [{0: 10, 1: 10}], **tiny()), []
    model.learn(SECOND, callbacks=[events.append])
    assert list(map(type, events)) == [StageStarted, *[StepEnded, StepEnded, EpochEnded] * 2]
    assert events[0] == StageStarted(2, "main", epochs=2, epochs_done=0, steps_per_epoch=2)
    rates = [event.lr for event in events if isinstance(event, StepEnded)]
    assert rates == approx([0.05, 0.0427, 0.025, 0.0073], abs=1e-4)  # a cosine, by quarters
    last = events[-1]
    assert (last.epoch, list(last.losses)) == (2, ["CrossEntropy", "Distillation"])
    assert sum(last.losses.values()) == approx(last.loss)


def test_an_epoch_is_reported_once_it_is_saved_and_not_again(tmp_path, monkeypatch):
    """It may resume on another GPU. Numbered CPUs stand in for them."""

    def stop(event):
        if isinstance(event, EpochEnded):
            raise KeyboardInterrupt

    monkeypatch.setattr("evenhand.engine.hardware._device", lambda _: torch.device("cpu", 0))
    model, events = learner(tmp_path, "er", [{0: 10, 1: 10}], **tiny()), []
    with pytest.raises(KeyboardInterrupt):
        model.learn(SECOND, callbacks=[stop])
    monkeypatch.setattr("evenhand.engine.hardware._device", lambda _: torch.device("cpu", 1))
    Learner.load(tmp_path, progress=False, precision="fp32").learn(
        SECOND, callbacks=[events.append]
    )
    assert (events[0].epochs_done, {event.epoch for event in events[1:]}) == (1, {2})


def test_a_resumed_stage_counts_its_earlier_epochs_as_done_but_not_as_fast(capsys, monkeypatch):
    monkeypatch.setattr("evenhand.progress.time", SimpleNamespace(monotonic=count(0, 10).__next__))
    stage = StageStarted(1, "main", epochs=5, epochs_done=3, steps_per_epoch=2)
    with progress_bar(Progress(), stage) as show:
        show(StepEnded(stage, epoch=4, lr=0.1, loss=0.5))
    assert capsys.readouterr().err == "main stage 70%, 0:00:30 left  epoch 4/5, loss 0.500\n"
