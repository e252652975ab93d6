"""Plug-ins on hosts: which pairs are refused, and that a plug-in adds its own term and no more."""

import warnings
from functools import cache

import numpy as np
import pytest
from tiny_methods import tiny

from evenhand import Learner, SettingsError
from evenhand.methods import METHODS
from evenhand.testing import swatches

pytestmark = pytest.mark.usefixtures("own_registry")

SOLVED = {"lda", "simplecil", "ridge", "fecam", "ranpac"}
WITHOUT_EXEMPLARS = {"finetune", "lwf", "lwf-mc", "pass", "slca", "l2p"}
REFUSED_BY = {
    **dict.fromkeys(["fc", "mfc", "cce"], SOLVED | WITHOUT_EXEMPLARS),
    **dict.fromkeys(["dde", "margin"], SOLVED | {"lwf-mc", "pass"}),
    **dict.fromkeys(["wc", "noise", "cwd", "balance"], frozenset()),
}
RECIPE = {"image_size": 8, "epochs": 1, "batch_size": 8, "hold_back": 0}
# Without augmentation, the random numbers that a plug-in draws change nothing else.
SETTINGS = {"recipe": RECIPE | {"augment": [], "memory_per_class": 2}}
TASKS = [swatches({0: 8, 1: 8}, 0), swatches({2: 12, 3: 12}, 1)]


@pytest.mark.parametrize("plugin", REFUSED_BY)
def test_a_plug_in_is_refused_by_just_the_hosts_that_the_manual_names(plugin, tmp_path):
    model, refusing = Learner(tmp_path / "m"), set()
    for host in METHODS:
        try:
            with warnings.catch_warnings(action="ignore"):
                model.plan(TASKS[0], method=f"{host}+{plugin}", backbone="resnet14")
        except SettingsError:
            refusing.add(host)
    assert refusing == REFUSED_BY[plugin]


@pytest.fixture(scope="module")
def features(tmp_path_factory):
    """What the backbone makes of a few images, after two tasks."""

    @cache
    def after(spec, *settings):
        model = Learner(tmp_path_factory.mktemp("m"), precision="fp32", progress=False)
        model.learn(TASKS[0], method=spec, settings=SETTINGS | tiny() | dict(settings))
        model.learn(TASKS[1])
        return model.embed(TASKS[0][0][6:10])

    return after


@pytest.mark.slow
@pytest.mark.parametrize(
    ("host", "plugin", "nothing"),
    [
        ("ucir", "wc", {"wc.rho": 0}),
        ("ucir", "cwd", {"cwd.eta": 0}),
        ("ucir", "mfc", {"mfc.exponent": 1e-9}),
        ("foster", "cce", {"cce.mu": 0}),
        ("foster", "wc", {"wc.rho": 0}),
        ("lwf", "margin", {"margin.size": 0}),
        ("lwf", "noise", {"noise.sigma": 0}),
    ],
)
def test_a_plug_in_changes_its_host_but_not_at_zero(features, host, plugin, nothing):
    plain, spec = features(host), f"{host}+{plugin}"
    np.testing.assert_allclose(features(spec, *nothing.items()), plain, atol=1e-5)
    assert np.abs(features(spec) - plain).max() > 1e-4


def test_cce_and_distillation_are_all_that_neca_adds_to_replay(features):
    same = ("method.selection", "random")
    neca = features("neca", same, ("method.distil", False), ("method.decay", "constant"))
    np.testing.assert_allclose(features("er+cce", same), neca, atol=1e-5)
