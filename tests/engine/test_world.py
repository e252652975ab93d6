"""Real processes: two ranks under torchrun's agent, over gloo, and two jobs of a benchmark."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from benches import result, weights
from small import state_of

from evenhand import EvenhandError, Learner, SettingsError, register
from evenhand.engine import World
from evenhand.testing import swatches

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it sends SIGKILL")

# A batch of seven does not divide by two.
SETTINGS = {
    "recipe.unfreeze": "all",
    "recipe.optimiser": "sgd",
    "recipe.lr": 0.02,
    "recipe.backbone_lr_scale": 1.0,
    "recipe.weight_decay": 0.01,
    "recipe.epochs": 3,
    "recipe.min_steps": 0,
    "recipe.batch_size": 7,
    "recipe.augment": [],
}
PROGRAM = Path(__file__).with_name("processes.py")
PRESET = """
extends = "demo"
methods = ["er", "neca"]
protocol = { classes = 4, train_per_class = 8, test_per_class = 5 }
recipe = { backbone = "dense", image_size = 8, epochs = 1, memory = 8 }
"""


@pytest.mark.slow
@pytest.mark.usefixtures("own_registry")
def test_two_ranks_or_two_jobs_equal_one_and_ranks_resume_after_a_death(tmp_path):
    register(runpy.run_path(str(PROGRAM))["Dense"])
    alone = Learner(tmp_path / "alone", device="cpu", precision="fp32", progress=False)
    settings = {"recipe.backbone": "dense", "recipe.image_size": 8, **SETTINGS}
    alone.learn(swatches({0: 9, 1: 9}, 0), method="neca+wc", settings=settings)
    whole, broken = (shutil.copytree(alone.path, tmp_path / name) for name in ("whole", "broken"))
    alone.learn(swatches({2: 9, 3: 9}, 1))
    (tmp_path / "small.toml").write_text(PRESET)
    ran = subprocess.run(
        [sys.executable, PROGRAM], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert ran.returncode == 0, ran.stderr

    versions, (leader, follower) = json.loads((tmp_path / "outcome.json").read_text())
    assert versions == [2, 1]
    # Two epochs are left, of 16 new images and 16 exemplars. A group's threads can abort the exit.
    assert leader == {"status": 0, "steps": 2 * 5, "group at exit": False}
    assert follower == leader | {"steps": 0}
    one, two, resumed = (state_of(model) for model in (alone, Learner(whole), Learner(broken)))
    torch.testing.assert_close(resumed.model.state_dict(), two.model.state_dict(), atol=0, rtol=0)
    for part in ("backbone", "head"):
        ours, theirs = (each.model.get_submodule(part).state_dict() for each in (two, one))
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)
    assert one.memory.ids.tolist() == two.memory.ids.tolist() == resumed.memory.ids.tolist()
    assert result(tmp_path / "ranks", "neca")["environment"]["processes"] == 2
    assert ran.stdout.count("read-out") == 3  # one table from the ranks, and one for each --jobs
    for spec in ("er", "neca"):
        assert weights(tmp_path / "jobs-2", spec) == weights(tmp_path / "jobs-1", spec)


@pytest.mark.parametrize("batch_size", [1, 2, 7, 12])
def test_the_shares_of_a_batch_are_the_whole_of_it(batch_size):
    order = torch.arange(batch_size)[None]
    shares = [World(rank, 3).share(batch_size) for rank in range(3)]
    mean = sum(share.weight * share.of(order).double().mean() for share in shares) / 3
    assert mean.item() == pytest.approx((batch_size - 1) / 2)


def test_waiting_too_long_for_the_leader_is_not_called_its_death(monkeypatch):
    """Two ends of a real gloo connection, of which the leader's never sends."""
    store = dist.HashStore()

    def join(rank):
        options = dist.ProcessGroupGloo._Options()
        options._devices = [dist.ProcessGroupGloo.create_device(hostname="127.0.0.1")]
        return dist.ProcessGroupGloo(store, rank, 2, options)

    with ThreadPoolExecutor(2) as pool:
        _leader, follower = pool.map(join, range(2))
    brief = dist.BroadcastOptions()
    brief.rootRank, brief.timeout = 0, timedelta(milliseconds=50)
    monkeypatch.setattr(dist, "all_reduce", lambda _: None)
    monkeypatch.setattr(
        dist,
        "broadcast_object_list",
        lambda *_, **__: follower.broadcast([torch.zeros(1)], brief).wait(),
    )
    with pytest.raises(EvenhandError, match=r"waiting for the first.*lock.*EVENHAND_WAIT_MINUTES"):
        World(1, 2).once(list)


def test_the_wait_is_a_setting(monkeypatch):
    def init_process_group(backend, timeout):
        raise TimeoutError(timeout.total_seconds())

    monkeypatch.setattr(dist, "is_torchelastic_launched", lambda: True)
    monkeypatch.setattr(dist, "init_process_group", init_process_group)
    monkeypatch.setenv("EVENHAND_WAIT_MINUTES", "1.5")
    with pytest.raises(TimeoutError, match="90"):
        World.current.__wrapped__()
    for bad in ("0", "-1", "soon", "inf"):
        monkeypatch.setenv("EVENHAND_WAIT_MINUTES", bad)
        with pytest.raises(SettingsError, match="Bad EVENHAND_WAIT_MINUTES"):
            World.current.__wrapped__()
