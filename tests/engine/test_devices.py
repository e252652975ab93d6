"""With the model off the host, tensors stay on their own side, in every method and most verbs."""

import numpy as np
import pytest
import torch
from small import QUICK, answers, id_of, stills
from stand_in_gpu import DEVICE, StandInGpu
from tiny_methods import settings_for, tiny

from evenhand import Learner
from evenhand.engine import cpu_kernels, hardware
from evenhand.methods import METHODS
from evenhand.testing import swatches

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")]

PAIRS = ["ucir+ito+even", "podnet+cwd+dde", "er+mfc+noise", "wa+cce+margin", "neca+balance"]
HOSTS = {pair.partition("+")[0] for pair in PAIRS}
SHORT = QUICK | {"recipe.epochs": 1, "recipe.first.epochs": 1}


@pytest.fixture(params=["stand-in", "cuda"])
def _device(request, monkeypatch, own_registry):
    """What `auto` means."""
    if request.param == "cuda":
        if not torch.cuda.is_available():
            pytest.skip("it needs a GPU")
        yield
        return
    chosen = hardware._device
    monkeypatch.setattr(hardware, "_device", lambda n: DEVICE if n == "auto" else chosen(n))
    monkeypatch.setattr(cpu_kernels, "FASTER", {})
    with StandInGpu():
        yield


def answers_as_on_the_host(model, images):
    on_host = Learner(model.path, device="cpu", progress=False)
    np.testing.assert_allclose(
        answers(model, images)[:, :-1], answers(on_host, images)[:, :-1], atol=2e-3
    )


def test_the_stand_in_refuses_to_mix_devices():
    with StandInGpu():
        there, here = torch.ones(2, device=DEVICE) + 1, torch.ones(2)
        assert (there.cpu() + here).tolist() == [3, 3]
        for mixed in (lambda: there + here, there.numpy, lambda: here[there > 0]):
            with pytest.raises(RuntimeError, match="device"):
                mixed()


@pytest.mark.usefixtures("_device")
@pytest.mark.parametrize("spec", [*(name for name in METHODS if name not in HOSTS), *PAIRS])
def test_every_method_learns_and_merges(spec, tmp_path):
    shorter = {"method.balance_steps": 2} if spec == "der" else {}
    settings = SHORT | tiny() | settings_for(spec, tmp_path) | shorter
    model = Learner.create(tmp_path / "m", method=spec, settings=settings, progress=False)
    model.learn(swatches({0: 10, 1: 10}, 0))
    model.learn(swatches({2: 10, 3: 10}, 1))
    model.merge(["class 0", "class 2"], into="both")
    answers_as_on_the_host(model, swatches({0: 2, 1: 2, 3: 2}, 2)[0])


@pytest.mark.usefixtures("_device")
def test_the_default_is_mended_measured_and_reviewed(create):
    model, first, test = create(), stills([0, 1, 2], 0), stills([0, 1, 3, 5], 2, count=3)
    model.learn(first)
    model.learn(stills([3, 4], 1), validate=stills([0, 3], 3, count=2))
    model.relabel([id_of(first[0][0])], "c01")
    assert model.audit().suspects[0].id == id_of(first[0][0])
    model.erase([id_of(first[0][0])])
    model.remove(["c02"])
    assert model.evaluate(test, unknown=True, diagnose=True).accuracy == 100
    assert model.predict(test[0][:1], nearest=1)[0].nearest[0].label == "c00"
    with model.review(stills([4], 4)[0]) as review:
        assert review.next().suggestion == "c04"
    answers_as_on_the_host(model, test[0])
