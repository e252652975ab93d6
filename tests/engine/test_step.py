from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F
from small import CPU, QUICK, edit, task
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from evenhand.engine import Hardware, World
from evenhand.engine.cpu_kernels import OneDnn
from evenhand.engine.step import Step
from evenhand.extend import TEACHER, Grow, Minibatch, Preprocessing, Train
from evenhand.nets.vit import ViT
from evenhand.plugins.wc import WorstCaseGradient
from evenhand.strategy import Strategy
from evenhand.update.draft import blank_state

FACTS = task((0, 0, 90, 90), (10, 10, 0, 0), (2,), lr=0.1, weight_decay=1e-2, augment=())
DEVICES = ["cpu", pytest.param("cuda:0", marks=pytest.mark.skipif("not torch.cuda.is_available()"))]


def second_task(spec, settings=None, backbone=None):
    """A state with a teacher of two classes and a student of four, and its main stage."""
    strategy = Strategy.create({"spec": spec, **QUICK}, settings or {})
    state = blank_state(strategy, CPU, backbone)
    state.model.grow(2)
    state.model(torch.randn(8, 3, 8, 8))  # so that there is something to fold
    state.networks[TEACHER] = deepcopy(state.model)
    edit(Grow(), state.model, FACTS)
    return state, next(stage for stage in strategy.plan(FACTS) if isinstance(stage, Train))


def shown():
    return Minibatch(torch.randint(256, (32, 8, 8, 3), dtype=torch.uint8), torch.arange(32) % 4)


def stepped(state, stage, hardware, batches):
    state = deepcopy(state)
    hardware.place(state.model)
    step = Step(stage, state, torch.tensor(FACTS.counts), FACTS.n_old, hardware)
    for inputs, labels, _ in batches:
        step(Minibatch(inputs.to(hardware.device), labels.to(hardware.device)), lr=0.1)
    return state.model.cpu()


def plain_neca(state, batches, rho):
    """NeCa's Algorithm 1 and ItO's double step, written out in eager fp32."""
    model, teacher = deepcopy(state.model).train(), deepcopy(state.networks[TEACHER]).eval()
    optimiser = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=1e-2 / 2)
    prior = torch.tensor([0.05, 0.05, 0.45, 0.45])
    for pixels, labels, _ in batches:
        images = model.normalise(pixels).contiguous()
        soft = (teacher(images).logits.detach() / 4).softmax(1)

        def gradients(net, images=images, labels=labels, soft=soft):
            z = net(images).logits
            loss = F.cross_entropy(z + prior.log(), labels) + F.cross_entropy(z[:, :2] / 4, soft)
            return torch.autograd.grad(loss / 2, list(net.parameters()))

        found = gradients(model)
        if rho:
            uphill, length = deepcopy(model), torch.cat([g.flatten() for g in found]).norm()
            for weight, gradient in zip(uphill.parameters(), found, strict=True):
                weight.data += rho * gradient / length
            found = gradients(uphill)
        for weight, gradient in zip(model.parameters(), found, strict=True):
            weight.grad = gradient
        optimiser.step()
    return model


def flat(model):
    return torch.cat([weight.detach().flatten() for weight in model.parameters()])


@pytest.mark.parametrize(("spec", "rho"), [("neca", 0), ("neca+wc", 0.05)])
def test_the_step_is_the_plain_eager_one(spec, rho):
    (state, stage), batches = second_task(spec), [shown(), shown()]
    ours, plain = stepped(state, stage, CPU, batches), plain_neca(state, batches, rho)
    torch.testing.assert_close(ours.state_dict(), plain.state_dict(), atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("device", DEVICES)
def test_a_bf16_step_goes_the_same_way(device):
    (state, stage), batches = second_task("neca"), [shown()]
    fast = flat(stepped(state, stage, Hardware(torch.device(device), "bf16"), batches))
    plain, start = flat(plain_neca(state, batches, rho=0)), flat(state.model)
    assert F.cosine_similarity(fast - start, plain - start, dim=0) > 0.95
    assert 0.95 < (fast - start).norm() / (plain - start).norm() < 1.05


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.05)])
def test_a_transformer_steps_the_same_way_with_faster_kernels(precision, tolerance, monkeypatch):
    vit = ViT(Preprocessing(size=8, resize=8), patch=2, depth=2, heads=2, width=32)
    (state, stage), batches = second_task("neca", backbone=vit), [shown()]
    taken = []
    monkeypatch.setattr(
        "evenhand.engine.step.fastest_kernels", lambda _: taken.append(OneDnn()) or taken[-1]
    )
    fast = flat(stepped(state, stage, Hardware(torch.device("cpu"), precision), batches))
    plain, start = flat(plain_neca(state, batches, rho=0)), flat(state.model)
    assert len(taken) == 2  # the teacher and the student
    assert (fast - plain).norm() < tolerance * (plain - start).norm()


@pytest.mark.parametrize("perturbed", [False, True])
def test_frozen_rows_get_neither_gradient_nor_decay(perturbed):
    state, stage = second_task("ucir+ito", {"wc.frozen_rows": perturbed})
    head = stepped(state, stage, CPU, [shown()]).head
    assert head.old.equal(state.model.head.old)
    assert not head.new.equal(state.model.head.new)
    assert (head.old.grad, head.old.requires_grad) == (None, False)


def test_processes_agree_on_the_gradient_that_moves_frozen_rows(monkeypatch):
    (state, stage), shared = second_task("ucir+wc", {"wc.frozen_rows": True}), []
    monkeypatch.setattr(World, "average", lambda _, tensors: shared.append(len(tensors)))
    step = Step(stage, state, torch.tensor(FACTS.counts), 2, CPU, World(0, 2).share(32))
    step(shown(), lr=0.1)
    assert shared == [len(step.weights) + 2, len(step.weights) + 1]  # the loss is one of them


@pytest.mark.parametrize(("frozen_rows", "gradient"), [(False, 1), (True, 1.8)])
def test_wc_moves_frozen_rows_only_if_asked(frozen_rows, gradient):
    # The loss is old·new, so g = (new, old) = (4, 3)/3, and ρ = 1 moves the old row by 4/5.
    network = nn.ModuleDict({"head": nn.ParameterDict({"old": torch.tensor(1.0)})})
    head = network.head
    head.new, head.old.requires_grad = nn.Parameter(torch.tensor(4 / 3)), False
    WorstCaseGradient(1.0, frozen_rows)(lambda: (head.old * head.new).backward(), network)
    assert head.new.grad.item() == pytest.approx(gradient)


def test_only_the_last_blocks_train_when_so_set():
    state, stage = second_task("neca")
    stage = stage.but(schedule=stage.schedule.but(unfreeze=1))
    before, after = state.model.state_dict(), stepped(state, stage, CPU, [shown()]).state_dict()
    changed = {name[:19] for name in before if not before[name].equal(after[name])}
    assert changed == {"backbone.stages.2.1", "head.weight", "head.bias"}


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.names.append(operation.__name__.partition(".")[0])
        return operation(*args, **kwargs or {})


def test_the_teacher_runs_once_in_a_double_step():
    state, stage = second_task("neca+wc")
    step = Step(stage, state, torch.tensor(FACTS.counts), FACTS.n_old, CPU)
    with Operations() as operations:
        step(shown(), lr=0.1)
    assert operations.names.count("convolution") == 3 * 13
