"""What test_world.py runs in several processes: two launches by torchrun's own agent, and `--jobs`.

They are all forked from this one, so that torch is imported once and not eight times.
"""

import atexit
import json
import multiprocessing
import os
import signal
import sys
import weakref
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import torch
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.launcher.api import LaunchConfig, elastic_launch

from evenhand import Learner, StepEnded, register
from evenhand.cli import main
from evenhand.cli.app import app
from evenhand.extend import Backbone
from evenhand.testing import swatches

SECOND = swatches({2: 9, 3: 9}, 1)
BENCH = ["bench", "small.toml", "--device=cpu"]
HOLDS_THE_GROUP = "torch.distributed.nn"  # if optimisers import it once there is one


class Dense(Backbone):
    """It has no batch statistics, which would differ between processes."""

    kind, width, calls = "dense", 16, 0
    fatal = None  # the training step in which this process dies

    def __init__(self, preprocessing):
        super().__init__()
        self.preprocessing, self.layer = preprocessing, torch.nn.Linear(192, 16)

    def forward(self, images):
        Dense.calls += self.training and torch.is_grad_enabled()
        if Dense.calls == self.fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return self.layer(images.flatten(1)).tanh(), ()

    def structure(self):
        return {"kind": self.kind}

    def blocks(self):
        return [[self.layer]]


def learn(name, *callbacks):
    Learner(name, device="cpu", precision="fp32").learn(SECOND, callbacks=callbacks)


def dying():
    learn("whole")
    if os.environ["RANK"] == "1":
        Dense.fatal = Dense.calls + Dense.calls // 2  # within the second of three epochs
    learn("broken")


def resuming():
    atexit._clear()
    learn("broken", (events := []).append)
    import_module(HOLDS_THE_GROUP)
    group = weakref.ref(torch.distributed.group.WORLD)
    sys.argv = ["evenhand", *BENCH, "--out=ranks", "--method=neca"]
    try:
        main()
    except SystemExit as end:
        atexit._run_exitfuncs()  # as a forked process would not
        steps = sum(isinstance(event, StepEnded) for event in events)
        return {"status": end.code, "steps": steps, "group at exit": group() is not None}


def launch(work):
    settings = {"rdzv_backend": "c10d", "rdzv_endpoint": "127.0.0.1:0", "local_addr": "127.0.0.1"}
    config = LaunchConfig(1, 1, 2, run_id="t", max_restarts=0, start_method="fork", **settings)
    return list(elastic_launch(config, work)().values())


if __name__ == "__main__":
    register(Dense)
    for slow in ("torch._dynamo", "evenhand.bench.estimate"):
        import_module(slow)
    for name in [name for name in sys.modules if f"{name}.".startswith(f"{HOLDS_THE_GROUP}.")]:
        del sys.modules[name]
    try:
        launch(dying)
    except ChildFailedError:
        versions = [Learner(name).version for name in ("whole", "broken")]
        Path("outcome.json").write_text(json.dumps([versions, launch(resuming)]))
    with patch("multiprocessing.get_context", return_value=multiprocessing.get_context("fork")):
        for jobs in (2, 1):
            app([*BENCH, f"--out=jobs-{jobs}", f"--jobs={jobs}"], standalone_mode=False)
