"""Methods as they were written for 781fd86, with its names and its shapes."""

import subprocess
import sys
from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F
from evenhand.parts.statistics import UpdatePrototypes
from small import CPU, Features, examples, learner, state_of

from evenhand import check_method
from evenhand.config import Schedule
from evenhand.core import MODEL, Edit, Replay, State, Term, Train, Views, Workbench
from evenhand.core.feeding import Shown
from evenhand.engine.step import Step
from evenhand.nets.heads import HEADS, CosineHead, LinearHead
from evenhand.nets.network import Network, Readout
from evenhand.parts.edits import Grow
from evenhand.parts.losses import CrossEntropy
from evenhand.parts.memory import Remember
from evenhand.strategy import register


@dataclass(frozen=True)
class Calibrate(Edit):
    def __call__(self, bench: Workbench):
        state, network = bench.state, bench.state.model
        assert network.drift is network.balance is network.auxiliary is None
        assert len(network.offset) == len(network.means) == bench.task.n_classes
        network.temperature.fill_(2.0)
        network.offset[0] = 0.25
        state.extras |= {"tasks": state.extras.get("tasks", 0) + torch.ones(())}
        state.extras["seen before"] = torch.tensor(len(state.seen.without(bench.data)))


@dataclass(frozen=True)
class ReplayMeans(Term):
    def __call__(self, batch):
        means = batch.extras["prototypes"].float()
        return F.cross_entropy(batch.network.head(means), torch.arange(batch.n_old))


@dataclass(frozen=True)
class Scaled(Views):
    def change(self, given, augment):
        inputs, labels, _ = given
        return Shown((augment(inputs) / 64 - 2).permute(0, 3, 1, 2), labels)


class Old(Replay):
    name = "old"

    readout: Readout = "cnn"

    def plan(self, task):
        yield Grow()
        if task.first:
            yield Train(CrossEntropy(), task.schedule)
        else:
            yield Train(CrossEntropy(), task.schedule, (ReplayMeans(),), views=Scaled())
        yield from (UpdatePrototypes(), Remember(self.selection, task.quota), Calibrate())


@pytest.mark.usefixtures("own_registry", "shallow")
def test_a_method_passes_the_suite():
    check_method(Old)


@pytest.mark.usefixtures("own_registry")
def test_what_it_put_in_the_network_and_the_extras_is_saved(tmp_path):
    register(Old)
    state = state_of(learner(tmp_path, "old", [{0: 9, 1: 9}, {2: 9}], recipe__hold_back=0))
    assert (state.extras["tasks"], state.extras["seen before"], len(state.seen)) == (2, 18, 27)
    assert (state.extras | {}).keys() == state.extras.copy().keys() > {"tasks", "prototypes"}
    features = torch.randn(4, state.model.backbone.width)
    wanted = state.model.head(features) / 2 + torch.tensor([0.25, 0, 0])
    torch.testing.assert_close(state.model.scores(features, "cnn"), wanted)


def test_a_state_and_a_network_take_their_old_arguments():
    network = Network(Features(2), LinearHead(2, 3), 3, means=3)
    state = State({MODEL: network}, "nme", ("a", "b", "c"), (2, 3), examples([[1, 0]], [2]))
    assert (network.readouts, len(network.offset)) == (("cnn", "nme"), 3)
    assert (state.classes, state.boundaries, len(state.seen)) == (("a", "b", "c"), (2, 3), 1)
    Grow()(bench=Workbench(state, type("Task", (), {"n_new": 1}), None, None))
    assert (len(network.offset), HEADS["cosine"]) == (4, CosineHead)


def test_a_step_tells_features_from_pixels_by_itself():
    state = State({MODEL: Network(Features(2), LinearHead(2, 2), 2)})
    step = Step(Train(CrossEntropy(), Schedule(unfreeze=0)), state, torch.ones(2), 0, CPU)
    assert step(Shown(torch.eye(2), torch.arange(2)), 0.1).item() == pytest.approx(0.693, abs=1e-3)


def test_evenhand_itself_needs_none_of_that():
    program = """
import sys, tempfile, types
sys.modules["evenhand._compat"] = types.ModuleType("")
import evenhand.bench.estimate, evenhand.cli, evenhand.extend
from evenhand.testing import RECIPE, swatches
assert not hasattr(evenhand.extend.Network, "offset")
for spec in ("der+dde+balance", "pass"):
    with tempfile.TemporaryDirectory() as folder:
        settings = {**RECIPE, "recipe.min_steps": 0, "recipe.epochs": 1, "recipe.first.epochs": 1}
        settings |= {} if spec == "pass" else {"method.balance_steps": 2}
        model = evenhand.Learner.create(folder, method=spec, settings=settings)
        for counts in ({0: 10, 1: 10}, {2: 10}):
            model.learn(swatches(counts, 0))
        model.evaluate(swatches(counts, 1), diagnose=True)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
