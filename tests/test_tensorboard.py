import shutil
import sys

import pytest
from pytest import approx
from small import learner
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tiny_methods import tiny

from evenhand import EpochEnded, Learner, SettingsError, TensorBoard
from evenhand.testing import swatches

SECOND = swatches({2: 10}, 1)


@pytest.mark.slow
@pytest.mark.usefixtures("own_registry")
def test_tensorboard_has_each_epoch_once_however_it_was_interrupted(tmp_path):
    def stop(event):
        if isinstance(event, EpochEnded):
            raise KeyboardInterrupt

    whole, events = learner(tmp_path / "whole", "eeil", [{0: 10, 1: 10}], **tiny()), []
    broken = Learner(shutil.copytree(whole.path, tmp_path / "broken"), precision="fp32")
    whole.learn(SECOND, callbacks=[events.append])
    for callbacks in ([TensorBoard(tmp_path / "curves"), stop], [stop]):
        with pytest.raises(KeyboardInterrupt):
            broken.learn(SECOND, callbacks=callbacks)
    broken.learn(SECOND, callbacks=[TensorBoard(tmp_path / "curves")])
    saved = EventAccumulator(str(tmp_path / "curves")).Reload()
    for role, tag in {"main": "task-2/1-main", "balance": "task-2/2-balance"}.items():
        epochs = [e for e in events if isinstance(e, EpochEnded) and e.stage.role == role]
        for name in ("CrossEntropy", "TaskDistillation"):
            points = saved.Scalars(f"{tag}/{name}")
            assert [point.step for point in points] == [1, 2]
            assert [point.value for point in points] == approx([e.losses[name] for e in epochs])


def test_without_tensorboard_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(SettingsError, match=r"evenhand\[tensorboard\]"):
        TensorBoard("curves")
