"""A tape of operations stands in for a CUDA graph: it too replays fixed kernels on fixed memory."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from small import CPU, QUICK, run_task
from tiny_methods import settings_for, tiny
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from evenhand import EvenhandWarning, Learner
from evenhand.engine import Hardware, engine
from evenhand.engine.graph import RecordedStep, fastest
from evenhand.engine.world import WHOLE
from evenhand.extend import Examples
from evenhand.methods import METHODS
from evenhand.strategy import Strategy
from evenhand.testing import RECIPE, swatches
from evenhand.update.draft import blank_state

pytestmark = pytest.mark.usefixtures("own_registry")

# These read a value back from the device, give a shape that depends on one, or send one to it.
ON_THE_HOST = {
    "_local_scalar_dense",
    "nonzero",
    "masked_select",
    "_unique2",
    "bincount",
    "lift_fresh",
}
PAIRS = ["ucir+ito", "podnet+cwd+dde", "er+mfc+noise", "wa+cce+margin", "foster+ito"]
HOSTS = {pair.partition("+")[0] for pair in PAIRS}
MUON = {"recipe.optimiser": "muon", "recipe.backbone": "wide-half", "recipe.lr": 0.01}
FAST = MUON | {"recipe.augment": ["crop", "flip", "randaugment"]}  # as in cifar100-fast
SETTINGS = {"der": {"method.balance_steps": 4}, "eeil": {"method.noise": 0.3}}
FROZEN_ROWS = {"wc.frozen_rows": True}  # as in the presets of ItO's paper
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.__name__.partition(".")[0]
        masked = name.startswith("index") and any(
            isinstance(each, torch.Tensor) and each.dtype == torch.bool
            for each in tree_leaves(args)
        )
        if name in ON_THE_HOST or masked:
            raise RuntimeError(f"{name} involves the host")
        result = operation(*args, **kwargs or {})
        if operation.namespace == "aten" and not operation.is_view:
            self.calls.append((operation, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, result in self.calls:
            again = operation(*args, **kwargs)
            for old, new in zip(tree_leaves(result), tree_leaves(again), strict=True):
                if isinstance(old, torch.Tensor) and isinstance(new, torch.Tensor):
                    old.data.copy_(new)


def taped(work):
    with Tape() as tape:
        result = work()
    return lambda: (tape.replay(), result)[1]


def trained(spec, monkeypatch, record=None, **settings):
    """Two tasks of two epochs, with every augmentation but RandAugment."""
    if record:
        monkeypatch.setattr(engine, "fastest", lambda step: RecordedStep(step, record))
    given = {
        "recipe.augment": ["resized-crop", "zoom-out", "crop", "flip", "brightness"],
        "recipe.batch_size": 6,
        **tiny(),
    }
    strategy = Strategy.create(
        {"spec": spec, **QUICK, **given, **SETTINGS.get(spec, {}), **settings}
    )
    state = blank_state(strategy, CPU)
    for seed, counts in enumerate([{0: 3, 1: 3}, {2: 3, 3: 3}]):
        images, names = swatches(counts, seed)
        labels = torch.tensor([int(name[-1]) for name in names])
        run_task(
            strategy, state, Examples(labels, torch.arange(6) << 9 + seed, torch.tensor(images))
        )
    return state.model.state_dict()


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("spec", [*(name for name in METHODS if name not in HOSTS), *PAIRS])
def test_every_step_replays_as_it_runs(spec, monkeypatch, tmp_path):
    settings = settings_for(spec, tmp_path)
    eager = trained(spec, monkeypatch, **settings)
    torch.testing.assert_close(trained(spec, monkeypatch, taped, **settings), eager)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.usefixtures("shallow")
@pytest.mark.parametrize(
    ("spec", "settings"),
    [("neca", FAST), ("ucir+ito", FROZEN_ROWS | {"recipe.backbone": "resnet14"})],
)
def test_the_presets_steps_replay_as_they_run(spec, settings, monkeypatch):
    eager = trained(spec, monkeypatch, **settings)
    torch.testing.assert_close(trained(spec, monkeypatch, taped, **settings), eager)


@pytest.mark.parametrize(
    ("lengths", "accepted"),
    [
        ((1, 1, 1.2), False),
        ((1, 0.85, 1.2), True),
        ((1, 0.2, 0), False),
        ((1, 1, torch.nan), False),
    ],
)
def test_a_replay_may_differ_about_as_much_as_two_eager_steps_do(lengths, accepted):
    weight, moves = torch.zeros(1), iter(lengths)
    step = SimpleNamespace(
        hardware=CPU,
        optimiser=torch.optim.SGD([weight]),
        weights={"w": weight},
        tensors=lambda: {"w": weight},
        schedule=lambda lr, epoch: None,
        run=lambda _: weight.add_(next(moves)),
    )
    with nullcontext() if accepted else pytest.warns(EvenhandWarning, match="off the eager"):
        replay = RecordedStep(step, lambda work: work)._checked_recording(None)
    assert (replay is not None) == accepted


def test_graphs_can_be_turned_off(monkeypatch):
    step = SimpleNamespace(hardware=Hardware(torch.device("cuda:0"), "bf16"), share=WHOLE)
    assert isinstance(fastest(step), RecordedStep)
    monkeypatch.setenv("EVENHAND_CUDA_GRAPH", "0")
    assert fastest(step) is step


def failing(work):
    work()
    raise RuntimeError("capture failed")


def twice(work):
    return lambda: (work(), work())[1]


@pytest.mark.parametrize(
    ("record", "why", "optimiser"),
    [(failing, "capture failed", "sgd"), *((twice, "off the", each) for each in ("adamw", "muon"))],
)
def test_a_bad_recording_warns_and_changes_nothing(record, why, optimiser, monkeypatch):
    eager = trained("neca", monkeypatch, **{"recipe.optimiser": optimiser})
    with pytest.warns(EvenhandWarning, match=why):
        found = trained("neca", monkeypatch, record, **{"recipe.optimiser": optimiser})
    torch.testing.assert_close(found, eager, rtol=0, atol=0)


@needs_gpu
@pytest.mark.filterwarnings("error::evenhand.EvenhandWarning")
@pytest.mark.parametrize(
    ("spec", "recipe"),
    [
        *((spec, {}) for spec in [*METHODS, *PAIRS]),
        *[("neca", MUON), ("neca", FAST), ("ucir+ito", FROZEN_ROWS)],
    ],
)
def test_on_a_gpu_every_step_is_captured_and_learns(spec, recipe, tmp_path):
    model = Learner(tmp_path / "m", device="cuda", progress=False)
    settings = RECIPE | recipe | settings_for(spec, tmp_path)
    model.learn(swatches({0: 60, 1: 40, 2: 30}, 0), method=spec, settings=settings)
    test = swatches({0: 5, 1: 5, 2: 5}, 9)
    assert model.evaluate(test).accuracy >= 80
    model.learn(swatches({3: 20, 4: 20}, 1))
    on_cpu = Learner(model.path, device="cpu", progress=False).predict(test[0])
    for ours, theirs in zip(model.predict(test[0]), on_cpu, strict=True):
        assert ours.probability == pytest.approx(theirs.probability, abs=0.02)
